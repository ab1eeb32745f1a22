"""Dashboards and alerts, against a real Prometheus that scrapes the running service and a real Triton."""

import json
import re
import runpy
from contextlib import ExitStack

import httpx
import pytest
import yaml

from shutterline.stack.child import LOOPBACK, Child, free_port, wait_until
from tests.deploy.manifests import MONITORING, ROOT
from tests.deploy.tools import run, tool
from tests.receiver import Site
from tests.support import eventually, real_photo, running_service
from tests.triton_server import triton_server

ALERTS = [
    rule for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"] for rule in group["rules"]
]
SELECTOR = re.compile(r"\b(?:(?:shutterline|nv)_\w+|up\b)(?:\{[^}]*\})?")
NEED_A_GPU = {"nv_gpu_utilization", "nv_gpu_memory_used_bytes"}
LISTING, USER = "listing-in-no-label", "user-in-no-label"


def dashboard_queries():
    for file in sorted((MONITORING / "dashboards").glob("*.json")):
        for panel in json.loads(file.read_text())["panels"]:
            yield from (target["expr"] for target in panel.get("targets", []))


def for_a_short_history(query):
    """As Grafana would fill it in, and looking back seconds where it looks back days."""
    return query.replace("$__rate_interval", "10m").replace("$model", ".+").replace("offset 1d", "offset 1s")


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # the classic format is what Grafana 12 provisions
def test_the_committed_dashboards_are_the_generated_ones():
    pytest.importorskip("grafana_foundation_sdk")
    generated = runpy.run_path(str(MONITORING / "make_dashboards.py"))["files"]()
    assert generated == {file.name: file.read_text() for file in (MONITORING / "dashboards").iterdir()}


def test_promtool_accepts_the_settings_and_passes_the_alerts_tests():
    run("promtool", "check", "config", "--lint=all", "--lint-fatal", MONITORING / "prometheus.yml")
    run("promtool", "test", "rules", MONITORING / "alerts.test.yml")


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_has_a_test_and_a_runbook_entry(rule):
    name = rule["alert"]
    assert f'alertname="{name}"' in (MONITORING / "alerts.test.yml").read_text()
    assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    assert f"\n## {name}\n" in (ROOT / "docs" / "runbook.md").read_text()


class Prometheus:
    def __init__(self, folder, targets):
        """The committed settings, with fixed addresses in place of DNS."""
        settings = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        settings["global"]["scrape_interval"] = "1s"
        settings["rule_files"] = [str(MONITORING / file) for file in settings["rule_files"]]
        for job in settings["scrape_configs"]:
            job["static_configs"] = [{"targets": [targets[job.pop("dns_sd_configs")[0]["names"][0]]]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
        self.address = f"{LOOPBACK}:{free_port()}"
        self.http = httpx.Client(base_url=f"http://{self.address}", timeout=60, trust_env=False)
        command = [tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self.child = Child(
            "prometheus", [*command, f"--web.listen-address={self.address}"], folder, self._ready, cwd=folder
        )

    def _ready(self):
        try:
            return self.http.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def ask(self, query):
        answer = self.http.post("/api/v1/query", data={"query": query}).json()
        assert answer["status"] == "success", (query, answer)
        return [series for series in answer["data"]["result"] if series["value"][1] != "NaN"]

    def unmatched(self, queries):
        """Those that still match nothing after a generous wait."""
        left = set(queries)

        def none_left():
            left.difference_update([query for query in left if self.ask(query)])
            return not left

        wait_until(none_left, 60)
        return sorted(left)


@pytest.fixture(scope="module")
def watched(make_settings, tmp_path_factory):
    """A service that has done a little of everything, with a Redis of its own that can be stopped."""
    tool("prometheus")
    with ExitStack() as running:
        triton = running.enter_context(triton_server(tmp_path_factory.mktemp("triton")))
        site = running.enter_context(running.enter_context(Site()).listening())
        service = running.enter_context(
            running_service(make_settings(triton=triton.address), {"SHUTTERLINE_REDIS": ""} | site.env)
        )
        targets = {name: service.stack.children[name].address for name in ("api", "worker")}
        prometheus = Prometheus(tmp_path_factory.mktemp("prometheus"), targets | {"triton": triton.metrics})
        running.enter_context(prometheus.child.running())
        # A rate needs a counter to have been scraped before it moves.
        for turn in (1, 2):
            service.http.put(f"/v1/listings/{LISTING}", json={"name": f"Cafe {turn}"}).raise_for_status()
            service.finished(service.upload(LISTING, real_photo(salt=bytes(turn)), user=USER, lat=43.7, lon=10.4))
            seen = ["shutterline_score_count", "shutterline_end_to_end_seconds_count", "nv_inference_count"]
            assert not prometheus.unmatched(f"{name} >= {turn}" for name in seen)
        service.finished(service.upload(LISTING, real_photo()[:5000]))  # a webhook after the first scrape
        eventually(lambda: site.data("photo.rejected"))
        with service.unwatched("redis") as redis:
            redis.stop()
            assert service.http.get(f"/v1/listings/{LISTING}/covers").status_code == 503
        # Not /readyz, whose answer from before the outage is kept for a second.
        eventually(lambda: service.http.get(f"/v1/listings/{LISTING}/covers").is_success)
        yield service, prometheus


def test_every_dashboard_query_matches(watched):
    _, prometheus = watched
    queries = [for_a_short_history(query) for query in dashboard_queries() if query not in NEED_A_GPU]
    assert len(queries) > 30
    assert prometheus.unmatched(queries) == []


def test_every_series_that_an_alert_reads_exists(watched):
    _, prometheus = watched
    selectors = [SELECTOR.findall(rule["expr"]) for rule in ALERTS]
    assert all(selectors)
    assert prometheus.unmatched(selector for found in selectors for selector in found) == []
    for rule in ALERTS:
        prometheus.ask(rule["expr"])


def test_no_label_holds_a_listing_or_a_user(watched):
    _, prometheus = watched
    everything = json.dumps(prometheus.ask('{__name__=~".+"}'))
    assert "/v1/listings/{listing}/photos" in everything
    assert "in-no-label" not in everything


def test_lag_is_reported_when_every_worker_is_dead(watched):
    service, prometheus = watched
    with service.unwatched("worker") as worker:
        worker.stop(seconds=0)
        service.upload(LISTING, real_photo(salt=b"waits"))
        [stalled] = [rule["expr"] for rule in ALERTS if rule["alert"] == "ShutterlineStageStalled"]
        stalled = f'({stalled.replace("[5m]", "[3s]")}) and on (stage) shutterline_consumer_lag{{stage="analyse"}}'
        assert prometheus.unmatched([stalled, 'up{job="shutterline-worker"} == 0']) == []
