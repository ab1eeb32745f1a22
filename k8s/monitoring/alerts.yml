# Each alert has an entry in docs/runbook.md, and a test in alerts.test.yml.
groups:
  - name: shutterline
    rules:
      - alert: ShutterlineApiDown
        expr: absent(up{job="shutterline-api"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API replica answers.
          runbook: docs/runbook.md#shutterlineapidown

      - alert: ShutterlineWorkersDown
        expr: absent(up{job="shutterline-worker"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers.
          runbook: docs/runbook.md#shutterlineworkersdown

      # Quiet for a service that runs its model in the workers, and so has never had a Triton.
      - alert: ShutterlineTritonDown
        expr: count(last_over_time(up{job="shutterline-triton"}[1d])) unless count(up{job="shutterline-triton"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Triton server answers.
          runbook: docs/runbook.md#shutterlinetritondown

      - alert: ShutterlineDependencyDown
        expr: min by (dependency) (shutterline_dependency_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The API cannot use {{ $labels.dependency }}, and refuses uploads.
          runbook: docs/runbook.md#shutterlinedependencydown

      - alert: ShutterlineServerErrors
        expr: |
          sum(rate(shutterline_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
            / sum(rate(shutterline_http_requests_total{route=~"/v1/.*"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests fail on the server's side.
          runbook: docs/runbook.md#shutterlineservererrors

      # The API reports the lag, and `unless` holds when the workers' series are gone.
      - alert: ShutterlineStageStalled
        expr: |
          max by (stage) (shutterline_consumer_lag{stage!="webhooks"}) > 0
            unless sum by (stage) (rate(shutterline_events_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Events wait for {{ $labels.stage }}, and it handles none.
          runbook: docs/runbook.md#shutterlinestagestalled

      # Over five minutes, because the restart that follows a failed health check looks well for a while.
      - alert: ShutterlineStageUnhealthy
        expr: min by (stage) (min_over_time(shutterline_stage_live[5m])) == 0
        labels: {severity: critical}
        annotations:
          summary: A worker's {{ $labels.stage }} stage is halted, hangs or keeps crashing.
          runbook: docs/runbook.md#shutterlinestageunhealthy

      - alert: ShutterlineEventsExpired
        expr: max by (stage) (shutterline_events_expired) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted events before {{ $labels.stage }} had read them.
          runbook: docs/runbook.md#shutterlineeventsexpired

      - alert: ShutterlineFallingBehind
        expr: |
          max by (stage) (shutterline_consumer_lag{stage!="backfill"}) > 1000
            and max by (stage) (deriv(shutterline_consumer_lag[15m])) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The lag of {{ $labels.stage }} is over 1,000 events and is not shrinking.
          runbook: docs/runbook.md#shutterlinefallingbehind

      - alert: ShutterlineSlowCovers
        expr: histogram_quantile(0.99, sum by (le) (rate(shutterline_end_to_end_seconds_bucket[10m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of uploads take more than a minute to reach the covers.
          runbook: docs/runbook.md#shutterlineslowcovers

      - alert: ShutterlineDeadLetters
        expr: max(shutterline_dead_letters_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Dead letters wait to be replayed or discarded.
          runbook: docs/runbook.md#shutterlinedeadletters

      # This lag includes the calls that the site has not accepted. With no URL set, there is no such series.
      - alert: ShutterlineWebhooksFailing
        expr: |
          max(shutterline_consumer_lag{stage="webhooks"}) > 0
            unless sum(rate(shutterline_webhook_calls_total{result="accepted"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Webhooks wait, and the site accepts none.
          runbook: docs/runbook.md#shutterlinewebhooksfailing

      - alert: ShutterlineJobFailing
        expr: sum by (stage) (increase(shutterline_errors_total{kind="job"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A background job of {{ $labels.stage }} has failed in the last hour.
          runbook: docs/runbook.md#shutterlinejobfailing

      - alert: ShutterlineScoreDrift
        expr: |
          abs(
            sum by (model) (rate(shutterline_score_sum[1d])) / sum by (model) (rate(shutterline_score_count[1d]))
            - sum by (model) (rate(shutterline_score_sum[7d] offset 1d))
              / sum by (model) (rate(shutterline_score_count[7d] offset 1d))
          ) > 0.1
            and sum by (model) (increase(shutterline_score_count[1d])) > 200
            and sum by (model) (increase(shutterline_score_count[7d] offset 1d)) > 200
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The mean score by {{ $labels.model }} has moved by over 0.1 since last week.
          runbook: docs/runbook.md#shutterlinescoredrift

      - alert: ShutterlineReviewBacklog
        expr: max(shutterline_review_backlog) > 500
        for: 1d
        labels: {severity: info}
        annotations:
          summary: Over 500 listings have waited for review for a day.
          runbook: docs/runbook.md#shutterlinereviewbacklog
