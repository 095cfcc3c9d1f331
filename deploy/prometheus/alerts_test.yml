rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'bulkhead_enforcing{instance="a",job="bulkhead"}', values: 1x5}
      - {series: 'bulkhead_denials_total{instance="a",job="bulkhead",project="again",reason="cross_project"}', values: 3 3 3 4 4 4}
      - {series: 'bulkhead_denials_total{instance="a",job="bulkhead",project="first",reason="cross_project"}', values: _ _ _ 1 1 1}
      - {series: 'bulkhead_denials_total{instance="a",job="bulkhead",project="quiet",reason="cross_project"}', values: 7x5}
      - {series: 'bulkhead_denials_total{instance="a",job="bulkhead",project="quiet",reason="undeclared"}', values: 0+9x5}
      - {series: 'bulkhead_audited_total{instance="a",job="bulkhead",project="open",reason="cross_project"}', values: _ _ _ 1 1 1}
      - {series: 'bulkhead_audited_total{instance="a",job="bulkhead",project="quiet",reason="undeclared"}', values: 0+9x5}
      - {series: 'bulkhead_enforcing{instance="newly-scraped",job="bulkhead"}', values: _ _ _ 1 1 1}
      - {series: 'bulkhead_denials_total{instance="newly-scraped",job="bulkhead",project="quiet",reason="cross_project"}', values: _ _ _ 7 7 7}
      - {series: 'cross_project_access_denied_total{instance="front",reason="project_mismatch"}', values: 0 0 0 1 1 1}
      - {series: 'bulkhead_map_entries{instance="a",map="edges"}', values: 45x5}
      - {series: 'bulkhead_map_capacity{instance="a",map="edges"}', values: 100x5}
      - {series: 'bulkhead_map_entries{instance="a",map="bindings"}', values: 85x5}
      - {series: 'bulkhead_map_capacity{instance="a",map="bindings"}', values: 100x5}
      - {series: 'bulkhead_map_entries{instance="quiet",map="bindings"}', values: 45x5}
      - {series: 'bulkhead_map_capacity{instance="quiet",map="bindings"}', values: 100x5}
      - {series: 'bulkhead_store_bytes{instance="a"}', values: 85x5}
      - {series: 'bulkhead_store_capacity_bytes{instance="a"}', values: 100x5}
      - {series: 'bulkhead_store_bytes{instance="quiet"}', values: 75x5}
      - {series: 'bulkhead_store_capacity_bytes{instance="quiet"}', values: 100x5}
      - {series: 'bulkhead_store_up{instance="a"}', values: 1 0 0 0 0 0}
      - {series: 'bulkhead_store_up{instance="quiet"}', values: 1 1 1 1 0 1}
      - {series: 'up{instance="b",job="bulkhead"}', values: 1 0 0 0 0 0}
      - {series: 'up{instance="c",job="bulkhead"}', values: 1x5}
      - {series: 'bulkhead_enforcing{instance="c",job="bulkhead"}', values: 1 0 0 0 0 0}
      - {series: 'up{instance="restarted",job="bulkhead"}', values: 1 1 1 1 1 0}
      - {series: 'up{instance="other",job="node"}', values: 0x5}
      - {series: 'bulkhead_config_last_reload_successful{instance="d"}', values: 1 0 0 0 0 0}
      - {series: 'bulkhead_config_last_reload_successful{instance="quiet"}', values: 1x5}
      - {series: 'bulkhead_lost_total{instance="e",stage="store"}', values: 0 0 0 9 9 9}
      - {series: 'bulkhead_lost_total{instance="quiet",stage="retention"}', values: 0+100x5}
      - {series: 'bulkhead_accesses_lost_total{instance="e",stage="ring_buffer"}', values: 0 0 0 9 9 9}
      - {series: 'bulkhead_accesses_lost_total{instance="quiet",stage="ring_buffer"}', values: 9x5}
      - {series: 'bulkhead_access_store_up{instance="e"}', values: 1 0 0 0 0 0}
      - {series: 'bulkhead_access_store_bytes{instance="f"}', values: 85x5}
      - {series: 'bulkhead_access_store_capacity_bytes{instance="f"}', values: 100x5}
      - {series: 'bulkhead_access_store_bytes{instance="quiet"}', values: 0x5}
      - {series: 'bulkhead_access_store_capacity_bytes{instance="quiet"}', values: 0x5}
      - {series: 'bulkhead_storage_stalled{instance="f",mount="/data"}', values: 1x5}
      - {series: 'bulkhead_storage_stalled{instance="quiet",mount="/data"}', values: _ _ _ _ 1 1}
      - {series: 'bulkhead_forward_lag_seconds{instance="g"}', values: 0+100x5}
      - {series: 'bulkhead_forward_lag_seconds{instance="quiet"}', values: 0 0 0 0 900 0}
      - {series: 'up{instance="dead",job="bulkhead-forward"}', values: 0x5}
      - {series: 'bulkhead_forward_lost_total{instance="h"}', values: 0 0 0 9 9 9}
      - {series: 'bulkhead_forward_lost_total{instance="quiet"}', values: 9x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: BulkheadCrossProjectDenial
        exp_alerts:
          - exp_labels: {instance: a, project: again, severity: info}
            exp_annotations:
              summary: Project again was refused another project's files on a
              command: bulkhead denials --reason cross_project --since 15m --by project,user,owner_project
          - exp_labels: {instance: a, project: first, severity: info}
            exp_annotations:
              summary: Project first was refused another project's files on a
              command: bulkhead denials --reason cross_project --since 15m --by project,user,owner_project
      - eval_time: 5m
        alertname: BulkheadCrossProjectAccess
        exp_alerts:
          - exp_labels: {instance: a, project: open, severity: warning}
            exp_annotations:
              summary: Project open is in audit mode, and used another project's files on a
              command: bulkhead denials --reason cross_project --since 15m --by project,user,owner_project,enforced
      - eval_time: 5m
        alertname: BulkheadGatewayDenial
        exp_alerts:
          - exp_labels: {instance: front, severity: info}
            exp_annotations:
              summary: The gateway on front refused a request for another project's files
              command: journalctl -u bulkhead-gateway -n 20
      - eval_time: 5m
        alertname: BulkheadMapNearlyFull
        exp_alerts:
          - exp_labels: {instance: a, map: bindings, severity: warning}
            exp_annotations:
              summary: The map bindings on a is nearly full
              command: bulkhead status
          - exp_labels: {instance: a, map: edges, severity: warning}
            exp_annotations:
              summary: The map edges on a is nearly full
              command: bulkhead status
      - eval_time: 5m
        alertname: BulkheadStoreNearlyFull
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The store on a is nearly full, and will remove denials before their age
              command: bulkhead denials --by project,comm
      - eval_time: 5m
        alertname: BulkheadStoreDown
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The agent on a cannot store denials
              command: bulkhead status
      - eval_time: 5m
        alertname: BulkheadNotEnforcing
        exp_alerts:
          - exp_labels: {instance: b, severity: critical}
            exp_annotations:
              summary: The agent on b is down, or does not enforce every rule
              command: bulkhead status || bulkhead doctor
          - exp_labels: {instance: c, severity: critical}
            exp_annotations:
              summary: The agent on c is down, or does not enforce every rule
              command: bulkhead status || bulkhead doctor
      - eval_time: 5m
        alertname: BulkheadReloadFailed
        exp_alerts:
          - exp_labels: {instance: d, severity: warning}
            exp_annotations:
              summary: The agent on d refuses its config folder, and keeps the last good one
              command: bulkhead reload
      - eval_time: 5m
        alertname: BulkheadEventsLost
        exp_alerts:
          - exp_labels: {instance: e, stage: store, severity: warning}
            exp_annotations:
              summary: The agent on e lost records at the stage store
              command: bulkhead status; bulkhead denials --since 15m --by project,comm
      - eval_time: 5m
        alertname: BulkheadAccessesLost
        exp_alerts:
          - exp_labels: {instance: e, stage: ring_buffer, severity: warning}
            exp_annotations:
              summary: Accesses to recorded paths on e have no record, lost at the stage ring_buffer
              command: bulkhead status; bulkhead accesses --since 1h --by owner_project,project,user
      - eval_time: 5m
        alertname: BulkheadAccessStoreFailing
        exp_alerts:
          - exp_labels: {instance: e, severity: warning}
            exp_annotations:
              summary: The store of accesses on e cannot be written, or is nearly full
              command: bulkhead status; bulkhead accesses --by owner_project,project
          - exp_labels: {instance: f, severity: warning}
            exp_annotations:
              summary: The store of accesses on f cannot be written, or is nearly full
              command: bulkhead status; bulkhead accesses --by owner_project,project
      - eval_time: 5m
        alertname: BulkheadStorageStalled
        exp_alerts:
          - exp_labels: {instance: f, mount: /data, severity: warning}
            exp_annotations:
              summary: The storage at /data does not answer the agent on f
              command: bulkhead status
      - eval_time: 5m
        alertname: BulkheadForwardLagging
        exp_alerts:
          - exp_labels: {instance: dead, severity: warning}
            exp_annotations:
              summary: The denials of dead do not reach the fleet's database
              command: journalctl -u bulkhead-forward -n 20
          - exp_labels: {instance: g, severity: warning}
            exp_annotations:
              summary: The denials of g do not reach the fleet's database
              command: journalctl -u bulkhead-forward -n 20
      - eval_time: 5m
        alertname: BulkheadForwardLost
        exp_alerts:
          - exp_labels: {instance: h, severity: warning}
            exp_annotations:
              summary: Denials of h were removed before they reached the fleet's database
              command: bulkhead status --fleet
