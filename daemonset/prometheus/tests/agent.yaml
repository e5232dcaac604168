# The agent's own health.
rule_files: [../../chart/rules/agent.yaml]
evaluation_interval: 30s
tests:
  - name: healthy, through an upgrade and a short API outage
    interval: 30s
    input_series:
      - series: up{job="cgsight", node="a"}
        values: 1x10 0x5 1x45
      - series: cgsight_agent_configured_interval_seconds{node="a"}
        values: 0.1x60
      - series: cgsight_agent_interval_seconds{node="a"}
        values: 0.11x60
      - series: cgsight_agent_missed_ticks_total{node="a"}
        values: 0+3x60
      - series: cgsight_agent_snapshot_age_seconds{node="a"}
        values: 0.9x60
      - series: cgsight_agent_api_connected{node="a"}
        values: 1x10 0x10 1x40
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples: []

  - name: down
    interval: 30s
    input_series:
      - series: up{job="cgsight", node="a"}
        values: 1x10 0x50
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightAgentDown"}', value: 1}

  - name: not a target
    interval: 30s
    input_series:
      - series: up{job="node-exporter"}
        values: 1x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightAgentAbsent"}', value: 1}

  - name: slowed down by its CPU budget
    interval: 30s
    input_series:
      - series: up{job="cgsight", node="a"}
        values: 1x60
      - series: cgsight_agent_configured_interval_seconds{node="a"}
        values: 0.1x60
      - series: cgsight_agent_interval_seconds{node="a"}
        values: 0.4x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightAgentBehind"}', value: 1}

  - name: missing most ticks
    interval: 30s
    input_series:
      - series: up{job="cgsight", node="a"}
        values: 1x60
      - series: cgsight_agent_configured_interval_seconds{node="a"}
        values: 0.1x60
      - series: cgsight_agent_missed_ticks_total{node="a"}
        values: 0+200x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightAgentBehind"}', value: 1}

  - name: serving an old snapshot
    interval: 30s
    input_series:
      - series: up{job="cgsight", node="a"}
        values: 1x60
      - series: cgsight_agent_configured_interval_seconds{node="a"}
        values: 0.1x60
      - series: cgsight_agent_snapshot_age_seconds{node="a"}
        values: 0+30x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightAgentBehind"}', value: 1}

  - name: cut off from the API server
    interval: 30s
    input_series:
      - series: up{job="cgsight", node="a"}
        values: 1x60
      - series: cgsight_agent_api_connected{node="a"}
        values: 0x60
    promql_expr_test:
      - eval_time: 30m
        expr: group by (alertname) (last_over_time(ALERTS{alertstate="firing", alertname!=""}[2h]))
        exp_samples:
          - {labels: '{alertname="CgsightAgentDisconnected"}', value: 1}

  - name: an agent that cannot store
    interval: 30s
    input_series:
      - {series: 'cgsight_agent_storing{node="a"}', values: 0x40}
      - {series: 'cgsight_agent_storing{node="b"}', values: 0x4 1x36}
    alert_rule_test:
      - eval_time: 16m
        alertname: CgsightAgentNotStoring
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations:
              summary: A node's agent cannot write its history.
              description: What happens on a is forgotten after 15 minutes, or when the agent restarts.
