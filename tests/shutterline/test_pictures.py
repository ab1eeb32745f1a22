"""Pictures for browsers, on real Redis and Kafka."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from blurhash_rs import blurhash_decode
from PIL import Image, ImageOps

from processors.images.decode import encode_rendition
from processors.images.facts import read_photo
from shutterline.service import pictures
from streams.covers import stage
from streams.photos import jobs
from tests.pictures import DISPLAY_P3, camera_exif, difference, photo, saved
from tests.support import analysed, eventually, real_photo, unique

LARGE = photo(size=(2400, 1600))
BANNER = {"width": 1200, "height": 400}


def store(api, name, data=None, **signals):
    """As if the file had been uploaded and analysed."""
    services = api.services
    event = analysed(name, model=services.models.ranking().active.version, revision=services.revision(), **signals)
    if data:
        facts, image = read_photo(data)
        event = event.model_copy(update={"facts": facts})
        services.blobs.put(event.upload.blob, data)
        services.blobs.put(event.upload.blob.replace("originals", "renditions"), encode_rendition(image))
    stage.STAGE.start(services).handle([event])
    return event


def view(api, name, **size):
    return api.get(f"/v1/photos/{name}", params=size or BANNER).json()


def load(api, url, **headers):
    """As a browser does, with no key."""
    return api.get(url, headers={"Authorization": ""} | headers)


def opened(answer):
    assert answer.status_code == 200, answer.text
    return Image.open(io.BytesIO(answer.content))


def resized(api):
    return list(api.services.blobs.list("resized"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "TIFF"])
def test_a_picture_is_the_upright_crop_of_the_original_at_the_exact_size_with_no_metadata(api, format):
    sideways = LARGE.transpose(Image.Transpose.ROTATE_90)
    options = {"exif": camera_exif(main={0x112: 6}), "icc_profile": DISPLAY_P3} if format == "JPEG" else {}
    store(api, "p ?#%", saved(sideways if options else LARGE, format, **options))
    found = api.get("/v1/listings/cafe/covers", params=BANNER).json()["covers"][0]
    x, y, width, height = found["crop"]
    expected = LARGE.crop((x, y, x + width, y + height)).resize((1200, 400), Image.Resampling.LANCZOS)
    for accept, kind in ("image/avif,image/webp,*/*;q=0.8", "WEBP"), ("*/*", "JPEG"), ("image/webp;q=0", "JPEG"):
        picture = opened(load(api, found["url"], Accept=accept))
        assert (picture.format, picture.size) == (kind, (1200, 400))
        assert difference(picture.convert("L"), expected.convert("L")) < (7 if options else 2.5)
        assert not {"exif", "xmp", "icc_profile", "comment"} & picture.info.keys()
    blur = blurhash_decode(found["placeholder"], 4, 3)
    assert difference(blur, expected.resize((4, 3), Image.Resampling.BOX)) < 30


def test_a_picture_has_detail_that_the_rendition_lacks(api):
    stripes = np.tile(np.repeat(np.array([0, 255], np.uint8), 4), (1600, 300))
    store(api, "p", saved(Image.fromarray(stripes)))
    assert np.asarray(opened(load(api, view(api, "p")["url"])).convert("L")).std() > 90
    assert opened(load(api, view(api, "p", height=200)["url"])).size == (300, 200)


def test_a_url_is_stable_cacheable_and_made_once(api, monkeypatch):
    store(api, "p", saved(LARGE))
    url, made, make = view(api, "p")["url"], [], pictures.make_picture
    monkeypatch.setattr(pictures, "make_picture", lambda *arguments: made.append(1) or make(*arguments))
    first = load(api, url)
    assert (first.headers["cache-control"], first.headers["vary"]) == ("public, max-age=3600", "Accept")
    api.patch("/v1/photos/p", json={"votes": 3, "caption": "New"})
    assert view(api, "p")["url"] == url
    with ThreadPoolExecutor(4) as pool:
        assert {answer.content for answer in pool.map(lambda _: load(api, url), range(4))} == {first.content}
    assert load(api, url, **{"If-None-Match": first.headers["etag"]}).status_code == 304
    assert load(api, url, **{"If-None-Match": first.headers["etag"], "Accept": "image/webp"}).status_code == 200
    assert len(made) == 2

    api.patch("/v1/photos/p", json={"focus": [0.5, 1]})
    assert (view(api, "p")["crop"], load(api, url).content) == ([0, 800, 2400, 800], first.content)


def test_a_url_cannot_be_altered_and_sizes_have_a_limit(api):
    for name in "p", "q":
        store(api, name, saved(LARGE))
    url = view(api, "p")["url"]
    for altered in url.replace("1200x400", "4000x400"), url.replace("/p/", "/q/"), url[:-2] + "é", url[:-2]:
        assert load(api, altered).status_code == 404
    for size in {"width": 4097}, {"height": 0}, {"width": "wide"}:
        assert api.get("/v1/listings/cafe/covers", params=size).status_code == 422
    assert api.get("/v1/photos/p").json()["url"] is None


def test_a_url_stops_when_its_photo_is_hidden_replaced_or_deleted_and_its_files_go(api):
    store(api, "p", saved(LARGE))
    url = view(api, "p")["url"]
    current = {"If-None-Match": load(api, url).headers["etag"]}
    assert load(api, url).content == load(api, url).content  # from the store, and then from memory
    api.patch("/v1/photos/p", json={"hidden": True})
    assert (load(api, url, **current).status_code, view(api, "p")["url"]) == (404, None)
    assert load(api, url).status_code == 404
    api.patch("/v1/photos/p", json={"hidden": False})
    assert load(api, url).status_code == 200

    store(api, "p", real_photo("rocket"))
    new = view(api, "p")["url"]
    assert (load(api, url).status_code, load(api, new).status_code, len(resized(api))) == (404, 200, 2)
    (late,) = pictures.signed_pictures(api.services, [pictures.Address(*new.split("/")[-3:])])
    api.delete("/v1/photos/p")
    assert load(api, new).status_code == 404
    jobs.delete_garbage(api.services)
    pictures.keep_picture(api.services, late, "webp", b"finished after the deletion")
    assert resized(api) == []


@pytest.mark.parametrize("now", [None, saved(ImageOps.flip(LARGE)), b"no picture"], ids=["gone", "another", "damaged"])
def test_an_outside_file_that_has_changed_is_never_served(api, now):
    event = store(api, "p", saved(LARGE))
    theirs = event.upload.model_copy(update={"blob": "theirs/p.jpg"})
    api.services.photos.apply([event.model_copy(update={"upload": theirs})])
    if now:
        api.services.blobs.put(theirs.blob, now)
    assert difference(opened(load(api, view(api, "p", width=300)["url"])), LARGE.resize((300, 200))) < 6


def test_a_cover_that_would_lose_its_subject_or_be_enlarged_gives_way(api):
    for name, quality, size in ("upright", 0.9, (3000, 4000)), ("small", 0.8, (900, 600)), ("wide", 0.6, (4000, 3000)):
        store(api, name, quality=quality, size=size)
    store(api, "dreadful", quality=0.1, size=(4000, 3000))

    def covers(**query):
        return [cover["id"] for cover in api.get("/v1/listings/cafe/covers", params=query).json()["covers"]]

    assert covers() == covers(width=300, height=300) == ["upright", "small", "wide", "dreadful"]
    assert (covers(**BANNER, limit=1), covers(**BANNER)) == (["wide"], ["wide", "upright", "small", "dreadful"])
    assert covers(width=4096, height=4096, limit=2) == ["upright", "small"]
    api.patch("/v1/photos/small", json={"pinned": True})
    assert covers(**BANNER, limit=2) == ["small", "wide"]


def test_the_leads_of_twenty_listings_take_under_ten_kilobytes_and_can_be_revalidated(api):
    for n in range(40):
        store(api, unique("photo"), listing=f"listing-{n % 20}", caption="A flat white by the window", user=unique("u"))
    query = {"listing": [f"listing-{n}" for n in range(20)], "limit": 1, "width": 300, "height": 200}
    answer = api.get("/v1/covers", params=query)
    assert [len(listing["covers"]) for listing in answer.json()["listings"]] == [1] * 20
    assert answer.num_bytes_downloaded < 10_000

    current = {"If-None-Match": answer.headers["etag"]}
    assert api.get("/v1/covers", params=query, headers=current).status_code == 304
    api.patch(f"/v1/photos/{answer.json()['listings'][0]['covers'][0]['id']}", json={"hidden": True})
    assert api.get("/v1/covers", params=query, headers=current).status_code == 200


def test_pages_search_groups_and_spots_give_pictures_and_search_can_be_paged(service):
    listing, word = unique("cafe"), unique("word").replace("-", "")
    for n, name in enumerate(["coffee", "rocket", "chelsea", "astronaut", "camera"]):
        photo = service.upload(
            listing, real_photo(name), caption=word, user=unique("user"), lat=-33.3, lon=44.4 + n / 1e6
        )
    service.drain()

    def get(path, **query):
        return service.http.get(path, params={"width": 80, "height": 60} | query).json()

    spots = eventually(lambda: get("/v1/spots", lat=-33.3, lon=44.4)["features"])
    for one in (
        get(f"/v1/listings/{listing}/photos")["photos"][0],
        get("/v1/search", q=word)["matches"][0]["photo"],
        get("/v1/groups", q=word)["groups"][0]["members"][0],
        get(f"/v1/photos/{photo}/group")["canonical"],
        spots[0]["properties"]["photos"][0],
    ):
        assert opened(load(service.http, one["url"])).size == (80, 60)

    for path, key, part in ("/v1/search", "matches", "photo"), ("/v1/groups", "groups", "canonical"):
        for asked in {"q": word}, {"photo": photo, "listing": listing}:
            whole, paged, offset = [one[part]["id"] for one in get(path, **asked)[key]], [], 0
            while offset is not None:
                page = get(path, **asked, limit=2, offset=offset)
                paged, offset = paged + [one[part]["id"] for one in page[key]], page["next_offset"]
            assert paged == whole and len(whole) > 2
