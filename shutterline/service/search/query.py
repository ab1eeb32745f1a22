"""What a caller asks, and the photos in the index that answer it."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from processors.errors import Conflict, Forbidden, InputError, Unavailable
from processors.images.decode import decode
from processors.judgement import Judgement
from processors.record import Id, Record
from processors.search.regions import SCENE_CROPS, Box, crop, read_region
from processors.search.words import words_of
from shutterline import queries
from streams.listings.visibility import unsearchable
from streams.photos.state import Photo
from streams.search.keys import Among
from streams.search.queries import Hit, by_terms, by_vector, listings_of
from streams.search.store import Index, category_term, listing_term, word_term
from streams.services import Services
from streams.storage.api_keys import ApiKey

MAX_RESULTS = 100
MAX_HITS = 4000
"""How far down the ranking an answer looks, past photos that it must leave out or has grouped already."""
Find = Literal["photos", "products", "scenes", "style"]
Category = Annotated[str, Field(max_length=200)]

# A query's picture is decoded in the API's own process, and a large one takes much memory.
_decoders = threading.BoundedSemaphore(2)


class Filters(Record):
    listing: Id | None = None
    category: Category | None = None
    """The model's category, or a product category."""

    @property
    def terms(self) -> list[str]:
        listing = [listing_term(self.listing)] if self.listing else []
        return listing + ([category_term(self.category)] if self.category else [])


class PictureQuery(Filters):
    """What may go with an uploaded picture."""

    box: Annotated[str, Field(max_length=100)] | None = None
    """X,Y,WIDTH,HEIGHT in pixels of the upright original: search for this part alone."""
    find: Find = "photos"
    """Any photos; products, each once; scenes, with the region that matches; or the like in another category."""
    own_category: Category | None = None
    """For `style`, the product category to leave. By default the query's own, or that of the nearest photo."""
    limit: int = Field(12, ge=1, le=MAX_RESULTS)
    model_version: Annotated[str, Field(max_length=100)] | None = None
    """Refuse the query unless this model still answers, for callers that keep or compare similarities."""


class Query(PictureQuery):
    """Words or a stored photo. With neither, the best photos of the listing or category."""

    q: Annotated[str, Field(max_length=500)] | None = None
    """Words that captions, tags or categories must all have. The accurate model also matches them to the pixels."""
    photo: Id | None = None


class View:
    """The index as one caller sees it."""

    def __init__(self, services: Services, caller: ApiKey) -> None:
        self.services, self.caller = services, caller
        self.ranking = services.models.ranking()
        self.index = Index(services, self.ranking.active)
        self.version = self.ranking.active.version

    def searchable(self, ids: Sequence[str]) -> set[str]:
        """By the index alone, which is quick and may be a moment behind."""
        listings = listings_of(self.index, ids)
        barred = unsearchable(self.services, filter(None, listings))
        return {photo for photo, listing in zip(ids, listings, strict=True) if listing and listing not in barred}

    def shown(self, ids: Sequence[str]) -> dict[str, Photo]:
        """By their records, so that a photo is gone as soon as it is hidden or deleted."""
        photos = [photo for photo in self.services.photos.load(ids) if self.index.judgement(photo)]
        barred = unsearchable(self.services, (photo.upload.listing for photo in photos))
        return {photo.id: photo for photo in photos if photo.upload.listing not in barred}

    def judged(self, photo_id: str) -> tuple[Photo, Judgement]:
        photo = queries.find_photo(self.services, photo_id)
        if photo.hidden and not queries.sees_hidden(self.caller):
            raise Forbidden("This photo is hidden. Searching with it needs the upload or review scope.")
        if not photo.ready:
            raise Conflict(f"This photo is {photo.status}, so it has no embedding.")
        judgement = photo.judgement(self.version)
        if not judgement or len(judgement.vector) != self.index.manifest.embedding_size:
            raise Conflict(f"This photo was judged by another model, and the index is of {self.version}. Rescore it.")
        return photo, judgement


