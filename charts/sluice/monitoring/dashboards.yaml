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
    - title: Consumer groups of the namespace
      queries:
        '{{name}} lag': sluice_consumer_group_lag_messages{namespace="$namespace"}
        '{{name}} dead letters': sluice_consumer_group_dead_letters{namespace="$namespace"}
    - title: Pending
      queries:
        '{{pod}} timers': sluice_timers_pending{PODS}
        '{{pod}} transactions': sluice_transactions_open{PODS}
    - *handlers
    - *utilization
    - *cpu
    - *memory
    - *connections
