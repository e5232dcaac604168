# Each alert has a section in docs/alerts.md, and tests in daemonset/prometheus/tests.
groups:
  - name: cgsight-agent
    rules:
      - alert: CgsightAgentDown
        expr: up{job="cgsight"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A node's agent does not answer.
          description: "Throttling and OOM kills on {{ $labels.node }} have gone unreported for 10 minutes."

      - alert: CgsightAgentAbsent
        expr: absent(up{job="cgsight"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus knows of no agent.
          description: No target has job="cgsight", so none of cgsight's other alerts can fire.

      - alert: CgsightAgentBehind
        expr: |
          cgsight_agent_interval_seconds > 2 * cgsight_agent_configured_interval_seconds
          or rate(cgsight_agent_missed_ticks_total[5m]) * cgsight_agent_configured_interval_seconds > 0.5
          or cgsight_agent_snapshot_age_seconds > 10 + 2 * cgsight_agent_configured_interval_seconds
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A node's agent samples less than half as often as it should.
          description: "Short peaks on {{ $labels.node }} may be missed."

      - alert: CgsightAgentDisconnected
        expr: cgsight_agent_api_connected == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A node's agent cannot watch pods.
          description: "New pods on {{ $labels.node }} are measured, but have no names."

      - alert: CgsightAgentNotStoring
        expr: cgsight_agent_storing == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A node's agent cannot write its history.
          description: "What happens on {{ $labels.node }} is forgotten after 15 minutes, or when the agent restarts."
