groups:
  - name: sluice
    rules:
      - alert: SluiceOperatorDown
        expr: absent(sluice_operator_leader == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Sluice operator leads, so a shard that loses its master stops taking sends.
      - alert: SluiceShardDown
        expr: sluice_shard_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.shard }} in {{ $labels.namespace }} refuses sends.'
      - alert: SluiceFailoverUnavailable
        expr: sluice_shard_in_sync_replicas <= sluice_shard_min_in_sync_replicas and sluice_shard_replicas > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.shard }} in {{ $labels.namespace }} would stop taking sends if it lost one more member.'
      - alert: SluiceDiskFilling
        # At 70% a broker deletes what has been consumed, so it gets past that only with unread messages.
        expr: sluice_storage_used_bytes / sluice_storage_capacity_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The volume of {{ $labels.pod }} in {{ $labels.namespace }} is {{ $value | humanizePercentage }} full.'
      - alert: SluiceUnreadMessagesDeleted
        # A group has no series until its first loss.
        expr: >-
          increase(sluice_expired_unread_messages_total[15m]) > 0
          or (sluice_expired_unread_messages_total unless sluice_expired_unread_messages_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.name }} in {{ $labels.namespace }} deleted unread messages. Their group: {{ $labels.group }}.'
      - alert: SluiceConsumerLagGrowing
        # A group whose messages are already old has the next alert. Shards are added up, and a failover changes no label.
        expr: >-
          (
            sum by (namespace, name, tenant, group, topic) (sluice_group_lag_messages) > 10000
            and sum by (namespace, name, tenant, group, topic) (sluice_group_lag_messages)
            >= sum by (namespace, name, tenant, group, topic) (sluice_group_lag_messages offset 5m)
          )
          unless max by (namespace, name, tenant, group, topic) (sluice_group_oldest_message_age_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The group {{ $labels.group }} of {{ $labels.name }} in {{ $labels.namespace }} is {{ $value | humanize }} messages behind on {{ $labels.topic }}, and is not catching up.'
      - alert: SluiceMessagesOld
        # The range carries the alert over a failover.
        expr: max by (namespace, name, tenant, group, topic) (max_over_time(sluice_group_oldest_message_age_seconds[2m])) > 900
        labels: { severity: warning }
        annotations:
          summary: 'The group {{ $labels.group }} of {{ $labels.name }} in {{ $labels.namespace }} has left a message of {{ $labels.topic }} unconsumed for {{ $value | humanizeDuration }}.'
      - alert: SluiceDeadLetters
        expr: max by (namespace, name, tenant, group) (max_over_time(sluice_group_dead_letters[2m])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'The group {{ $labels.group }} of {{ $labels.name }} in {{ $labels.namespace }} has dead letters.'
      - alert: SluiceUserOverQuota
        expr: sum by (namespace, name, tenant, user) (rate(sluice_user_refused_sends_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.name }} in {{ $labels.namespace }} refuses {{ $value | humanize }} sends a second of the user {{ $labels.user }}, which is over its quota or its share.'
      - alert: SluiceResourceStalled
        expr: sluice_resource_condition{condition="Stalled"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.namespace }} is stalled: {{ $labels.reason }}.'
      - alert: SluiceCallsShed
        expr: >-
          sum by (namespace, name, component) (rate(sluice_calls_total{outcome!="completed"}[5m]))
          / sum by (namespace, name, component) (rate(sluice_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.name }} in {{ $labels.namespace }} refuses or expires {{ $value | humanizePercentage }} of its calls.'
      - alert: SluiceCallsFailing
        # Each pod is judged alone, so that healthy pods do not hide an ill one.
        expr: >-
          max by (namespace, name, method) (
            (sum without (outcome) (increase(sluice_method_calls_total{component="rpc",outcome=~"late|failed"}[5m])) >= 3)
            / sum without (outcome) (increase(sluice_method_calls_total{component="rpc"}[5m]))
          ) > 0.05
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.method }} time out or fail in a pod of {{ $labels.name }} in {{ $labels.namespace }}.'
      - alert: SluiceCallsHanging
        expr: sum by (namespace, name, method) (sluice_method_calls_hung) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} calls of {{ $labels.method }} hang in {{ $labels.name }} in {{ $labels.namespace }}.'
      - alert: SluiceWorkersLost
        expr: sum by (namespace, name, reason) (increase(sluice_worker_replacements_total[10m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.name }} in {{ $labels.namespace }} keeps losing workers: {{ $labels.reason }}.'
