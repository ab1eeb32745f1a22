"""The real `accurate` bundle behind a real service. The first run downloads SigLIP."""

import pytest

from models.bundle import load_bundle
from models.runtime import Model
from processors.images.decode import decode
from tests.support import eventually, real_photo, running_service
from tests.triton_server import triton_server

pytest.importorskip("transformers")


def test_accurate_on_triton_chooses_covers_and_finds_photos_by_words(make_settings, tmp_path):
    bundle = load_bundle("accurate")
    wordings = {"coffee": "an espresso on a saucer", "chelsea": "a tabby kitten", "astronaut": "a smiling spacewoman"}
    with (
        triton_server(tmp_path, bundle) as triton,
        running_service(make_settings(model="accurate", triton=triton.address, covers={})) as service,
    ):
        service.http.put("/v1/listings/cafe", json={"name": "Rosso", "business_type": "Café"})
        ids = {name: service.upload("cafe", real_photo(name)) for name in wordings}
        served = [service.finished(photo) for photo in ids.values()]
        assert [photo["subject"] for photo in served] == ["drink", "animal", "person"]
        assert eventually(lambda: service.covers("cafe")) == [ids["coffee"]]

        def found(words):
            matches = service.http.get("/v1/search", params={"q": words}).raise_for_status().json()["matches"]
            return [match["photo"]["id"] for match in matches]

        service.drain()
        assert {name: found(words)[0] for name, words in wordings.items()} == ids
        through_triton = service.services.photos.get(ids["coffee"]).judgement(bundle.version)

    [local] = Model(bundle).judge([bundle.prepare(decode(real_photo("coffee")).image)])
    assert through_triton.quality == pytest.approx(local.quality, abs=0.02)
    assert through_triton.focus == pytest.approx(local.focus, abs=0.02)
    assert through_triton.vector @ local.vector > 0.99
