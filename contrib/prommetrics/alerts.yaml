# Alerting rules for Headgate. Add this file to rule_files, and fit the thresholds to your traffic.
# The shares leave out denied callers, or a flood from one would hide what happens to all the others.
groups:
  - name: headgate
    rules:
      # The window keeps a breaker that opens and closes by turns from restarting the wait.
      - alert: HeadgateRedisDown
        expr: max by (job) (max_over_time(headgate_breakers_open[1m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot use Redis, so its failure policies decide."
          description: headgate_breaker_open names the node. The service's log has the cause and the fix.

      - alert: HeadgateDegradedDecisions
        expr: |
          sum by (job) (rate(headgate_decisions_total{degraded="true"}[5m]))
            / sum by (job) (rate(headgate_decisions_total{outcome!="denied"}[5m])) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} makes {{ $value | humanizePercentage }} of its decisions without Redis."
          description: If no breaker is open, look for timeouts, overload or a damaged key.

      # The floor keeps a few refusals on a quiet rule from counting.
      - alert: HeadgateHighRefusalShare
        expr: |
          (sum by (job, rule) (rate(headgate_decisions_total{outcome=~"over_limit|too_costly"}[5m])) > 1)
            / sum by (job, rule) (rate(headgate_decisions_total{outcome!="denied"}[5m])) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Rule {{ $labels.rule }} of {{ $labels.job }} refuses {{ $value | humanizePercentage }} of its requests."
          description: Either the limit is too low or some callers are far over it. headgate top shows who.

      - alert: HeadgateSlowDecisions
        expr: histogram_quantile(0.99, sum by (job, le) (rate(headgate_decision_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of the decisions of {{ $labels.job }} take more than 50 ms."
          description: Check Redis's load and round-trip time.
