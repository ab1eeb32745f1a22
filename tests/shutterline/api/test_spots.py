import pytest

from processors.spots.geohash import bounds, cell_of, centre
from streams.events import PhotoEdited
from streams.photos.state import photo_id
from streams.spots import jobs
from tests.support import analysed, eventually, real_photo, shutterline, unique

TOWER, RIVER, HOME = (43.723011, 10.396622), (43.716033, 10.402044), (43.705055, 10.380066)
NO_SIZE = {"url": None, "crop": None, "placeholder": None}


@pytest.fixture
def pisa(api):
    services = api.services
    model = services.models.ranking().active.version

    def photo(name, user, place, quality=0.5, taken_at=None):
        return analysed(name, model=model, user=user, lat=place[0], lon=place[1], quality=quality, taken_at=taken_at)

    events = [
        photo("dusk ?#", "user-a", TOWER, 0.8, "2026-06-01T19:10:00+02:00"),
        photo("dusk again", "user-b", TOWER, 0.7, "2025-06-09T19:50:00"),
        photo("dawn", "user-c", TOWER, 0.6, "2026-01-05T07:00:00"),
        photo("banned", "user-d", TOWER, 0.9, "2026-03-05T03:00:00"),
        *(photo(f"river {name}", f"user-{name}", RIVER) for name in "bcd"),
        *(photo(f"home {number}", "user-a", HOME) for number in range(5)),
    ]
    services.photos.apply([*events, PhotoEdited(id="banned", revision=services.revision(), hidden=True)])
    services.spots.follow([photo_id(event) for event in events])
    jobs.refit(services)
    return api


def ids(answer):
    assert answer.status_code == 200, answer.text
    return [feature["id"] for feature in answer.json()["features"]]


def test_a_spot_is_a_geojson_cell_with_its_reason_best_photos_and_times(pisa):
    answer = pisa.get("/v1/spots", params={"photos": 2})
    cell = cell_of(*TOWER, 7)
    assert answer.headers["content-type"] == "application/geo+json"
    assert ids(answer) == [cell, cell_of(*RIVER, 7)]
    assert answer.json()["features"][0] == {
        "type": "Feature",
        "id": cell,
        "bbox": list(bounds(cell)),
        "geometry": {"type": "Point", "coordinates": list(reversed(centre(cell)))},
        "properties": {
            "cell": cell,
            "users": 4,
            "reason": "popular",
            "explanation": "4 people have taken photos here",
            "distance": None,
            "hours": [19, 7],
            "months": [6, 1],
            "photos": [
                {"id": "dusk ?#", "listing": "cafe", "score": 0.8, "rendition": "/v1/photos/dusk%20%3F%23/rendition"}
                | NO_SIZE,
                {"id": "dusk again", "listing": "cafe", "score": 0.7, "rendition": "/v1/photos/dusk%20again/rendition"}
                | NO_SIZE,
            ],
        },
    }


@pytest.mark.parametrize("precision", range(1, 8))
def test_not_even_an_admin_sees_users_positions_or_hidden_photos_with_a_spot(pisa, precision):
    for path in "/v1/spots", "/v1/users/someone/spots":
        answer = pisa.get(path, params={"precision": precision, "photos": 20})
        assert ids(answer)
        assert not any(secret in answer.text for secret in ("user-", "banned", *map(str, TOWER + RIVER + HOME)))


def test_spots_near_a_point_in_a_box_and_where_a_map_opens(pisa):
    near = pisa.get("/v1/spots", params={"lat": RIVER[0], "lon": RIVER[1], "radius": 300})
    assert ids(near) == [cell_of(*RIVER, 7)]
    assert near.json()["features"][0]["properties"]["distance"] < 100
    assert ids(pisa.get("/v1/spots", params={"bbox": "10.39, 43.72, 10.40, 43.73"})) == [cell_of(*TOWER, 7)]
    assert ids(pisa.get("/v1/spots", params={"lat": HOME[0], "lon": HOME[1], "radius": 500})) == []
    extent = pisa.get("/v1/spots/extent").json()["bbox"]
    assert len(ids(pisa.get("/v1/spots", params={"bbox": ",".join(map(str, extent))}))) == 2
    assert extent[1] > HOME[0]


def test_a_users_ratings_and_recommendations_need_the_personal_scope(pisa):
    assert ids(pisa.get("/v1/users/user-a/spots")) == [cell_of(*RIVER, 7)]
    ratings = pisa.get("/v1/users/user-a/ratings", params={"limit": 2}).json()
    home, virtual = (feature["properties"] for feature in ratings["features"])
    assert home == {"cell": cell_of(*HOME, 7), "photos": 5, "value": 5, "unit": 1, "stars": 5}
    assert (virtual["photos"], ratings["total"]) == (0, 18)
    for scope, status in ("read", 403), ("personal", 200):
        headers = {"Authorization": f"Bearer {pisa.services.api_keys.create(scope, [scope])[1]}"}
        assert {pisa.get(f"/v1/users/user-a/{part}", headers=headers).status_code for part in ("spots", "ratings")} == {
            status
        }


def test_an_empty_service_and_bad_queries(api):
    assert ids(api.get("/v1/spots")) == ids(api.get("/v1/users/x/spots")) == ids(api.get("/v1/users/x/ratings")) == []
    assert api.get("/v1/spots/extent").json() == {"bbox": None}
    for query, cause in [
        ("bbox=1,2,3", "four numbers"),
        ("bbox=1,2,nan,4", "east"),
        ("bbox=1,9,3,4", "south must not be greater"),
        ("lat=4", "go together"),
        ("lat=4&lon=5&bbox=1,2,3,4", "not both"),
        ("precision=8", "from 1 to 7"),
        ("limit=201", "limit"),
    ]:
        answer = api.get(f"/v1/spots?{query}")
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]


def test_uploads_become_a_spot_through_the_running_service_and_erasing_a_user_undoes_it(service):
    fjord, listing = (62.1049, 7.0942), unique("viewpoint")
    users = [unique("walker") for _ in range(4)]
    for user, latitude in zip(users, [fjord[0]] * 3 + [fjord[0] + 0.004], strict=True):
        service.upload(listing, real_photo(salt=user.encode()), user=user, lat=latitude, lon=fjord[1])

    def recommended():
        return ids(service.http.get(f"/v1/users/{users[3]}/spots", params={"lat": fjord[0], "lon": fjord[1]}))

    assert eventually(recommended) == [cell_of(*fjord, 7)]
    eventually(lambda: not jobs.refit_is_due(service.services))
    assert "Rebuilt" in shutterline("spots", "rebuild", env=service.env).stderr
    assert recommended() == [cell_of(*fjord, 7)]
    assert service.http.delete(f"/v1/users/{users[0]}").status_code == 202
    eventually(lambda: not recommended())
    assert ids(service.http.get(f"/v1/users/{users[0]}/ratings")) == []
