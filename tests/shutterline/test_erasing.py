"""Erasing users and listings, through the whole service."""

import json
import time

import pytest
from confluent_kafka import Producer

from streams.covers import stage
from streams.runtime.kafka import client_settings, prefixed
from streams.topics import LISTINGS_CREATED, PHOTOS_EDITED, PHOTOS_UPLOADED
from tests.support import analysed, events_on, eventually, real_photo, unique

PHOTO = real_photo()


@pytest.mark.parametrize("owner", ["users", "listings"])
def test_the_next_photo_with_an_erased_id_has_no_pin_and_no_votes(service, owner):
    names, photo = {"users": unique("ann"), "listings": unique("cafe")}, unique("photo")
    service.finished(service.upload(names["listings"], PHOTO, id=photo, user=names["users"]))
    service.http.patch(f"/v1/photos/{photo}", json={"pinned": True, "votes": 500, "hidden": True})
    service.http.delete(f"/v1/{owner}/{names[owner]}")
    eventually(lambda: service.http.get(f"/v1/photos/{photo}").status_code == 404)
    view = service.finished(service.upload(names["listings"], PHOTO, id=photo))
    assert (view["pinned"], view["votes"], view["hidden"], view["user"]) == (False, 0, False, None)


def test_an_erased_users_name_and_words_leave_every_listing(service):
    user, (made, reported, decided) = unique("ann"), (unique(name) for name in ("made", "reported", "decided"))
    for listing in made, reported, decided:
        creator = user if listing == made else None
        service.http.put(f"/v1/listings/{listing}", json={"name": "Blue Door", "creator": creator}).raise_for_status()
    service.drain()
    service.http.post(f"/v1/listings/{reported}/report", json={"by": user, "reason": "My party"}).raise_for_status()
    service.http.put(f"/v1/listings/{decided}/decision", json={"by": user, "decision": "event"}).raise_for_status()

    def served():
        return "".join(service.http.get(f"/v1/listings/{listing}").text for listing in (made, reported, decided))

    assert served().count(user) == 3
    service.http.delete(f"/v1/users/{user}")
    service.drain()
    assert user not in served() and "My party" not in served()
    assert '"event"' in service.http.get(f"/v1/listings/{decided}").text


@pytest.mark.parametrize("path", ["/v1/users/ann", "/v1/listings/cafe"])
@pytest.mark.parametrize("stored", [True, False], ids=["stored", "still on Kafka"])
def test_an_upload_from_a_clock_that_runs_ahead_is_erased_too(api, path, stored):
    services, ahead = api.services, int((time.time() + 3600) * 1000)
    services.admin.ensure_topics(stage.STAGE.outputs)
    handle = stage.STAGE.start(services).handle
    event = analysed("p", model=services.models.ranking().active.version, user="ann", revision=ahead * 1000)
    if stored:
        handle([event])
    else:
        producer = Producer(client_settings(services.config))
        value = json.dumps({"id": "p", "listing": "cafe", "user": "ann", "blob": "theirs/p.jpg"})
        producer.produce(prefixed(services.config, "photos.uploaded"), value, timestamp=ahead)
        assert producer.flush(30) == 0
    api.delete(path).raise_for_status()
    handle([*events_on(services, LISTINGS_CREATED), *events_on(services, PHOTOS_EDITED)])
    handle([event, *events_on(services, PHOTOS_EDITED)])
    assert api.get("/v1/photos/p").status_code == 404

    api.post("/v1/listings/cafe/photos", content=PHOTO, params={"id": "p", "user": "ann"})
    assert api.get("/v1/photos/p").status_code == 200


@pytest.mark.parametrize("state", ["kept", "replayed after a restore", "from another producer"])
def test_an_upload_that_left_out_its_user_is_erased_with_the_one_that_named_them(api, state):
    services = api.services
    services.admin.ensure_topics(stage.STAGE.outputs)
    for fields in {"user": "ann"}, {"caption": "Again"}:
        api.post("/v1/listings/cafe/photos", content=PHOTO, params={"id": "p"} | fields).raise_for_status()
    uploads = events_on(services, PHOTOS_UPLOADED)
    api.delete("/v1/users/ann").raise_for_status()
    if state != "kept":
        services.redis.unlink(services.keys.photo("p"))
    if state == "from another producer":
        uploads[1] = uploads[1].model_copy(update={"user": None})
    model = services.models.ranking().active.version
    results = [analysed("p", model=model).model_copy(update={"upload": upload}) for upload in uploads]
    handle = stage.STAGE.start(services).handle
    for batch in [results] if state == "from another producer" else [[result] for result in results]:
        handle(batch)
    for _ in range(2):
        handle(events_on(services, PHOTOS_EDITED))
    assert api.get("/v1/photos/p").status_code == 404
