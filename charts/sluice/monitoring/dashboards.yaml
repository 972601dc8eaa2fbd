# Queries are by their legends. PODS selects the chosen cluster's pods, and CLUSTER what the operator says of it.
rpc:
  title: Sluice RPC servers
  component: rpc
  panels:
    - &calls
      title: Calls
      unit: reqps
      queries:
        '{{outcome}}': sum by (outcome) (rate(sluice_calls_total{PODS}[$__rate_interval]))
    - &stages
      title: p99 by stage
      unit: s
      queries:
        '{{stage}}': histogram_quantile(0.99, sum by (stage, le) (rate(sluice_stage_duration_seconds_bucket{PODS}[$__rate_interval])))
    - &handlers
      title: Handlers
      queries:
        handlers: sum(sluice_handlers{PODS})
        running: sum(sluice_calls_running{PODS})
        queued: sum(sluice_calls_queued{PODS})
    - title: Calls by method
      unit: reqps
      queries:
        '{{method}}': topk(10, sum by (method) (rate(sluice_method_calls_total{PODS}[$__rate_interval])))
    - title: Calls that get no result
      unit: reqps
      queries:
        '{{method}} {{outcome}}': topk(10, sum by (method, outcome) (rate(sluice_method_calls_total{PODS,outcome=~"late|failed|unserved"}[$__rate_interval])))
    - title: Running calls
      queries:
        '{{method}}': topk(10, sum by (method) (sluice_method_calls_running{PODS}))
        hung: sum(sluice_method_calls_hung{PODS})
    - title: Oldest running call
      unit: s
      queries:
        '{{method}}': topk(10, max by (method) (sluice_method_oldest_call_seconds{PODS}))
    - title: Workers lost
      queries:
        '{{reason}}': sum by (reason) (increase(sluice_worker_replacements_total{PODS}[$__rate_interval]))
    - title: Pods
      queries:
        'needed': max(sluice_replicas_needed{PODS})
        'running': count(sluice_cpu_used_cores{PODS})
    - title: Threads
      queries:
        '{{pool}}': sum by (pool) (sluice_threads{PODS})
    - &utilization
      title: Busiest thread
      unit: percentunit
      queries:
        '{{pool}}': max by (pool) (sluice_thread_utilization_ratio{PODS})
    - &cpu
      title: CPU cores
      queries:
        '{{pod}}': sluice_cpu_used_cores{PODS}
    - &memory
      title: Memory
      unit: bytes
      queries:
        '{{pod}}': sluice_resident_memory_bytes{PODS}
    - &connections
      title: Connections
      queries:
        '{{pod}}': sluice_connections{PODS}
broker:
  title: Sluice brokers
  component: broker
  panels:
    - title: Members in sync
      queries:
        '{{shard}}': sluice_shard_in_sync_replicas{CLUSTER}
        needed: max(sluice_shard_min_in_sync_replicas{CLUSTER})
    - title: Epoch
      queries:
        '{{shard}}': sluice_shard_epoch{CLUSTER}
    - title: Volume used
      unit: percentunit
      queries:
        '{{pod}}': sluice_storage_used_bytes{PODS} / sluice_storage_capacity_bytes{PODS}
    - *calls
    - *stages
    - title: Replica lag
      unit: bytes
      queries:
        '{{replica}}': max by (replica) (sluice_replica_lag_bytes{PODS})
    - title: Published messages
      unit: ops
      queries:
        '{{topic}}': topk(10, sum by (topic) (rate(sluice_topic_published_messages_total{PODS}[$__rate_interval])))
    - title: Stored bytes
      unit: bytes
      queries:
        '{{topic}}': topk(10, sum by (topic) (sluice_topic_stored_bytes{PODS}))
    - title: Delivered messages
      unit: ops
      queries:
        '{{group}} on {{topic}}': topk(10, sum by (group, topic) (rate(sluice_group_delivered_messages_total{PODS}[$__rate_interval])))
    - title: Lag
      queries:
        '{{group}} on {{topic}}': topk(10, sum by (group, topic) (sluice_group_lag_messages{PODS}))
    - title: Oldest unconsumed message
      unit: s
      queries:
        '{{group}} on {{topic}}': topk(10, max by (group, topic) (sluice_group_oldest_message_age_seconds{PODS}))
    - title: Dead letters
      queries:
        '{{group}}': topk(10, sum by (group) (sluice_group_dead_letters{PODS}))
    - title: Consumers
      queries:
        '{{group}}': topk(10, max by (group) (sluice_group_consumers{PODS}))
    - title: Published bytes and quotas
      unit: Bps
      queries:
        '{{user}}': topk(10, sum by (user) (rate(sluice_user_published_bytes_total{PODS}[$__rate_interval])))
        'quota of {{user}}': sum by (user) (sluice_user_publish_quota_bytes_per_second{PODS}) and topk(10, sum by (user) (rate(sluice_user_published_bytes_total{PODS}[$__rate_interval])))
    - title: Consumed bytes and quotas
      unit: Bps
      queries:
        '{{user}}': topk(10, sum by (user) (rate(sluice_user_consumed_bytes_total{PODS}[$__rate_interval])))
        'quota of {{user}}': sum by (user) (sluice_user_consume_quota_bytes_per_second{PODS}) and topk(10, sum by (user) (rate(sluice_user_consumed_bytes_total{PODS}[$__rate_interval])))
    - title: Calls held back by a quota or a share
      queries:
        '{{user}} sends': topk(10, sum by (user) (rate(sluice_user_publish_delay_seconds_total{PODS}[$__rate_interval])))
        '{{user}} reads': topk(10, sum by (user) (rate(sluice_user_consume_delay_seconds_total{PODS}[$__rate_interval])))
    - title: Sends refused over a quota or a share
      unit: reqps
      queries:
        '{{user}}': topk(10, sum by (user) (rate(sluice_user_refused_sends_total{PODS}[$__rate_interval])))
    - title: Tenants' use of their quotas
      unit: percentunit
      queries:
        '{{tenant}} published': topk(10, max by (tenant) (sum by (tenant, pod) (rate(sluice_user_published_bytes_total{PODS}[$__rate_interval])) / on (tenant, pod) sluice_tenant_publish_quota_bytes_per_second{PODS}))
        '{{tenant}} consumed': topk(10, max by (tenant) (sum by (tenant, pod) (rate(sluice_user_consumed_bytes_total{PODS}[$__rate_interval])) / on (tenant, pod) sluice_tenant_consume_quota_bytes_per_second{PODS}))
        '{{tenant}} stored': topk(10, max by (tenant) (sum by (tenant, pod) (sluice_topic_stored_bytes{PODS}) / on (tenant, pod) sluice_tenant_storage_quota_bytes{PODS}))
    - title: Pending
      queries:
        '{{pod}} timers': sluice_timers_pending{PODS}
        '{{pod}} transactions': sluice_transactions_open{PODS}
    - *handlers
    - *utilization
    - *cpu
    - *memory
    - *connections
