# For promtool test rules. In each case, only the job "bad" may alert.
rule_files: [../alerts.yaml]
evaluation_interval: 30s

tests:
  - name: an outage alerts until it ends, and a blip does not
    interval: 30s
    input_series:
      - {series: 'headgate_breakers_open{job="bad", instance="a"}', values: 0 0 1x10 0x20}
      - {series: 'headgate_breakers_open{job="bad", instance="b"}', values: 0x32}
      - {series: 'headgate_breakers_open{job="blip"}', values: 0x4 1 0x26}
    alert_rule_test:
      - {eval_time: 2m, alertname: HeadgateRedisDown}
      - eval_time: 3m30s
        alertname: HeadgateRedisDown
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: bad cannot use Redis, so its failure policies decide.
              description: headgate_breaker_open names the node. The service's log has the cause and the fix.
      - {eval_time: 10m, alertname: HeadgateRedisDown}

  - name: degraded decisions alert above one in a hundred
    interval: 1m
    input_series:
      - {series: 'headgate_decisions_total{job="bad", degraded="true"}', values: 0+20x20}
      - {series: 'headgate_decisions_total{job="bad", degraded="false"}', values: 0+980x20}
      - {series: 'headgate_decisions_total{job="bad", degraded="false", outcome="denied"}', values: 0+90000x20}
      - {series: 'headgate_decisions_total{job="good", degraded="true"}', values: 0+5x20}
      - {series: 'headgate_decisions_total{job="good", degraded="false"}', values: 0+995x20}
      - {series: 'headgate_decisions_total{job="idle", degraded="true"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeadgateDegradedDecisions}
      - eval_time: 15m
        alertname: HeadgateDegradedDecisions
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: bad makes 2% of its decisions without Redis.
              description: If no breaker is open, look for timeouts, overload or a damaged key.

  - name: only a busy rule's own refusals alert
    interval: 1m
    input_series:
      - {series: 'headgate_decisions_total{job="bad", rule="ip", outcome="over_limit"}', values: 0+300x20}
      - {series: 'headgate_decisions_total{job="bad", rule="ip", outcome="allowed"}', values: 0+700x20}
      - {series: 'headgate_decisions_total{job="bad", rule="ip", outcome="denied"}', values: 0+90000x20}
      - {series: 'headgate_decisions_total{job="good", rule="ip", outcome="denied"}', values: 0+90000x20}
      - {series: 'headgate_decisions_total{job="good", rule="ip", outcome="over_limit"}', values: 0+200x20}
      - {series: 'headgate_decisions_total{job="good", rule="ip", outcome="allowed"}', values: 0+800x20}
      - {series: 'headgate_decisions_total{job="good", rule="quiet", outcome="over_limit"}', values: 0+10x20}
      - {series: 'headgate_decisions_total{job="good", rule="trial", outcome="shadow_refused"}', values: 0+900x20}
      - {series: 'headgate_decisions_total{job="good", rule="roomy", outcome="other_refused"}', values: 0+900x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: HeadgateHighRefusalShare}
      - eval_time: 20m
        alertname: HeadgateHighRefusalShare
        exp_alerts:
          - exp_labels: {job: bad, rule: ip, severity: warning}
            exp_annotations:
              summary: Rule ip of bad refuses 30% of its requests.
              description: Either the limit is too low or some callers are far over it. headgate top shows who.

  - name: slow decisions alert above one in a hundred
    interval: 1m
    input_series:
      - {series: 'headgate_decision_duration_seconds_bucket{job="bad", le="0.05"}', values: 0+980x20}
      - {series: 'headgate_decision_duration_seconds_bucket{job="bad", le="0.1"}', values: 0+1000x20}
      - {series: 'headgate_decision_duration_seconds_bucket{job="bad", le="+Inf"}', values: 0+1000x20}
      - {series: 'headgate_decision_duration_seconds_bucket{job="good", le="0.05"}', values: 0+995x20}
      - {series: 'headgate_decision_duration_seconds_bucket{job="good", le="0.1"}', values: 0+1000x20}
      - {series: 'headgate_decision_duration_seconds_bucket{job="good", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeadgateSlowDecisions}
      - eval_time: 15m
        alertname: HeadgateSlowDecisions
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: Over 1% of the decisions of bad take more than 50 ms.
              description: Check Redis's load and round-trip time.
