# Alert rules for belay serve and belay worker. Name this file under rule_files in
# prometheus.yml, and tune the thresholds. To test it: promtool test rules alerts_test.yml
groups:
  - name: belay
    rules:
      # Every process on a store reports the same pauses, hence min and not sum.
      - alert: BelayRunWaitsForPerson
        expr: time() - min by (agent) (belay_oldest_pause_timestamp_seconds{waiting_for="person"}) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.agent }} has waited for over 15 minutes, for a decision or for its program to be started again; see the inspector's inbox, or belay runs --status paused"

      - alert: BelayStoreDown
        expr: belay_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its store; no run goes on without it"

      - alert: BelayRunsFailing
        expr: |
          sum by (agent) (increase(belay_runs_total{status="failed"}[15m]))
            / sum by (agent) (increase(belay_runs_total{status=~"failed|succeeded"}[15m])) > 0.1
          and sum by (agent) (increase(belay_runs_total{status="failed"}[15m])) >= 3
        labels: {severity: critical}
        annotations:
          summary: "Over a tenth of the runs of {{ $labels.agent }} fail; see belay runs --status failed"

      # A breaker stays open while nothing probes it, so an idle route is left out.
      - alert: BelayBreakerOpen
        expr: |
          max by (route) (belay_breaker_open) == 1
          and sum by (route) (increase(belay_attempts_total{class="transient"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} has been down for 5 minutes"

      - alert: BelayToolFailing
        expr: |
          sum by (tool) (increase(belay_attempts_total{kind="tool", class!="ok"}[10m]))
            / sum by (tool) (increase(belay_attempts_total{kind="tool"}[10m])) > 0.25
          and sum by (tool) (increase(belay_attempts_total{kind="tool"}[10m])) >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the attempts of {{ $labels.tool }} fail; see belay stats --since 1h"

      # A fallback hides these, and they do not pass by themselves. The second half
      # catches a series that began above zero, in which increase sees nothing.
      - alert: BelayCredentialsRefused
        expr: |
          sum by (route, class) (
            increase(belay_attempts_total{class=~"auth|quota"}[15m]) > 0
            or (belay_attempts_total{class=~"auth|quota"} unless belay_attempts_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} refuses calls ({{ $labels.class }}); check its key and its credit"

      - alert: BelayOwnerCrashed
        expr: |
          sum by (agent) (
            increase(belay_crashes_total[15m]) > 0
            or (belay_crashes_total > 0 unless belay_crashes_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "A process died while it worked on a run of {{ $labels.agent }}"

      # Without a price on a model, there are no such series.
      - alert: BelayRecoveryIsCostly
        expr: |
          sum by (agent) (increase(belay_recovery_cost_total[1h]))
            / sum by (agent) (increase(belay_cost_total[1h])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of what {{ $labels.agent }} spends goes on recovery; see belay stats --since 1h"
