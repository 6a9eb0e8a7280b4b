# For `promtool test rules`. Each case lists every alert that fires, a minute before its own is due
# and then when it is. Samples are a minute apart.
rule_files:
  - ../../../../../../deploy/helm/likes/files/alerts.yaml
evaluation_interval: 1m

tests:
  - name: one installation loses its consumers, another its APIs, and then all are gone
    interval: 1m
    input_series:
      - { series: 'likes_build_info{namespace="a",instance="one",program="like-api",version="1"}', values: 1x9 stale }
      - { series: 'likes_build_info{namespace="a",instance="two",program="counter-consumer",version="1"}', values: 1x2 stale }
      - { series: 'likes_build_info{namespace="b",instance="one",program="like-api",version="1"}', values: 1x2 stale }
      - { series: 'likes_build_info{namespace="b",instance="two",program="counter-consumer",version="1"}', values: 1x9 stale }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LikesServiceMissing",namespace="a",program="counter-consumer"}', value: 1 }
          - { labels: '{alertname="LikesServiceMissing",namespace="b",program="like-api"}', value: 1 }
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="LikesServiceMissing"}', value: 1 }

  - name: a store is away from two instances, but a blip is no alert
    interval: 1m
    input_series:
      - { series: 'likes_store_up{namespace="a",instance="one",store="redis"}', values: 1 0 1 0x9 }
      - { series: 'likes_store_up{namespace="a",instance="two",store="redis"}', values: 1x2 0x9 }
      - { series: 'likes_store_up{namespace="a",instance="one",store="postgres"}', values: 1x12 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 3m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="LikesStoreAway",namespace="a",store="redis"}', value: 1 }

  - name: a partition goes from one closed state to another
    interval: 1m
    input_series:
      - { series: 'likes_partition_state{namespace="a",instance="one",partition="0",state="open"}', values: 1x2 stale }
      - { series: 'likes_partition_state{namespace="a",instance="one",partition="0",state="away"}', values: _x3 1 stale }
      - { series: 'likes_partition_state{namespace="a",instance="one",partition="0",state="opening"}', values: _x4 1x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 3m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="LikesPartitionClosed",namespace="a",partition="0"}', value: 1 }

  - name: degraded mode lasts
    interval: 1m
    input_series:
      - { series: 'likes_partition_state{namespace="a",instance="one",partition="0",state="degraded"}', values: 1 stale _ 1x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 3m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="LikesDegraded",namespace="a",partition="0"}', value: 1 }

  - name: the backlog passes half of its limit
    interval: 1m
    input_series:
      - { series: 'likes_backlog_writes{namespace="a",instance="one",partition="0"}', values: 0+200x9 }
      - { series: 'likes_backlog_limit_writes{namespace="a",instance="one"}', values: 1000x9 }
      - { series: 'likes_backlog_limit_writes{namespace="b",instance="one"}', values: 10x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 3m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="LikesBacklogHigh",namespace="a",partition="0"}', value: 1 }

  - name: the ledger stops
    interval: 1m
    input_series:
      - { series: 'likes_ledger_lag_seconds{namespace="a",instance="one",partition="0"}', values: 29x3 60+60x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 5m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="LikesLedgerBehind",namespace="a",partition="0"}', value: 1 }

  - name: one sink lags and another fails
    interval: 1m
    input_series:
      - { series: 'likes_sink_lag_seconds{namespace="a",instance="one",sink="post.like.column"}', values: 59x5 90x9 }
      - { series: 'likes_sink_state{namespace="a",instance="one",sink="post.like.count",state="failing"}', values: _x6 1x9 }
      - { series: 'likes_sink_state{namespace="a",instance="one",sink="post.view.column",state="not_ours"}', values: 1x15 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 10m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="LikesSinkBehind",namespace="a",sink="post.like.column"}', value: 1 }
          - { labels: '{alertname="LikesSinkBehind",namespace="a",sink="post.like.count"}', value: 1 }

  - name: rows refuse their count
    interval: 1m
    input_series:
      - { series: 'likes_sink_unwritable_rows{namespace="a",instance="one",sink="post.like.column"}', values: 0x15 2x20 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 30m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 31m
        exp_samples:
          - { labels: '{alertname="LikesRowsUnwritable",namespace="a",sink="post.like.column"}', value: 1 }

  - name: refusals pass one in a hundred
    interval: 1m
    input_series:
      - { series: 'likes_requests_total{namespace="a",instance="one",method="GET",route="/v1/items/{kind}",key="backend",status="200"}', values: 0+1000x30 }
      - { series: 'likes_unavailable_total{namespace="a",instance="one",cause="ledger"}', values: 0+5x10 150+100x20 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 15m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="LikesRequestsRefused",namespace="a"}', value: 1 }

  - name: overload lasts, and a short one is no alert
    interval: 1m
    input_series:
      - { series: 'likes_requests_total{namespace="a",instance="one",method="GET",route="/v1/items/{kind}",key="backend",status="200"}', values: 0+1000x30 }
      - { series: 'likes_unavailable_total{namespace="a",instance="one",cause="overloaded"}', values: 0 500x9 1000+500x20 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 15m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="LikesOverloaded",namespace="a"}', value: 1 }

  - name: pages become slow, and a slow verify is no alert
    interval: 1m
    input_series:
      - { series: 'likes_request_duration_seconds_bucket{namespace="a",instance="one",method="GET",route="/v1/items/{kind}",le="0.5"}', values: 0+100x15 1500x20 }
      - { series: 'likes_request_duration_seconds_bucket{namespace="a",instance="one",method="GET",route="/v1/items/{kind}",le="5"}', values: 0+100x36 }
      - { series: 'likes_request_duration_seconds_bucket{namespace="a",instance="one",method="GET",route="/v1/items/{kind}",le="+Inf"}', values: 0+100x36 }
      - { series: 'likes_request_duration_seconds_bucket{namespace="a",instance="one",method="POST",route="/v1/verify",le="0.5"}', values: 0x36 }
      - { series: 'likes_request_duration_seconds_bucket{namespace="a",instance="one",method="POST",route="/v1/verify",le="5"}', values: 0+50x36 }
      - { series: 'likes_request_duration_seconds_bucket{namespace="a",instance="one",method="POST",route="/v1/verify",le="+Inf"}', values: 0+50x36 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 25m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 26m
        exp_samples:
          - { labels: '{alertname="LikesSlow",namespace="a"}', value: 1 }

  - name: Redis stays crowded
    interval: 1m
    input_series:
      - { series: 'likes_crowded{namespace="a",instance="one",partition="0"}', values: 1x3 0 1x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 9m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="LikesRedisCrowded",namespace="a",partition="0"}', value: 1 }

  - name: a message is set aside
    interval: 1m
    input_series:
      - { series: 'likes_set_aside_messages{namespace="a",instance="one"}', values: 0x3 1x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LikesMessagesSetAside",namespace="a"}', value: 1 }

  - name: the broker refuses events, and a new epoch is no alert
    interval: 1m
    input_series:
      - { series: 'likes_refused_events{namespace="a",instance="one",partition="0"}', values: 7x3 0x3 2x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 8m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="LikesEventsRefused",namespace="a"}', value: 1 }

  - name: a task stalls
    interval: 1m
    input_series:
      - { series: 'likes_task_stalled{namespace="a",instance="one",task="ledger"}', values: 0x3 1x9 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LikesTaskStalled",namespace="a",task="ledger"}', value: 1 }

  - name: a job is held up
    interval: 1m
    input_series:
      - { series: 'likes_jobs_held_up{namespace="a",instance="one"}', values: 1x3 0 1x15 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 14m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="LikesJobHeldUp",namespace="a"}', value: 1 }

  - name: a job fails
    interval: 1m
    input_series:
      - { series: 'likes_jobs_ended_total{namespace="a",instance="one",state="done"}', values: 0+1x9 }
      - { series: 'likes_jobs_ended_total{namespace="a",instance="one",state="failed"}', values: 0x3 1x5 }
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 4m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing",alertname!="LikesServiceMissing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LikesJobFailed",namespace="a"}', value: 1 }
