rule_files: [../../../docs/monitoring/alerts.yml]
tests:
  - name: a new mirror that has never reached its source
    interval: 1m
    input_series:
      - {series: 'clustermirror_ready{mirror="dr"}', values: 1+0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="MirrorNeverStarted"}', value: 1}]
  - name: a host that comes back with a lost range and an unknown lag
    interval: 1m
    input_series:
      - {series: 'clustermirror_ready{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_hosts{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_lost_offsets{mirror="dr"}', values: 5+0x20}
      - {series: 'clustermirror_partitions_lag_unknown{mirror="dr"}', values: 1+0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MirrorLostRecords"}', value: 1}
          - {labels: '{alertname="MirrorLagUnknown"}', value: 1}
  - name: a sound mirror with an old lost range
    interval: 1m
    input_series:
      - {series: 'clustermirror_ready{mirror="dr"}', values: 1+0x90}
      - {series: 'clustermirror_hosts{mirror="dr"}', values: 1+0x90}
      - {series: 'clustermirror_lost_offsets{mirror="dr"}', values: 5+0x90}
      - {series: 'clustermirror_lag_seconds{mirror="dr"}', values: 1+0x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}
  - name: a deleted topic beside one that falls behind
    interval: 1m
    input_series:
      - {series: 'clustermirror_ready{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_hosts{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_partitions{mirror="dr",state="FAILED"}', values: 1+0x20}
      - {series: 'clustermirror_partitions_lag_unknown{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_lag_seconds{mirror="dr"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MirrorPartitionsFailed"}', value: 1}
          - {labels: '{alertname="MirrorLagUnknown"}', value: 1}
          - {labels: '{alertname="MirrorBehind"}', value: 1}
  - name: a destination that drops records while the copy keeps up
    interval: 1m
    input_series:
      - {series: 'clustermirror_ready{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_hosts{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_missing_offsets{mirror="dr"}', values: 600+0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="MirrorLacksRecords"}', value: 1}]
  - name: a recovery point that stands still, and transactions that are not whole
    interval: 1m
    input_series:
      - {series: 'clustermirror_ready{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_hosts{mirror="dr"}', values: 1+0x20}
      - {series: 'clustermirror_recovery_point_timestamp_seconds{mirror="dr"}', values: 0+60x10 600+0x10}
      - {series: 'clustermirror_transactions_whole{mirror="dr"}', values: 1+0x10 0+0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MirrorRecoveryPointOld"}', value: 1}
          - {labels: '{alertname="MirrorTransactionsNotWhole"}', value: 1}
