"""A photo's record, and how an event changes it.

`merge` gives the same record for the same set of events, whatever their order and however often each comes.
"""

from datetime import UTC, datetime
from typing import Any, Literal

from processors.covers.candidates import Candidate
from processors.images.crops import Composition
from processors.images.facts import Facts
from processors.judgement import Judgement
from processors.record import Record
from processors.scoring import Score, score_photo
from processors.settings import ScoringSettings
from streams.events import Described, PhotoAnalysed, PhotoDeleted, PhotoEdited, PhotoUploaded, time_of
from streams.photos.corrections import CORRECTABLE, Correction, Seen, corrected, corrections_in
from streams.storage.blobs import blob_key
from streams.storage.keys import digest

PhotoEvent = PhotoUploaded | PhotoAnalysed | PhotoEdited | PhotoDeleted
Attempt = PhotoUploaded | PhotoAnalysed
Given = tuple[int, str | float | tuple[str, ...] | None]
"""The revision of the upload that gave a field, and its value."""
Status = Literal["pending", "ready", "rejected", "failed"]

MAX_ATTEMPTS = 8
"""How many waiting and refused uploads a record keeps."""
_CERTAINTY = {"failed": 0, "rejected": 1, "ready": 2}


class Photo(Record):
    id: str
    deleted: int = 0
    """The revision of the latest deletion. Nothing up to it counts."""
    analysis: PhotoAnalysed | None = None
    """The one in use: the newest that is ready, or else the newest. A good picture gives way only to a good one."""
    pending: PhotoUploaded | None = None
    """The newest upload that waits for its analysis."""
    others: tuple[PhotoAnalysed | PhotoUploaded, ...] = ()
    """The remaining uploads since the last good picture, waiting or refused."""
    inherited: dict[str, Given] = {}  # noqa: RUF012
    """The fields of replaced uploads that later ones left out."""
    edits: dict[str, tuple[int, int]] = {}  # noqa: RUF012
    """The revision and the value of `pinned`, `hidden` and `votes`."""
    corrections: dict[str, Correction] = {}  # noqa: RUF012
    imported: tuple[int, str] | None = None
    """The revision and the digests of the archive's row that was last applied."""
    listings: tuple[str, ...] = ()
    """Every listing that it was analysed for, so that a replay still refreshes one that it has left."""

    @property
    def exists(self) -> bool:
        return bool(self.analysis or self.pending)

    @property
    def attempts(self) -> list[Attempt]:
        """Each upload that still counts, or its analysis, oldest first."""
        return sorted(filter(None, (self.analysis, self.pending, *self.others)), key=_revision)

    @property
    def uploads(self) -> list[PhotoUploaded]:
        """Those uploads, each with the fields that it inherits, and a caption and tags that were changed since."""
        uploads, fields = [], self.inherited
        for upload in map(upload_of, self.attempts):
            fields = fields | _given(upload)
            values: dict[str, Any] = {name: value for name, (_, value) in fields.items()}
            for name, empty in ("caption", None), ("tags", ()):
                if (change := self.corrections.get(name)) and change.revision > fields.get(name, (0,))[0]:
                    values[name] = change.value or empty
            uploads.append(upload.model_copy(update=values))
        return uploads

    @property
    def upload(self) -> PhotoUploaded:
        """The upload that the photo's fields describe. The photo must exist."""
        attempt = self.analysis or self.pending
        assert attempt
        if not (self.inherited or self.others or self.corrections or self.pending):
            return upload_of(attempt)
        return next(upload for upload in self.uploads if upload.revision == _revision(attempt))

    @property
    def status(self) -> Status:
        return "pending" if self.pending or not self.analysis else self.analysis.status

    @property
    def refusal(self) -> PhotoAnalysed | None:
        """The analysis of the latest upload, if that was rejected or failed. An earlier picture may still be in use."""
        latest = self.attempts[-1] if self.exists else None
        return latest if isinstance(latest, PhotoAnalysed) and latest.status != "ready" else None

    @property
    def waiting(self) -> list[PhotoUploaded]:
        return [attempt for attempt in self.attempts if isinstance(attempt, PhotoUploaded)]

    def needs_analysis(self, upload: PhotoUploaded) -> bool:
        """False for a repeat, and for an upload that has since been deleted, or replaced by a good picture."""
        return any(
            _revision(attempt) == upload.revision and (isinstance(attempt, PhotoUploaded) or attempt.status == "failed")
            for attempt in merge(self, upload).attempts
        )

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
        changes = [edit[0] for edit in self.edits.values()] + [one.revision for one in self.corrections.values()]
        return max(self.deleted, self.imported[0] if self.imported else 0, *map(_revision, self.attempts), *changes)

    @property
    def taken_at(self) -> str | None:
        return self.upload.taken_at or (self.facts.taken_at if self.facts else None)

    @property
    def picture(self) -> str | None:
        """Stays the same when the same picture is uploaded again."""
        return digest(self.facts.fingerprint)[:12] if self.facts else None

    def correction(self, name: Seen) -> Any:
        """What a person said of the picture in use, if anything."""
        if not (found := self.corrections.get(name)) or not self.ready:
            return None
        holds = found.picture == self.picture if found.picture else found.revision > self.upload.revision
        return found.value if holds else None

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
        """With people's corrections. `judgements` has the models' own."""
        found = next((judgement for judgement in self.judgements if judgement.model == model), None)
        if found and self.corrections:
            return corrected(found, self.correction("category"), self.correction("subject"))
        return found

    def score(self, model: str, settings: ScoringSettings) -> Score | None:
        candidate = self.candidate(model, settings)
        return candidate.score if candidate else None

    def candidate(self, model: str, settings: ScoringSettings) -> Candidate | None:
        judgement, facts = self.judgement(model), self.facts
        if not (judgement and facts):
            return None
        score = score_photo(judgement, facts.width, facts.height, settings, self.votes)
        photographer = self.upload.user or facts.photographer
        return Candidate(
            self.id, judgement, score, facts.fingerprint, photographer, self.pinned, self.composition(model)
        )

    def composition(self, model: str) -> Composition:
        """The photo must be ready."""
        assert self.facts
        attention = next((judgement.attention for judgement in self.judgements if judgement.model == model), None)
        return Composition(self.facts.width, self.facts.height, attention, self.correction("focus"))


