# Prometheus alert rules. Scrape every node of a cluster in one job, whose name begins with "balsa".
groups:
  - name: balsa
    rules:
      - alert: BalsaNodeDown
        expr: up{job=~"balsa.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} does not answer.'

      - alert: BalsaNoActiveController
        expr: count by (job) (up{job=~"balsa.*"}) unless sum by (job) (balsa_controller_active) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} has no active controller, so no leader can move.'

      # Above 10,000 partitions only the second half has series, and it sees only those that await an election.
      - alert: BalsaPartitionsOffline
        expr: count by (job) (kafka_topic_partition_leader == -1) or sum by (job) (balsa_replica_awaiting_election) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} has partitions without a leader.'

      - alert: BalsaUncleanElection
        expr: increase(balsa_controller_elections_total{kind="unclean"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} has elected a leader that may lack acknowledged records.'

      - alert: BalsaMetadataDiverged
        expr: balsa_loader_diverged == 1
        labels: {severity: critical}
        annotations:
          summary: 'The metadata of {{ $labels.instance }} has the wrong fingerprint.'

      - alert: BalsaReplicasTroubled
        expr: balsa_replica_troubled > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} has replicas with a bad disk or log.'

      - alert: BalsaUnderReplicated
        expr: sum by (job) (balsa_replica_under_replicated) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} has partitions with replicas that are out of sync.'

      - alert: BalsaBrokerFenced
        expr: balsa_broker_fenced == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} runs, but is fenced.'

      - alert: BalsaMetadataLag
        expr: max by (job) (balsa_loader_applied_offset) - on (job) group_right balsa_loader_applied_offset > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} is over 1,000 offsets behind in the metadata.'
