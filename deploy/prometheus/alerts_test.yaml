# Each alert is silent a minute before it is due, and then fires: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="balsa",instance="a"}', values: 1 0x20}
      - {series: 'up{job="balsa",instance="b"}', values: 1 0 1x20}
      - {series: 'up{job="other",instance="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: BalsaNodeDown, eval_time: 2m}
      - alertname: BalsaNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, instance: a, severity: warning}
            exp_annotations: {summary: 'a does not answer.'}

  - interval: 1m
    input_series:
      - {series: 'up{job="balsa",instance="a"}', values: 1x20}
      - {series: 'balsa_controller_active{job="balsa",instance="a"}', values: 1 1 0x20}
      - {series: 'balsa_controller_active{job="balsa",instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: BalsaNoActiveController, eval_time: 2m}
      - alertname: BalsaNoActiveController
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, severity: critical}
            exp_annotations: {summary: 'balsa has no active controller, so no leader can move.'}

  - interval: 1m
    input_series:
      - {series: 'up{job="balsa",instance="a"}', values: 1 1 0x20}
      - {series: 'balsa_controller_active{job="balsa",instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: BalsaNoActiveController, eval_time: 2m}
      - alertname: BalsaNoActiveController
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, severity: critical}
            exp_annotations: {summary: 'balsa has no active controller, so no leader can move.'}

  - interval: 1m
    input_series:
      - {series: 'kafka_topic_partition_leader{job="balsa",instance="a",topic="t",partition="0"}', values: 0 0 -1x20}
      - {series: 'balsa_replica_awaiting_election{job="balsa",instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: BalsaPartitionsOffline, eval_time: 2m}
      - alertname: BalsaPartitionsOffline
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, severity: critical}
            exp_annotations: {summary: 'balsa has partitions without a leader.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_replica_awaiting_election{job="balsa",instance="a"}', values: 0 0 4x20}
    alert_rule_test:
      - {alertname: BalsaPartitionsOffline, eval_time: 2m}
      - alertname: BalsaPartitionsOffline
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, severity: critical}
            exp_annotations: {summary: 'balsa has partitions without a leader.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_controller_elections_total{job="balsa",instance="a",kind="unclean"}', values: 0 0 0 1x20}
      - {series: 'balsa_controller_elections_total{job="balsa",instance="a",kind="preferred"}', values: 0+5x20}
    alert_rule_test:
      - {alertname: BalsaUncleanElection, eval_time: 2m}
      - alertname: BalsaUncleanElection
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, instance: a, kind: unclean, severity: critical}
            exp_annotations: {summary: 'balsa has elected a leader that may lack acknowledged records.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_loader_diverged{job="balsa",instance="a"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: BalsaMetadataDiverged, eval_time: 1m}
      - alertname: BalsaMetadataDiverged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: balsa, instance: a, severity: critical}
            exp_annotations: {summary: 'The metadata of a has the wrong fingerprint.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_replica_troubled{job="balsa",instance="a"}', values: 0 0 2x20}
    alert_rule_test:
      - {alertname: BalsaReplicasTroubled, eval_time: 2m}
      - alertname: BalsaReplicasTroubled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: balsa, instance: a, severity: critical}
            exp_annotations: {summary: 'a has replicas with a bad disk or log.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_replica_under_replicated{job="balsa",instance="a"}', values: 0 3x20}
      - {series: 'balsa_replica_under_replicated{job="balsa",instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: BalsaUnderReplicated, eval_time: 10m}
      - alertname: BalsaUnderReplicated
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: balsa, severity: warning}
            exp_annotations: {summary: 'balsa has partitions with replicas that are out of sync.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_broker_fenced{job="balsa",instance="a"}', values: 0 1x20}
      - {series: 'balsa_broker_fenced{job="balsa",instance="b"}', values: 1 0x20}
    alert_rule_test:
      - {alertname: BalsaBrokerFenced, eval_time: 5m}
      - alertname: BalsaBrokerFenced
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: balsa, instance: a, severity: warning}
            exp_annotations: {summary: 'a runs, but is fenced.'}

  - interval: 1m
    input_series:
      - {series: 'balsa_loader_applied_offset{job="balsa",instance="a"}', values: 10x20}
      - {series: 'balsa_loader_applied_offset{job="balsa",instance="b"}', values: 10+2000x20}
    alert_rule_test:
      - {alertname: BalsaMetadataLag, eval_time: 5m}
      - alertname: BalsaMetadataLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: balsa, instance: a, severity: warning}
            exp_annotations: {summary: 'a is over 1,000 offsets behind in the metadata.'}

  # Everything is well, then wrong for a quarter of an hour, and then well again.
  - interval: 1m
    input_series:
      - {series: 'up{job="balsa",instance="a"}', values: 1x60}
      - {series: 'up{job="balsa",instance="b"}', values: 1x19 0x14 1x25}
      - {series: 'balsa_controller_active{job="balsa",instance="a"}', values: 1x19 0x14 1x25}
      - {series: 'kafka_topic_partition_leader{job="balsa",instance="a",topic="t",partition="0"}', values: 0x19 -1x14 0x25}
      - {series: 'balsa_replica_awaiting_election{job="balsa",instance="a"}', values: 0x19 1x14 0x25}
      - {series: 'balsa_controller_elections_total{job="balsa",instance="a",kind="unclean"}', values: 0x29 1x30}
      - {series: 'balsa_loader_diverged{job="balsa",instance="a"}', values: 0x19 1x14 0x25}
      - {series: 'balsa_replica_troubled{job="balsa",instance="a"}', values: 0x19 1x14 0x25}
      - {series: 'balsa_replica_under_replicated{job="balsa",instance="a"}', values: 0x19 1x14 0x25}
      - {series: 'balsa_broker_fenced{job="balsa",instance="a"}', values: 0x19 1x14 0x25}
      - {series: 'balsa_loader_applied_offset{job="balsa",instance="a"}', values: 5000x19 -1x14 5000x25}
      - {series: 'balsa_loader_applied_offset{job="balsa",instance="c"}', values: 5001x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m}
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 34m
        exp_samples: [{labels: '{}', value: 9}]
      - {expr: ALERTS, eval_time: 50m}