class Question(View):
    def __init__(self, services: Services, caller: ApiKey, query: PictureQuery, picture: bytes | None) -> None:
        super().__init__(services, caller)
        self.query = query = Query(**dict(query))
        self.text = (query.q or "").strip()
        if query.model_version and query.model_version != self.version:
            raise Conflict(f"The index is of the model {self.version}. Similarities of another cannot be compared.")
        given = sum([bool(self.text), query.photo is not None, picture is not None])
        if given > 1:
            raise InputError("Search by one of words, a stored photo and an uploaded picture.")
        if not given and not query.terms:
            raise InputError("Give words (q), a photo, a listing or a category, or POST a picture.")
        if (self.text or not given) and (query.box or query.find != "photos"):
            raise InputError("A box and `find` need a picture: a stored photo, or an uploaded one.")

        box = Box.parse(query.box) if query.box else None
        self.stored: Photo | None = None
        self.judgement: Judgement | None = None
        if query.photo is not None:
            self.stored, self.judgement = self.judged(query.photo)
            if box and (facts := self.stored.facts):
                image = decode(queries.rendition(services, query.photo, caller)).image
                self.judgement = self._judge(crop(image, box, facts.width, facts.height))
        elif picture is not None:
            if not _decoders.acquire(timeout=10):
                raise Unavailable("Too many pictures are being searched for. Try again shortly.")
            try:
                self.judgement = self._judge(read_region(picture, box, services.config.images))
            finally:
                _decoders.release()

    def _judge(self, image: Image.Image) -> Judgement:
        model = self.services.models.open(self.ranking.active)
        return model.judge([model.bundle.prepare(image)])[0]

    @cached_property
    def _text_vector(self) -> NDArray[np.float32] | None:
        if not (self.text and self.index.manifest.text_tower):
            return None
        vector: NDArray[np.float32] = self.services.models.open(self.ranking.active).embed_text([self.text])[0]
        return vector

    @cached_property
    def _scope(self) -> tuple[Among, str | None]:
        """The vector set to search, and a term to avoid."""
        if self.query.find != "style":
            return self.query.find, None
        assert self.judgement
        own, like = self.query.own_category, self.stored
        if not own and (like is None or self.query.box or like.upload.kind == "scene"):
            among: Among = "products" if self.query.box or like else "photos"
            nearest = by_vector(self.index, self.judgement.vector, 1, among)
            like = self.services.photos.get(nearest[0].photo) if nearest else None
        if own := own or (like.upload.product_category if like else None):
            return "products", category_term(own)
        return "photos", category_term(self.judgement.category)

    def _ranked(self, count: int, least: int) -> list[Hit]:
        terms = self.query.terms
        if self.judgement:
            among, without = self._scope
            return by_vector(self.index, self.judgement.vector, count, among, terms, without, least)
        words = [word_term(word) for word in words_of(self.text)]
        hits = by_terms(self.index, terms + words, count) if words or not self.text else []
        if len(hits) < count and self._text_vector is not None:
            hits += by_vector(self.index, self._text_vector, count, "photos", terms, least=least)
        return hits

    def hits(self, spare: int = 1) -> Iterator[list[Hit]]:
        """Searchable photos, best first and once each: `spare` times the limit, then more until none are left."""
        least = (self.query.limit + 4) * (SCENE_CROPS // 2 if self.query.find == "scenes" else 1)
        count, seen = max(least, spare * self.query.limit), set[str]()
        while True:
            ranked, fresh = self._ranked(count, least), []
            for hit in ranked:
                if hit.photo not in seen:
                    seen.add(hit.photo)
                    fresh.append(hit)
            searchable = self.searchable([hit.photo for hit in fresh])
            yield [hit for hit in fresh if hit.photo in searchable]
            least += len(fresh) - len(searchable)
            if count >= MAX_HITS or (len(ranked) < count and len(searchable) == len(fresh)):
                return
            count = min(max(8 * count, least), MAX_HITS)

    def why_nothing(self) -> str:
        if not len(self.index):
            return "The index is empty. Photos appear in it seconds after they are ready."
        among = self._scope[0]
        if among != "photos" and not self.index.redis.exists(self.index.keys.vectors(among)):
            return f"No {among} are indexed. Upload some with kind={'scene' if among == 'scenes' else 'iconic'}."
        if self.text and self._text_vector is None:
            return "No caption, tag or category has all these words. The accurate model also searches the pixels."
        return "No photo matches."
