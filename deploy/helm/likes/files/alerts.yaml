# Every like-api reports the same partitions and sinks, so each rule merges them. Installations are
# told apart by the target label `namespace`; one installation needs none.
groups:
  - name: likes
    rules:
      - alert: LikesServiceMissing
        expr: |
          label_replace(count by (namespace) (likes_build_info{program="like-api"})
            unless count by (namespace) (likes_build_info{program="counter-consumer"}), "program", "counter-consumer", "", "")
          or label_replace(count by (namespace) (likes_build_info{program="counter-consumer"})
            unless count by (namespace) (likes_build_info{program="like-api"}), "program", "like-api", "", "")
          or absent(likes_build_info)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'No {{ or $labels.program "process of the like service" }} answers scrapes.'
          runbook: docs/operations.md#likesservicemissing

      - alert: LikesStoreAway
        expr: count by (namespace, store) (likes_store_up == 0)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value }} like-api cannot use {{ $labels.store }}.'
          runbook: docs/operations.md#likesstoreaway

      - alert: LikesPartitionClosed
        expr: count by (namespace, partition) (likes_partition_state{state=~"opening|lost|away|full"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Partition {{ $labels.partition }} takes no writes.'
          runbook: docs/operations.md#likespartitionclosed

      - alert: LikesDegraded
        expr: count by (namespace, partition) (likes_partition_state{state="degraded"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'New writes of partition {{ $labels.partition }} are only in Redis. Do not restart Redis.'
          runbook: docs/operations.md#likesdegraded

      - alert: LikesBacklogHigh
        expr: |
          max by (namespace, partition) (likes_backlog_writes)
            / on (namespace) group_left min by (namespace) (likes_backlog_limit_writes) > 0.5
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Partition {{ $labels.partition }} is at {{ $value | humanizePercentage }} of max_backlog.'
          runbook: docs/operations.md#likesbackloghigh

      - alert: LikesLedgerBehind
        expr: max by (namespace, partition) (likes_ledger_lag_seconds) > 30
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'The ledger is {{ $value | humanizeDuration }} behind partition {{ $labels.partition }}.'
          runbook: docs/operations.md#likesledgerbehind

      - alert: LikesSinkBehind
        expr: |
          max by (namespace, sink) (likes_sink_lag_seconds) > 60
          or count by (namespace, sink) (likes_sink_state{state="failing"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.sink }} is failing, or over a minute behind.'
          runbook: docs/operations.md#likessinkbehind

      - alert: LikesTaskStalled
        expr: max by (namespace, task) (likes_task_stalled) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'The task {{ $labels.task }} has work waiting and makes no progress.'
          runbook: docs/operations.md#likestaskstalled

      - alert: LikesRowsUnwritable
        expr: max by (namespace, sink) (likes_sink_unwritable_rows) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} rows of {{ $labels.sink }} refuse their count.'
          runbook: docs/operations.md#likesrowsunwritable

      - alert: LikesRequestsRefused
        expr: |
          sum by (namespace) (rate(likes_unavailable_total{cause!="overloaded"}[2m]))
            > 0.01 * sum by (namespace) (rate(likes_requests_total[2m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanize }} requests or writes a second get 503.'
          runbook: docs/operations.md#likesrequestsrefused

      - alert: LikesOverloaded
        expr: sum by (namespace) (rate(likes_unavailable_total{cause="overloaded"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanize }} requests a second are refused for lack of capacity.'
          runbook: docs/operations.md#likesoverloaded

      - alert: LikesSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, le)
            (rate(likes_request_duration_seconds_bucket{route=~"/v1/items/.*|/v1/lookup|/v1/batch|/like.*|/isLiked"}[5m]))) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'One request in a hundred takes over {{ $value | humanizeDuration }}.'
          runbook: docs/operations.md#likesslow

      - alert: LikesRedisCrowded
        expr: max by (namespace, partition) (likes_crowded) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The items in use of partition {{ $labels.partition }} do not fit in Redis.'
          runbook: docs/operations.md#likesrediscrowded

      - alert: LikesMessagesSetAside
        expr: max by (namespace) (likes_set_aside_messages) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} unreadable messages came through the ledger queue.'
          runbook: docs/operations.md#likesmessagessetaside

      - alert: LikesEventsRefused
        expr: max by (namespace) (increase(likes_refused_events[10m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: 'A subscriber is missing .changed events.'
          runbook: docs/operations.md#likeseventsrefused

      - alert: LikesJobHeldUp
        expr: max by (namespace) (likes_jobs_held_up) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} jobs cannot go on.'
          runbook: docs/operations.md#likesjobheldup

      - alert: LikesJobFailed
        expr: sum by (namespace) (increase(likes_jobs_ended_total{state="failed"}[30m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: 'A job has failed.'
          runbook: docs/operations.md#likesjobfailed
