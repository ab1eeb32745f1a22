"""Every call honours a field or refuses it by name."""

import pytest

from tests.support import ADMIN_KEY, api_client, read_topic, real_photo

PHOTO = real_photo(size=(300, 200))
UPLOAD = "/v1/listings/cafe/photos"


@pytest.fixture(scope="module")
def api(make_settings):
    with api_client(make_settings()) as client:
        yield client
        assert not any(read_topic(client.services, topic) for topic in ("photos.uploaded", "listings.created"))


def refusal(answer):
    assert answer.status_code == 422, (answer.request, answer.text)
    return answer.json()["detail"]


def test_no_route_ignores_an_unknown_field_a_repeated_one_or_a_body(api):
    paths = {path: routes for path, routes in api.get("/openapi.json").json()["paths"].items() if "/v1/" in path}
    assert len(paths) > 20
    for path, routes in paths.items():
        url = path.replace("{", "").replace("}", "")
        for method, route in routes.items():
            assert "zebra: this call has no such" in refusal(api.request(method, url, params={"zebra": ""}))
            for field in route.get("parameters", ()):
                if field["in"] == "query" and "array" not in str(field["schema"]):
                    repeated = api.request(method, url, params={field["name"]: ["1", "1"]})
                    assert f"{field['name']}: it takes one value" in refusal(repeated)
            kinds = route.get("requestBody", {}).get("content", {})
            if "multipart/form-data" in kinds:
                assert "zebra" in refusal(api.request(method, url, files={"file": PHOTO}, data={"zebra": "1"}))
            else:
                assert ("zebra" if kinds else "body") in refusal(api.request(method, url, json={"zebra": 1}))


def test_a_misspelt_field_is_answered_with_the_right_name(api):
    assert "Did you mean user?" in refusal(api.post(UPLOAD, content=PHOTO, params={"user_id": "ann"}))
    assert "Did you mean limit?" in refusal(api.get("/v1/listings?Limit=5"))
    for padding in "", "x" * 20_000:
        batch = {"listings": {"cafe": {"name": "Cafe", "description": padding, "adress": "1 High Street"}}}
        detail = refusal(api.post("/v1/listings", json=batch))
        assert detail.startswith("listings.cafe.adress:") and "Did you mean address?" in detail


def test_a_form_with_two_values_for_one_field_is_refused(api):
    file = ("file", ("a.jpg", PHOTO))
    for name, request in [
        ("user", {"files": [file], "data": {"user": "ann"}, "params": {"user": "bob"}}),
        ("user", {"files": [file], "data": {"user": ["ann", "bob"]}}),
        ("file", {"files": [file, file]}),
        ("second", {"files": [file, ("second", file[1])]}),
        ("tags", {"files": [file, ("tags", file[1])]}),
    ]:
        assert refusal(api.post(UPLOAD, **request)).startswith(f"{name}:")


def test_json_with_two_values_for_one_field_is_refused(api):
    headers = {"Content-Type": "application/json"}
    twice = b'{"listings": {"cafe": {"name": "A"}, "cafe": {"name": "B"}}}'
    assert refusal(api.post("/v1/listings", content=twice, headers=headers)).startswith("cafe:")
    assert refusal(api.put("/v1/listings/cafe", json={"name": "A", "lat": 1, "latitude": 2})).startswith("lat:")
    assert "JSON" in refusal(api.put("/v1/listings/cafe", content=b"{", headers=headers))


def test_a_field_that_would_do_nothing_is_refused(api):
    assert "radius needs lat" in refusal(api.get("/v1/spots?radius=100"))
    assert "radius needs lat" in refusal(api.get("/v1/users/ann/spots?radius=100&bbox=0,0,1,1"))
    assert refusal(api.get("/v1/search?photo=p&own_category=lamps")).startswith("own_category:")
    assert refusal(api.post("/v1/search?q=cake", content=PHOTO)).startswith("q:")


def test_the_console_refuses_them_too(api):
    api.post("/sign-in", data={"key": ADMIN_KEY, "username": "shutterline"})
    for name, method, path, form in [
        ("zebra", "GET", "/listings?zebra=1", None),
        ("listing", "GET", "/search?listing=a&listing=b", None),
        ("hidden", "PATCH", "/photos/p", {"hidden": ["true", "false"]}),
        ("by", "PUT", "/review/cafe", {"decision": "event", "by": "ann"}),
        ("user_id", "POST", "/listings/cafe/photos?user_id=ann", None),
    ]:
        answer = api.request(method, path, data=form, headers={"HX-Request": "true"})
        assert (answer.status_code, answer.text.split(":")[0]) == (422, name)
    assert api.get("/search?q=&category=&listing=").status_code == 200


def test_what_loses_nothing_is_let_through(api):
    assert api.get("/healthz?probe=1").status_code == 200
    assert api.request("DELETE", "/v1/dead-letters/none", json={}).status_code == 404