def photo_id(event: PhotoEvent) -> str:
    return event.upload.id if isinstance(event, PhotoAnalysed) else event.id


def upload_of(attempt: Attempt) -> PhotoUploaded:
    return attempt.upload if isinstance(attempt, PhotoAnalysed) else attempt


def uploaded_at(upload: PhotoUploaded) -> datetime:
    moment = datetime.fromisoformat(upload.uploaded_at) if upload.uploaded_at else time_of(upload.revision)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _revision(attempt: Attempt) -> int:
    return upload_of(attempt).revision


def _given(upload: PhotoUploaded) -> dict[str, Given]:
    """The fields that an upload sets or clears."""
    clear = {*upload.clear, "lat", "lon"} if {"lat", "lon"} & {*upload.clear} else upload.clear
    values = ((name, getattr(upload, name)) for name in Described.model_fields)
    return {name: (upload.revision, value) for name, value in values if value not in (None, ()) or name in clear}


def _better(known: Attempt, new: Attempt) -> Attempt:
    """Of two with one revision. A replay that finds the original gone changes nothing."""
    known_rank, new_rank = (
        (True, upload_of(a).blob, upload_of(a).listing, _CERTAINTY[a.status])
        if isinstance(a, PhotoAnalysed)
        else (False, a.blob, a.listing, 0)
        for a in (known, new)
    )
    if known_rank != new_rank or not (isinstance(known, PhotoAnalysed) and isinstance(new, PhotoAnalysed)):
        return new if new_rank > known_rank else known
    by_model = {judgement.model: judgement for judgement in (*new.judgements, *known.judgements)}
    return known.model_copy(update={"judgements": tuple(by_model[model] for model in sorted(by_model))})


