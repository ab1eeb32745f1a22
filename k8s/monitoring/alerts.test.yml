# promtool test rules k8s/monitoring/alerts.test.yml
# Each test lists all that fires at a moment, so it also shows that the other alerts stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - name: a healthy service without Triton is quiet, also while it works through a backlog
    interval: 1m
    input_series:
      - &api {series: 'up{job="shutterline-api"}', values: 1x3000}
      - &worker {series: 'up{job="shutterline-worker"}', values: 1x3000}
      - {series: 'shutterline_dependency_up{dependency="redis"}', values: 1x60}
      - {series: 'shutterline_consumer_lag{stage="analyse"}', values: 90000-100x60}
      - {series: 'shutterline_consumer_lag{stage="backfill"}', values: 5000+100x60}
      - {series: 'shutterline_consumer_lag{stage="covers"}', values: 0x60}
      - {series: 'shutterline_events_total{stage="analyse"}', values: 0+100x60}
      - {series: 'shutterline_events_total{stage="backfill"}', values: 0+10x60}
      - {series: 'shutterline_errors_total{stage="spots", kind="job"}', values: 1x60}
      - {series: 'shutterline_errors_total{stage="spots", kind="outage"}', values: 0x30 9x30}
      - {series: 'shutterline_stage_live{stage="analyse"}', values: 1x60}
      - {series: 'shutterline_events_expired{stage="analyse"}', values: 0x60}
      - {series: 'shutterline_http_requests_total{route="/v1/photos/{id}", status="200"}', values: 0+100x60}
      - {series: 'shutterline_http_requests_total{route="/v1/photos/{id}", status="503"}', values: 0+1x60}
      - {series: 'shutterline_http_requests_total{route="/readyz", status="503"}', values: 0+100x60}
      - {series: 'shutterline_end_to_end_seconds_bucket{le="60"}', values: 0+100x60}
      - {series: 'shutterline_end_to_end_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: shutterline_dead_letters_waiting, values: 0x60}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, stage, dependency, model) (ALERTS{alertstate="firing"})', eval_time: 60m, exp_samples: []}

  - name: one replica down is nothing, and the last is an alert
    interval: 1m
    input_series:
      - *worker
      - {series: 'up{job="shutterline-api", instance="a"}', values: 0x60}
      - {series: 'up{job="shutterline-api", instance="b"}', values: 1x30 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - expr: *firing
        eval_time: 45m
        exp_samples: [{labels: '{alertname="ShutterlineApiDown"}', value: 1}]

  - name: lag is still seen when every worker and its series are gone
    interval: 1m
    input_series:
      - *api
      - {series: 'up{job="shutterline-worker"}', values: 1x10 stale}
      - {series: 'shutterline_events_total{stage="analyse"}', values: 0+100x10 stale}
      - {series: 'shutterline_consumer_lag{stage="analyse"}', values: 0x10 1+1x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ShutterlineWorkersDown"}', value: 1}
          - {labels: '{alertname="ShutterlineStageStalled", stage="analyse"}', value: 1}

  - name: Triton vanishes from DNS
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: 'up{job="shutterline-triton"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="ShutterlineTritonDown"}', value: 1}]

  - name: Redis is down, and requests fail
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: 'shutterline_dependency_up{dependency="kafka"}', values: 1x60}
      - {series: 'shutterline_dependency_up{dependency="redis"}', values: 0x60}
      - {series: 'shutterline_http_requests_total{route="/v1/photos/{id}", status="503"}', values: 0+100x60}
    alert_rule_test:
      - alertname: ShutterlineDependencyDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, dependency: redis}
            exp_annotations:
              summary: The API cannot use redis, and refuses uploads.
              runbook: docs/runbook.md#shutterlinedependencydown
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ShutterlineDependencyDown", dependency="redis"}', value: 1}
          - {labels: '{alertname="ShutterlineServerErrors"}', value: 1}

  - name: too few workers
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: 'shutterline_consumer_lag{stage="analyse"}', values: 0+100x60}
      - {series: 'shutterline_events_total{stage="analyse"}', values: 0+100x60}
      - {series: 'shutterline_end_to_end_seconds_bucket{le="60"}', values: 0+50x60}
      - {series: 'shutterline_end_to_end_seconds_bucket{le="300"}', values: 0+100x60}
      - {series: 'shutterline_end_to_end_seconds_bucket{le="+Inf"}', values: 0+100x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="ShutterlineFallingBehind", stage="analyse"}', value: 1}
          - {labels: '{alertname="ShutterlineSlowCovers"}', value: 1}

  - name: dead letters, and one crash of a job
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: shutterline_dead_letters_waiting, values: 2x60}
      - {series: 'shutterline_errors_total{stage="spots", kind="job"}', values: 0x20 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ShutterlineDeadLetters"}', value: 1}
          - {labels: '{alertname="ShutterlineJobFailing", stage="spots"}', value: 1}

  - name: a site that takes no webhooks is a warning and no stalled stage, and one that takes some is nothing
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: 'shutterline_consumer_lag{stage="webhooks"}', values: 40x90}
      - {series: 'shutterline_webhook_calls_total{result="accepted"}', values: 0+10x30 300x30 310+10x30}
      - {series: 'shutterline_webhook_calls_total{result="error"}', values: 0+5x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - expr: *firing
        eval_time: 55m
        exp_samples: [{labels: '{alertname="ShutterlineWebhooksFailing"}', value: 1}]
      - {expr: *firing, eval_time: 75m, exp_samples: []}

  - name: a halted stage is seen through its restarts, and expired events until they are acknowledged
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: 'shutterline_stage_live{stage="covers"}', values: 1x26 0 0 1x40}
      - {series: 'shutterline_events_expired{stage="listings"}', values: 0x10 3x30 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ShutterlineStageUnhealthy", stage="covers"}', value: 1}
          - {labels: '{alertname="ShutterlineEventsExpired", stage="listings"}', value: 1}
      - {expr: *firing, eval_time: 50m, exp_samples: []}

  - name: scores fall on the second day, and reviews pile up; a version with few photos stays quiet
    interval: 1m
    input_series:
      - *api
      - *worker
      - {series: 'shutterline_score_count{model="busy"}', values: 0+10x3000}
      - {series: 'shutterline_score_sum{model="busy"}', values: 0+6x1440 8643+3x1559}
      - {series: 'shutterline_score_count{model="steady"}', values: 0+10x3000}
      - {series: 'shutterline_score_sum{model="steady"}', values: 0+6x3000}
      - {series: 'shutterline_score_count{model="quiet"}', values: 0+0.1x3000}
      - {series: 'shutterline_score_sum{model="quiet"}', values: 0+0.06x1440 86.43+0.03x1559}
      - {series: shutterline_review_backlog, values: 600x3000}
    promql_expr_test:
      - {expr: *firing, eval_time: 20h, exp_samples: []}
      - expr: *firing
        eval_time: 48h
        exp_samples:
          - {labels: '{alertname="ShutterlineScoreDrift", model="busy"}', value: 1}
          - {labels: '{alertname="ShutterlineReviewBacklog"}', value: 1}
