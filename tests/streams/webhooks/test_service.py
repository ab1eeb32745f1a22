"""Webhooks from a running service."""

import json
import threading

import httpx

from shutterline.doctor import findings
from tests.receiver import SECRET, TOKEN, Site
from tests.support import eventually, real_photo, running_service


def test_an_outage_and_a_worker_killed_mid_call_lose_nothing_and_delay_no_covers(make_settings):
    with Site() as site, site.listening(), running_service(make_settings(session_seconds=6), site.env) as service:
        services, released = service.services, threading.Event()
        site.answer = lambda call: 503
        private = {"user": "private-user", "caption": "private caption", "lat": 43.72311, "lon": 10.4}
        service.upload("cafe", real_photo(), id="good", **private)
        eventually(lambda: site.calls)
        service.upload("cafe", real_photo()[:5000], id="good")
        service.upload("bar", real_photo("rocket"), id="later")
        service.http.put("/v1/listings/bar", json={"name": "Bar Verde"}).raise_for_status()
        decision = {"decision": "business", "by": "private-reviewer"}
        eventually(lambda: service.http.put("/v1/listings/bar/decision", json=decision).is_success)
        eventually(lambda: service.covers("bar") == ["later"] and services.webhooks.count() == 4)

        assert service.http.get("/v1/overview").json()["backlog"]["webhooks"] >= 4
        [finding] = [found for found in findings(services.config, services) if found["check"] == "webhooks"]
        assert (finding["result"], "answered 503" in finding["detail"]) == ("failed", True)
        with service.unwatched("worker") as worker:
            assert httpx.get(f"http://{worker.address}/healthz").status_code == 200
            shown = httpx.get(f"http://{worker.address}/metrics").text + json.dumps(finding) + worker.log.read_text()
            held = []
            site.answer = lambda call: held.append(call) or (released.wait(300) and 500)
            eventually(lambda: held)
            worker.stop(seconds=0)
            site.answer = lambda call: 204
            released.set()
            services.redis.unlink(services.keys.job("webhooks"))  # as its lease would, 15 seconds later
        eventually(lambda: not services.webhooks.count())

    assert "webhook failed" in shown and "restarting the consumer" not in shown
    assert TOKEN not in shown and SECRET[6:-2] not in shown
    assert held[0] in site.accepted and None not in site.calls
    chosen = {data["listing"]: [cover["id"] for cover in data["covers"]] for data in site.data("covers.changed")}
    assert chosen == {"cafe": ["good"], "bar": ["later"]}
    assert [(data["id"], data["replacement"]) for data in site.data("photo.rejected")] == [("good", True)]
    assert [data["decision"] for data in site.data("listing.decided")] == ["business"]
    assert "private" not in json.dumps(site.calls) and "43.72" not in json.dumps(site.calls)
