# Scrape the agents under a job whose name contains "bulkhead", and the forwarders under "bulkhead-forward".
# `instance` names the node. Only a critical alert needs a person at once.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadNotEnforcing
        expr: min by (instance) (bulkhead_enforcing or up{job=~".*bulkhead.*",job!="bulkhead-forward"} == 0) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} is down, or does not enforce every rule"
          command: bulkhead status || bulkhead doctor

      # A project's series begins at its first denial, which increase() misses. Such a series has had fewer scrapes than
      # the agent has.
      - alert: BulkheadCrossProjectDenial
        expr: |
          sum by (instance, project) (
            increase(bulkhead_denials_total{reason="cross_project"}[10m]) > 0
            or
            bulkhead_denials_total{reason="cross_project"} > 0
              and count_over_time(bulkhead_denials_total{reason="cross_project"}[10m]) < on (instance, job) group_left count_over_time(bulkhead_enforcing[10m])
          )
        labels: {severity: info}
        annotations:
          summary: "Project {{ $labels.project }} was refused another project's files on {{ $labels.instance }}"
          command: bulkhead denials --reason cross_project --since 15m --by project,user,owner_project

      - alert: BulkheadCrossProjectAccess
        expr: |
          sum by (instance, project) (
            increase(bulkhead_audited_total{reason="cross_project"}[10m]) > 0
            or
            bulkhead_audited_total{reason="cross_project"} > 0
              and count_over_time(bulkhead_audited_total{reason="cross_project"}[10m]) < on (instance, job) group_left count_over_time(bulkhead_enforcing[10m])
          )
        labels: {severity: warning}
        annotations:
          summary: "Project {{ $labels.project }} is in audit mode, and used another project's files on {{ $labels.instance }}"
          command: bulkhead denials --reason cross_project --since 15m --by project,user,owner_project,enforced

      - alert: BulkheadGatewayDenial
        expr: sum by (instance) (increase(cross_project_access_denied_total{reason="project_mismatch"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The gateway on {{ $labels.instance }} refused a request for another project's files"
          command: journalctl -u bulkhead-gateway -n 20

      # A reload holds the edges and the patterns twice.
      - alert: BulkheadMapNearlyFull
        expr: |
          max by (instance, map) (
            bulkhead_map_entries{map=~"edges|patterns"} / bulkhead_map_capacity > 0.4
            or bulkhead_map_entries / bulkhead_map_capacity > 0.8
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The map {{ $labels.map }} on {{ $labels.instance }} is nearly full"
          command: bulkhead status

      - alert: BulkheadStoreNearlyFull
        expr: max by (instance) (bulkhead_store_bytes / bulkhead_store_capacity_bytes) > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The store on {{ $labels.instance }} is nearly full, and will remove denials before their age"
          command: bulkhead denials --by project,comm

      - alert: BulkheadStoreDown
        expr: min by (instance) (bulkhead_store_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot store denials"
          command: bulkhead status

      - alert: BulkheadReloadFailed
        expr: min by (instance) (bulkhead_config_last_reload_successful) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} refuses its config folder, and keeps the last good one"
          command: bulkhead reload

      - alert: BulkheadEventsLost
        expr: sum by (instance, stage) (increase(bulkhead_lost_total{stage!="retention"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} lost records at the stage {{ $labels.stage }}"
          command: bulkhead status; bulkhead denials --since 15m --by project,comm

      - alert: BulkheadAccessesLost
        expr: sum by (instance, stage) (increase(bulkhead_accesses_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Accesses to recorded paths on {{ $labels.instance }} have no record, lost at the stage {{ $labels.stage }}"
          command: bulkhead status; bulkhead accesses --since 1h --by owner_project,project,user

      - alert: BulkheadAccessStoreFailing
        expr: |
          max by (instance) (
            bulkhead_access_store_up == 0 or bulkhead_access_store_bytes / bulkhead_access_store_capacity_bytes > 0.8
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The store of accesses on {{ $labels.instance }} cannot be written, or is nearly full"
          command: bulkhead status; bulkhead accesses --by owner_project,project

      - alert: BulkheadStorageStalled
        expr: max by (instance, mount) (bulkhead_storage_stalled) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The storage at {{ $labels.mount }} does not answer the agent on {{ $labels.instance }}"
          command: bulkhead status

      - alert: BulkheadForwardLagging
        expr: max by (instance) (bulkhead_forward_lag_seconds > 120 or up{job="bulkhead-forward"} == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The denials of {{ $labels.instance }} do not reach the fleet's database"
          command: journalctl -u bulkhead-forward -n 20

      - alert: BulkheadForwardLost
        expr: sum by (instance) (increase(bulkhead_forward_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Denials of {{ $labels.instance }} were removed before they reached the fleet's database"
          command: bulkhead status --fleet
