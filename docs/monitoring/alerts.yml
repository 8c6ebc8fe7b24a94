groups:
  - name: clustermirror
    rules:
      - alert: MirrorAbsent
        expr: absent(clustermirror_ready)
        for: 5m
        labels: {severity: page}
        annotations: {summary: No mirror host is being scraped. Add a mirror matcher for each mirror that you run.}
      - alert: MirrorHasNoReadyHost
        expr: max by (mirror) (clustermirror_ready) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No host of {{ $labels.mirror }} reaches the destination and the store, so nothing is copied."}
      - alert: MirrorNeverStarted
        expr: max by (mirror) (clustermirror_ready) unless max by (mirror) (clustermirror_hosts)
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.mirror }} has not got going. A new mirror must reach its source once."}
      - alert: MirrorPartitionsFailed
        expr: max by (mirror) (clustermirror_partitions{state="FAILED"}) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $value }} partitions of {{ $labels.mirror }} need a person. Run kafka-mirrors --describe --failed."}
      - alert: MirrorLagUnknown
        expr: min by (mirror) (clustermirror_partitions_lag_unknown) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The lag of {{ $value }} partitions of {{ $labels.mirror }} is unknown. They are FAILED, or a cluster is unreachable, and the lag metrics leave them out."}
      - alert: MirrorBehind
        expr: max by (mirror) (clustermirror_lag_seconds) > 60
        for: 10m
        labels: {severity: warn}
        annotations: {summary: "A failover of {{ $labels.mirror }} would lose at least {{ $value | humanizeDuration }}."}
      - alert: MirrorRecoveryPointOld
        expr: time() - max by (mirror) (clustermirror_recovery_point_timestamp_seconds) > 300
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A failover of {{ $labels.mirror }} could lose the last {{ $value | humanizeDuration }}. Run kafka-mirrors --status."}
      - alert: MirrorHasNoRecoveryPoint
        expr: min by (mirror) (clustermirror_topics_without_recovery_point) > 0
        for: 1h
        labels: {severity: warn}
        annotations: {summary: "{{ $value }} topics of {{ $labels.mirror }} have not caught up once, so a failover could lose any amount of them."}
      - alert: MirrorTransactionsNotWhole
        expr: max by (mirror) (clustermirror_transactions_whole) == 0
        for: 5m
        labels: {severity: warn}
        annotations: {summary: "A failover of {{ $labels.mirror }} could tear transactions. Run kafka-mirrors --status."}
      - alert: MirrorLostRecords
        expr: >-
          max by (mirror) (clustermirror_lost_offsets) > min by (mirror) (min_over_time(clustermirror_lost_offsets[1h]))
          or (max by (mirror) (clustermirror_lost_offsets) > 0 unless max by (mirror) (clustermirror_lost_offsets offset 1h))
        labels: {severity: page}
        annotations: {summary: "The source dropped records before {{ $labels.mirror }} could copy them."}
      - alert: MirrorLacksRecords
        expr: max by (mirror) (clustermirror_missing_offsets) > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The destination of {{ $labels.mirror }} has dropped {{ $value }} offsets that the source keeps. Run kafka-mirrors --describe."}
      - alert: MirrorSyncFailing
        expr: max by (mirror, kind) (clustermirror_sync_failing) == 1
        for: 10m
        labels: {severity: warn}
        annotations: {summary: "The sync of {{ $labels.kind }} of {{ $labels.mirror }} keeps failing."}
      - alert: MirrorGroupsStale
        expr: min by (mirror) (clustermirror_sync_age_seconds{kind="groups"}) > 120
        for: 5m
        labels: {severity: warn}
        annotations: {summary: "The groups of {{ $labels.mirror }} were last synced {{ $value | humanizeDuration }} ago."}
      - alert: MirrorSyncStale
        expr: min by (mirror, kind) (clustermirror_sync_age_seconds) > 900
        for: 5m
        labels: {severity: warn}
        annotations: {summary: "The sync of {{ $labels.kind }} of {{ $labels.mirror }} last succeeded {{ $value | humanizeDuration }} ago."}
