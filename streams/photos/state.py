"""A photo's record, and how an event changes it.

`merge` gives the same record for the same set of events, whatever their order and however often each comes.
"""

from typing import Literal

from processors.covers import Candidate
from processors.images.facts import Facts
from processors.judgement import Judgement
from processors.record import Record
from processors.scoring import Score, score_photo
from processors.settings import ScoringSettings
from streams.events import PhotoAnalysed, PhotoDeleted, PhotoEdited, PhotoUploaded
from streams.storage.blobs import blob_key

PhotoEvent = PhotoUploaded | PhotoAnalysed | PhotoEdited | PhotoDeleted
Status = Literal["pending", "ready", "rejected", "failed"]

# Of two analyses of one upload, the better informed stands: a replay that finds the original gone changes nothing.
_CERTAINTY = {"failed": 0, "rejected": 1, "ready": 2}


class Photo(Record):
    id: str
    deleted: int = 0
    """The revision of the latest deletion. Nothing up to it counts."""
    analysis: PhotoAnalysed | None = None
    pending: PhotoUploaded | None = None
    """An upload newer than the analysis, which stays in use until this one has its own."""
    edits: dict[str, tuple[int, int]] = {}  # noqa: RUF012
    """The revision and the value of `pinned`, `hidden` and `votes`."""
    listings: tuple[str, ...] = ()
    """Every listing that it was analysed for, so that a replay still refreshes one that it has left."""

    @property
    def exists(self) -> bool:
        return bool(self.analysis or self.pending)

    @property
    def uploads(self) -> list[PhotoUploaded]:
        return [upload for upload in (self.analysis and self.analysis.upload, self.pending) if upload]

    @property
    def upload(self) -> PhotoUploaded:
        """The upload that the photo's fields describe. The photo must exist."""
        return self.uploads[0]

    @property
    def status(self) -> Status:
        return "pending" if self.pending or not self.analysis else self.analysis.status

    @property
    def facts(self) -> Facts | None:
        return self.analysis.facts if self.analysis else None

    @property
    def ready(self) -> bool:
        """It has facts, judgements and a rendition."""
        return self.analysis is not None and self.analysis.status == "ready"

    @property
    def pinned(self) -> bool:
        return bool(self._edit("pinned"))

    @property
    def hidden(self) -> bool:
        return bool(self._edit("hidden"))

    @property
    def votes(self) -> int:
        return self._edit("votes")

    def _edit(self, name: str) -> int:
        return self.edits.get(name, (0, 0))[1]

    @property
    def revision(self) -> int:
        """The highest revision that it has seen."""
        return max(self.deleted, 0, *(u.revision for u in self.uploads), *(edit[0] for edit in self.edits.values()))

    @property
    def position(self) -> tuple[float, float] | None:
        """Where a ready photo was taken: as its uploader said, or else as its file does."""
        if not (facts := self.facts):
            return None
        for latitude, longitude in (self.upload.lat, self.upload.lon), (facts.latitude, facts.longitude):
            if latitude is not None and longitude is not None and (latitude or longitude):
                return latitude, longitude
        return None

    @property
    def rendition(self) -> str:
        return blob_key("renditions", self.id, self.upload.revision)

    @property
    def judgements(self) -> tuple[Judgement, ...]:
        return self.analysis.judgements if self.analysis else ()

    def judgement(self, model: str) -> Judgement | None:
        return next((judgement for judgement in self.judgements if judgement.model == model), None)

    def score(self, model: str, settings: ScoringSettings) -> Score | None:
        candidate = self.candidate(model, settings)
        return candidate.score if candidate else None

    def candidate(self, model: str, settings: ScoringSettings) -> Candidate | None:
        judgement, facts = self.judgement(model), self.facts
        if not (judgement and facts):
            return None
        score = score_photo(judgement, facts.width, facts.height, settings, self.votes)
        photographer = self.upload.user or facts.photographer
        return Candidate(self.id, judgement, score, facts.fingerprint, photographer, self.pinned)


def photo_id(event: PhotoEvent) -> str:
    return event.upload.id if isinstance(event, PhotoAnalysed) else event.id


def upload_in(event: PhotoEvent) -> PhotoUploaded | None:
    if isinstance(event, PhotoAnalysed):
        return event.upload
    return event if isinstance(event, PhotoUploaded) else None


def _newness(upload: PhotoUploaded) -> tuple[int, str, str]:
    return upload.revision, upload.blob, upload.listing


def _better(known: PhotoAnalysed | None, new: PhotoAnalysed) -> PhotoAnalysed:
    if known is None:
        return new
    known_rank, new_rank = ((_newness(a.upload), _CERTAINTY[a.status]) for a in (known, new))
    if known_rank != new_rank:
        return new if new_rank > known_rank else known
    by_model = {judgement.model: judgement for judgement in (*new.judgements, *known.judgements)}
    return known.model_copy(update={"judgements": tuple(by_model[model] for model in sorted(by_model))})


def merge(photo: Photo, event: PhotoEvent) -> Photo:
    deleted, analysis, pending, listings = photo.deleted, photo.analysis, photo.pending, photo.listings
    changes: dict[str, tuple[int, int]] = {}
    match event:
        case PhotoDeleted():
            deleted = max(deleted, event.revision)
        case PhotoEdited():
            given = {"pinned": event.pinned, "hidden": event.hidden, "votes": event.votes}
            changes = {name: (event.revision, int(value)) for name, value in given.items() if value is not None}
        case PhotoUploaded():
            pending = max(pending or event, event, key=_newness)
        case PhotoAnalysed():
            ordered = tuple(sorted(event.judgements, key=lambda judgement: judgement.model))
            analysis = _better(analysis, event.model_copy(update={"judgements": ordered}))
            listings = tuple(sorted({*listings, event.upload.listing}))
    if (upload := upload_in(event)) and upload.hidden:
        changes = {"hidden": (upload.revision, 1)}

    edits = photo.edits | {name: max(edit, photo.edits.get(name, edit)) for name, edit in changes.items()}
    if analysis and analysis.upload.revision <= deleted:
        analysis = None
    if pending and pending.revision <= max(deleted, analysis.upload.revision if analysis else 0):
        pending = None
    edits = {name: edits[name] for name in sorted(edits) if edits[name][0] > deleted}
    return Photo.model_construct(
        id=photo.id, deleted=deleted, analysis=analysis, pending=pending, edits=edits, listings=listings
    )


def blobs_of(upload: PhotoUploaded) -> set[str]:
    """The blobs that Shutterline made for an upload. An outside producer's original is not among them."""
    original = blob_key("originals", upload.id, upload.revision)
    return {blob_key("renditions", upload.id, upload.revision)} | ({original} & {upload.blob})


def blobs_needed(photo: Photo, keep_originals: bool) -> set[str]:
    needed = blobs_of(photo.pending) if photo.pending else set()
    if analysis := photo.analysis:
        needed |= blobs_of(analysis.upload)
        # A failed photo keeps its original for a replay.
        if analysis.status != "failed" and not keep_originals:
            needed.discard(analysis.upload.blob)
    return needed
