"""Checks a service's final state against the script alone, and reads that state for comparison with a clean run."""

from collections import Counter, defaultdict

import pygeohash

from streams.runtime import retention
from streams.storage.blobs import blob_owner
from tests.embeddings import indexed_photos
from tests.support import read_topic

FIELDS = ("status", "replacement", "listing", "user", "caption", "pinned", "hidden", "votes")


def snapshot(caller, services, stories):
    def get(path, **query):
        answer = caller.call("GET", path, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    photos = {}
    for start in range(0, len(stories), 200):
        for photo in get("/v1/photos", id=[story.id for story in stories[start : start + 200]])["photos"]:
            photos[photo["id"]] = {name: photo[name] for name in ("category", *FIELDS)}
    listings, users = (
        sorted({"rival", *(story.listing for story in stories)}),
        sorted({story.user for story in stories}),
    )
    ratings = {user: get(f"/v1/users/{user}/ratings", limit=10_000)["features"] for user in users}
    announced = {
        listing: [cover["id"] for cover in event["covers"]] for listing, event in read_topic(services, "covers.changed")
    }
    overview = get("/v1/overview")
    return {
        "photos": photos,
        "totals": overview["photos"],
        "dead letters": overview["dead_letters"],
        "expired": retention.expired(services),
        "covers": {name: [cover["id"] for cover in get(f"/v1/listings/{name}/covers")["covers"]] for name in listings},
        "announced covers": {name: announced.get(name, []) for name in listings},
        "ratings": {user: {cell["id"]: cell["properties"] for cell in cells} for user, cells in ratings.items()},
        "indexed": indexed_photos(services),
        "renditions": Counter(
            blob_owner(key)[0] for key in services.blobs.list("renditions") if not key.endswith(".part")
        ),
    }


def verify(state, stories):
    """What must hold of any run, worked out from the stories with none of the service's logic."""
    expected = {story.id: story.outcome for story in stories if story.outcome}
    for story in stories:
        found = state["photos"].get(story.id)
        assert (found and {name: found[name] for name in FIELDS}) == story.outcome, (story, found)
    assert Counter(state["totals"]) == Counter(photo["status"] for photo in expected.values())
    assert (state["dead letters"], state["expired"]) == (0, {})

    ready = [story for story in stories if story.id in expected and story.outcome["status"] == "ready"]
    shown = {story.id: story.listing for story in ready if not story.outcome["hidden"]}
    assert {listing for listing, covers in state["covers"].items() if covers} == set(shown.values())
    assert all(shown.get(photo) == listing for listing, covers in state["covers"].items() for photo in covers)
    assert state["announced covers"] == state["covers"]
    assert state["indexed"] == shown.keys()
    assert all(state["renditions"][story.id] for story in ready)

    frequencies = defaultdict(Counter)
    for story in ready:
        frequencies[story.user][pygeohash.encode(*story.position, precision=7)] += 1
    for user, cells in state["ratings"].items():
        assert {cell: rating["photos"] for cell, rating in cells.items() if rating["photos"]} == frequencies[user]
