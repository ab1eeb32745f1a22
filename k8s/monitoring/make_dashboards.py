"""Writes the Grafana dashboards. Run `python k8s/monitoring/make_dashboards.py` after a change here."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DataSourceRef,
    Threshold,
    ThresholdsMode,
    VariableRefresh,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = DataSourceRef(type_val="prometheus", uid="${source}")


def by(labels):
    return f" by ({labels}) " if labels else ""


def rate(series, labels="", window="[$__rate_interval]"):
    return f"sum{by(labels)}(rate({series}{window}))"


def quantile(share, histogram, labels=""):
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', f'le, {labels}' if labels else 'le')})"


def mean(histogram, labels="", window="[$__rate_interval]"):
    return f"{rate(f'{histogram}_sum', labels, window)} / {rate(f'{histogram}_count', labels, window)}"


def state(gauge, labels=""):
    """Every replica reports the same figure from Redis or Kafka, so they must not be added up."""
    return f"max{by(labels)}({gauge})"


def panel(kind, title, unit, queries, about=""):
    targets = [
        prometheus.Dataquery().expr(query).legend_format(legend).ref_id(chr(ord("A") + place))
        for place, (legend, query) in enumerate(queries.items())
    ]
    return kind.Panel().title(title).description(about).datasource(SOURCE).unit(unit).targets(targets)


def graph(title, unit, queries, about="", stacked=False):
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    stacking = common.StackingConfig().mode(kinds.StackingMode.NORMAL if stacked else kinds.StackingMode.NONE)
    return (
        panel(timeseries, title, unit, queries, about)
        .legend(legend.placement(kinds.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .stacking(stacking)
        .fill_opacity(50 if stacked else 5)
        .axis_soft_min(0)
        .span(8)
        .height(8)
    )


def figure(title, unit, query, about="", red_from=None):
    steps = [Threshold(color="text"), *([Threshold(value=red_from, color="red")] if red_from else [])]
    return (
        panel(stat, title, unit, {title: query}, about)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .span(4)
        .height(4)
    )


def score_distribution():
    """One panel for each model version."""
    buckets = 'sum by (le) (increase(shutterline_score_bucket{model=~"$model"}[$__rate_interval]))'
    query = prometheus.Dataquery().expr(buckets).format(PromQueryFormat.HEATMAP).legend_format("{{le}}").ref_id("A")
    return (
        heatmap.Panel()
        .title("Scores by $model")
        .description("New photos in each tenth of the score.")
        .datasource(SOURCE)
        .with_target(query)
        .calculate(False)
        .color(heatmap.HeatmapColorOptions().scheme("Blues").fill("dark-blue").steps(32))
        .repeat("model")
        .span(24)
        .height(8)
    )


def board(name, about, period, rows, variables=()):
    built = (
        dashboard.Dashboard(f"Shutterline: {name}")
        .uid(f"shutterline-{name}")
        .description(about)
        .tags(["shutterline"])
        .readonly()
        .refresh("30s")
        .time(f"now-{period}", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("source").label("Data source").type("prometheus"))
    )
    for variable in variables:
        built.with_variable(variable)
    numbers = iter(range(1, 1000))
    for title, panels in rows.items():
        built.with_row(dashboard.Row(title).id(next(numbers)))
        for each in panels:
            built.with_panel(each.id(next(numbers)))
    return built


def pipeline():
    end_to_end, lag = "shutterline_end_to_end_seconds", "shutterline_consumer_lag"
    calls = rate("nv_inference_request_success", "model")
    rows = {
        "Now": [
            figure("Photos a second", "short", rate("shutterline_photos_total")),
            figure("Upload to covers, p99", "s", quantile(0.99, end_to_end), red_from=30),
            figure("Uploads waiting", "short", state(f'{lag}{{stage="analyse"}}'), red_from=1000),
            figure("Workers", "short", 'sum(up{job="shutterline-worker"})'),
            figure("Dead letters waiting", "short", state("shutterline_dead_letters_waiting"), red_from=1),
            figure("Photos stored", "short", state('shutterline_photos_stored{status="ready"}')),
        ],
        "Throughput": [
            graph(
                "Photos",
                "ops",
                {
                    "accepted": rate("shutterline_uploads_total"),
                    "{{status}}": rate("shutterline_photos_total", "status"),
                },
            ),
            graph("Events by stage", "ops", {"{{stage}}": rate("shutterline_events_total", "stage")}),
            graph(
                "Lag",
                "short",
                {"{{stage}}": state(lag, "stage")},
                "Events that a stage has not committed. The API reports it, so it stays when every worker is dead.",
            ),
        ],
        "Latency": [
            graph(
                "Upload to covers",
                "s",
                {"median": quantile(0.5, end_to_end), "p99": quantile(0.99, end_to_end)},
                "From the 202 to the updated covers.",
            ),
            graph("A batch by stage, p99", "s", {"{{stage}}": quantile(0.99, "shutterline_batch_seconds", "stage")}),
            graph(
                "A photo in analysis, mean",
                "s",
                {"{{step}}": mean("shutterline_step_seconds", "step")},
                "Decoding includes the wait for a free decoder.",
                stacked=True,
            ),
        ],
        "Faults": [
            graph(
                "Errors",
                "ops",
                {"{{stage}}: {{kind}}": rate("shutterline_errors_total", "stage, kind")},
                "An outage is retried until it ends. An event that fails twice becomes a dead letter, unless all do.",
            ),
            graph("Dead letters", "ops", {"{{stage}}": rate("shutterline_dead_letters_total", "stage")}),
            graph(
                "Servers",
                "bool_on_off",
                {"{{dependency}}": "min by (dependency) (shutterline_dependency_up)"},
                "As the API sees them.",
            ),
            graph(
                "Stages",
                "bool_on_off",
                {"{{stage}}": "min by (stage) (shutterline_stage_live)"},
                "Off while a stage is halted, hangs or keeps crashing on any worker.",
            ),
            graph(
                "Events that expired unread",
                "short",
                {"{{stage}}": state("shutterline_events_expired", "stage")},
                "Until `shutterline doctor --acknowledge`.",
            ),
            graph(
                "Failed jobs",
                "short",
                {"{{stage}}": 'sum by (stage) (increase(shutterline_errors_total{kind="job"}[1h]))'},
                "In the last hour.",
            ),
        ],
        "Webhooks": [
            graph(
                "Webhooks waiting",
                "short",
                {"waiting": state(f'{lag}{{stage="webhooks"}}')},
                "Events that the site has not accepted. Empty when no URL is set.",
            ),
            graph(
                "Calls to the site",
                "reqps",
                {"{{result}}": rate("shutterline_webhook_calls_total", "result")},
                "Refused is a 4xx. Unavailable is 429, 503 or no connection. The rest, and a time-out, are errors.",
                stacked=True,
            ),
            graph("The site's answers, p99", "s", {"p99": quantile(0.99, "shutterline_webhook_seconds")}),
        ],
        "HTTP": [
            graph("Requests", "reqps", {"{{status}}": rate("shutterline_http_requests_total", "status")}, stacked=True),
            graph("Answers, p99", "s", {"{{route}}": quantile(0.99, "shutterline_http_request_seconds", "route")}),
            graph("Events in a batch", "short", {"{{stage}}": mean("shutterline_batch_size", "stage")}),
        ],
        "Triton": [
            graph("Photos inferred", "ops", {"{{model}}": rate("nv_inference_count", "model")}),
            graph("Requests queued", "short", {"{{model}}": "sum by (model) (nv_inference_pending_request_count)"}),
            graph(
                "Wait in the queue", "µs", {"{{model}}": f"{rate('nv_inference_queue_duration_us', 'model')} / {calls}"}
            ),
            graph(
                "Photos in a batch",
                "short",
                {"{{model}}": f"{rate('nv_inference_count', 'model')} / {rate('nv_inference_exec_count', 'model')}"},
            ),
            graph("GPU use", "percentunit", {"{{gpu_uuid}}": "nv_gpu_utilization"}, "Empty on a CPU."),
            graph("GPU memory", "bytes", {"{{gpu_uuid}}": "nv_gpu_memory_used_bytes"}, "Empty on a CPU."),
        ],
    }
    return board("pipeline", "Whether photos flow, and how fast.", "3h", rows)


def judgement():
    # Shares and means need more photos than a short interval holds.
    hour, scores = "[1h]", "shutterline_score"
    ready = rate("shutterline_categories_total", window=hour)
    drift = f"{mean(scores, 'model', '[1d]')} - {mean(scores, 'model', '[7d] offset 1d')}"
    decided, missed = state("shutterline_listings_decided"), state("shutterline_listings_false_negatives")
    rows = {
        "Scores": [
            score_distribution(),
            graph("Mean score", "short", {"{{model}}": mean(scores, "model", hour)}),
            graph(
                "Drift",
                "short",
                {"{{model}}": drift},
                "The last day's mean score, less that of the week before. It starts on a version's second day.",
            ),
            graph(
                "Logos and low resolution",
                "percentunit",
                {"{{reason}}": f"{rate('shutterline_adjusted_total', 'reason', hour)} / scalar({ready})"},
                "The share of new photos that were lowered.",
            ),
        ],
        "Covers and ratings": [
            graph(
                "Category mix",
                "percentunit",
                {"{{category}}": f"{rate('shutterline_categories_total', 'category', hour)} / scalar({ready})"},
                stacked=True,
            ),
            graph(
                "Cover churn",
                "short",
                {"new covers a photo": f"{rate('shutterline_cover_changes_total', window=hour)} / {ready}"},
                "Near 1 while listings are new. It falls as they fill, and jumps when weights or the model change.",
            ),
            graph("Rating updates", "ops", {"{{change}}": rate("shutterline_rating_updates_total", "change")}),
        ],
        "Listings": [
            graph("Verdicts", "ops", {"{{verdict}}": rate("shutterline_listings_classified_total", "verdict")}),
            graph("Review backlog", "short", {"waiting": state("shutterline_review_backlog"), "decided": decided}),
            graph(
                "Mistakes that reviews found",
                "short",
                {
                    "false positives": state("shutterline_listings_false_positives"),
                    "false negatives": missed,
                    "false negatives, estimated from the sample": state("shutterline_listings_estimated_misses"),
                },
                "A false positive is a flagged business. A false negative is an event that was not flagged.",
            ),
        ],
    }
    model = (
        dashboard.QueryVariable("model")
        .label("Model")
        .datasource(SOURCE)
        .query("label_values(shutterline_score_count, model)")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
    )
    changes = (
        dashboard.AnnotationQuery()
        .name("Ranking changes")
        .datasource(SOURCE)
        .enable(True)
        .icon_color("orange")
        .expr(f"{state('shutterline_ranking_changed_seconds')} * 1000 > 0")
        .use_value_for_time(True)
        .title_format("The ranking changed. `shutterline ranking show` says how.")
    )
    about = "What the models decide, and whether that changes."
    return board("judgement", about, "7d", rows, [model]).annotation(changes)


def files():
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in (pipeline, judgement)}


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / "dashboards" / name).write_text(text, encoding="utf-8")
