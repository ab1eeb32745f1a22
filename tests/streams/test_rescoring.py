"""What the backfill does for a photo that is being moved to another model."""

from models.bundle import derive_bundle, load_bundle
from models.runtime import Model
from streams.analyse.stage import BACKFILL
from streams.events import PhotoUploaded, RescoreRequested
from streams.topics import PHOTOS_ANALYSED
from tests.support import events_on, real_photo


def test_a_rescore_runs_only_the_new_model_and_an_upload_beside_it_gets_both(services, tmp_path, monkeypatch):
    def upload(photo):
        services.blobs.put(f"originals/{photo}", real_photo())
        return PhotoUploaded(id=photo, listing="cafe", blob=f"originals/{photo}", revision=services.revision())

    def judge(model, inputs, judge=Model.judge):
        ran.extend([model.bundle.version] * len(inputs))
        return judge(model, inputs)

    services.admin.ensure_topics([PHOTOS_ANALYSED])
    handler, fast, ran = BACKFILL.start(services), load_bundle("fast"), []
    handler.handle([upload("old")])
    (first,) = events_on(services, PHOTOS_ANALYSED)
    services.photos.apply([first])
    other = services.models.store(derive_bundle(fast, tmp_path / "other", fast.onnx_path.read_bytes()))
    services.models.change(lambda _: {"next": other})

    monkeypatch.setattr(Model, "judge", judge)
    handler.handle([RescoreRequested(id="old", revision=first.upload.revision), upload("new")])
    assert sorted(ran) == sorted([fast.version, other.version, other.version])
    services.photos.apply(events_on(services, PHOTOS_ANALYSED))
    old, new = services.photos.load(["old", "new"])
    assert {one.model for one in old.judgements} == {one.model for one in new.judgements} == set(ran)
    assert old.judgement(fast.version) == first.judgements[0]
