# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: each alert fires for what is broken, and for nothing beside it
    interval: 1m
    input_series:
      - {series: 'belay_oldest_pause_timestamp_seconds{agent="billing", waiting_for="person", instance="a"}', values: 60x30}
      - {series: 'belay_oldest_pause_timestamp_seconds{agent="billing", waiting_for="person", instance="b"}', values: 60x30}
      - {series: 'belay_oldest_pause_timestamp_seconds{agent="mail", waiting_for="time", instance="a"}', values: 60x30}
      - {series: 'belay_store_up{instance="a"}', values: 1x30}
      - {series: 'belay_store_up{instance="b"}', values: 1x10 0x20}
      - {series: 'belay_runs_total{agent="billing", status="failed"}', values: 0+1x30}
      - {series: 'belay_runs_total{agent="billing", status="succeeded"}', values: 0+4x30}
      - {series: 'belay_runs_total{agent="mail", status="failed"}', values: 0+1x30}
      - {series: 'belay_runs_total{agent="mail", status="succeeded"}', values: 0+40x30}
      - {series: 'belay_breaker_open{route="pay"}', values: 0x10 1x20}
      - {series: 'belay_breaker_open{route="idle"}', values: 1x30}
      - {series: 'belay_attempts_total{kind="tool", tool="look", route="idle", class="transient"}', values: 3x30}
      - {series: 'belay_attempts_total{kind="tool", tool="charge", route="pay", class="transient"}', values: 0+2x30}
      - {series: 'belay_attempts_total{kind="tool", tool="charge", route="backup", class="ok"}', values: 0+2x30}
      - {series: 'belay_attempts_total{kind="model", route="old", class="auth"}', values: 5x30}
      - {series: 'belay_attempts_total{kind="model", route="primary", class="quota"}', values: _x19 1x10}
      - {series: 'belay_crashes_total{agent="billing"}', values: _x19 1x10}
      - {series: 'belay_crashes_total{agent="mail"}', values: _x19 0x10}
      - {series: 'belay_cost_total{agent="billing", kind="model", route="primary"}', values: 0+2x30}
      - {series: 'belay_recovery_cost_total{agent="billing", kind="model", route="primary"}', values: 0+1x30}
      - {series: 'belay_cost_total{agent="mail", kind="model", route="primary"}', values: 0+9x30}
      - {series: 'belay_recovery_cost_total{agent="mail", kind="model", route="primary"}', values: 0+1x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayRunWaitsForPerson", severity="warning", agent="billing"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayStoreDown", severity="critical", instance="b"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayRunsFailing", severity="critical", agent="billing"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayBreakerOpen", severity="warning", route="pay"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayToolFailing", severity="warning", tool="charge"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayCredentialsRefused", severity="critical", route="primary", class="quota"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayOwnerCrashed", severity="warning", agent="billing"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="BelayRecoveryIsCostly", severity="warning", agent="billing"}'}
    alert_rule_test:
      - {alertname: BelayRunWaitsForPerson, eval_time: 10m, exp_alerts: []}
