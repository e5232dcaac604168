# The usual throttling alert, for comparison only: the 5-minute ratio above 25% for 15 minutes.
groups:
  - name: classic
    rules:
      - alert: Classic
        expr: rate(cgsight_container_cpu_throttled_periods_total[5m]) / rate(cgsight_container_cpu_periods_total[5m]) > 0.25
        for: 15m