def merge(photo: Photo, event: PhotoEvent) -> Photo:
    deleted, listings = photo.deleted, photo.listings
    attempts = {_revision(attempt): attempt for attempt in photo.attempts}
    flags: dict[str, int | None] = {}
    corrections, at = dict(photo.corrections), 0
    match event:
        case PhotoDeleted():
            deleted = max(deleted, event.revision)
        case PhotoEdited():
            at, flags = event.revision, {"pinned": event.pinned, "hidden": event.hidden, "votes": event.votes}
            for name, new in corrections_in(event).items():
                corrections[name] = max(corrections.get(name, new), new, key=lambda one: (one.revision, repr(one)))
        case _:
            upload = upload_of(event)
            if isinstance(event, PhotoAnalysed):
                listings = tuple(sorted({*listings, upload.listing}))
            attempts[upload.revision] = _better(attempts.get(upload.revision, event), event)
            at, flags = (
                upload.revision,
                {"pinned": upload.pinned, "hidden": upload.hidden or None, "votes": upload.votes},
            )

    changes = {name: (at, int(value)) for name, value in flags.items() if value is not None}
    edits = photo.edits | {name: max(edit, photo.edits.get(name, edit)) for name, edit in changes.items()}
    edits = {name: edits[name] for name in sorted(edits) if edits[name][0] > deleted}
    row = None if isinstance(event, PhotoDeleted) else (event if isinstance(event, PhotoEdited) else upload).imported
    rows = [one for one in (photo.imported, (at, row) if row else None) if one and one[0] > deleted]
    standing = [attempts[revision] for revision in sorted(attempts) if revision > deleted]
    good = [attempt for attempt in standing if isinstance(attempt, PhotoAnalysed) and attempt.status == "ready"][-1:]
    since = standing[standing.index(good[0]) + 1 :] if good else standing
    kept = [*good, *since[-MAX_ATTEMPTS:]]

    inherited = {name: given for name, given in photo.inherited.items() if given[0] > deleted}
    for replaced in (attempt for attempt in standing if _revision(attempt) < _revision(kept[0])):
        for name, field in _given(upload_of(replaced)).items():
            inherited[name] = max(inherited.get(name, field), field, key=lambda given: given[0])
    if inherited:
        inherited = {name: inherited[name] for name in sorted(inherited.keys() - _given(upload_of(kept[0])).keys())}

    analyses = [attempt for attempt in kept if isinstance(attempt, PhotoAnalysed)]
    analysis = analyses[0 if good else -1] if analyses else None
    pending = next((attempt for attempt in reversed(kept) if isinstance(attempt, PhotoUploaded)), None)
    others = tuple(attempt for attempt in kept if attempt is not analysis and attempt is not pending)
    return Photo.model_construct(
        id=photo.id,
        deleted=deleted,
        analysis=analysis,
        pending=pending,
        others=others,
        inherited=inherited,
        edits=edits,
        corrections={name: corrections[name] for name in sorted(corrections) if corrections[name].revision > deleted},
        imported=max(rows, default=None),
        listings=listings,
    )


def erasure(photo: Photo, upload: PhotoUploaded, revision: int) -> list[PhotoDeleted | PhotoEdited]:
    """The events that erase an upload, when its owner is erased at `revision`, with all that was done to it.

    The deletion reaches no further than the upload, since the photo may be on its way to another listing.
    """
    events: list[PhotoDeleted | PhotoEdited] = [PhotoDeleted(id=photo.id, revision=upload.revision)]
    later = [other.revision for other in photo.uploads if other.revision > upload.revision]
    if not later or later[0] > revision:
        revision = revision if later else max(revision, photo.revision + 1)
        events.append(PhotoEdited(id=photo.id, revision=revision, pinned=False, votes=0, clear=CORRECTABLE))
    if photo.hidden and not later:
        events.append(PhotoEdited(id=photo.id, revision=photo.edits["hidden"][0] + 1, hidden=False))
    return events


def blobs_of(upload: PhotoUploaded) -> set[str]:
    """The blobs that Shutterline made for an upload. An outside producer's original is not among them."""
    original = blob_key("originals", upload.id, upload.revision)
    return {blob_key("renditions", upload.id, upload.revision)} | (
        set() if upload.source else {original} & {upload.blob}
    )


def blobs_needed(photo: Photo, keep_originals: bool) -> set[str]:
    needed: set[str] = set()
    for attempt in photo.attempts:
        # A failed upload keeps its original for a replay.
        if isinstance(attempt, PhotoUploaded) or attempt.status == "failed":
            needed |= blobs_of(upload_of(attempt))
        elif attempt is photo.analysis:
            needed |= blobs_of(attempt.upload) - (set() if keep_originals else {attempt.upload.blob})
    return needed
