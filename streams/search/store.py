"""The similarity index of one model version: where it lives, and what a photo is indexed under."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, cast
from weakref import WeakKeyDictionary

from redis import Redis
from redis.commands.core import Script

from models.manifest import Manifest
from processors.errors import InputError
from processors.judgement import Judgement
from processors.record import Record
from processors.search.regions import SCENE_CROPS
from processors.search.words import words_of
from streams.analyse.models import ModelInfo, Models, Ranking
from streams.events import PhotoUploaded
from streams.photos.state import Photo
from streams.photos.store import PAGE
from streams.search.keys import IndexKeys
from streams.services import Services, open_redis
from streams.storage.keys import digest


class SearchOff(InputError):
    """This service keeps no index."""


class Entry(Record):
    picture: str
    """Changes with anything but the score."""
    score: float
    terms: tuple[str, ...]
    product: bool
    crops: int
    """How many vectors it has among the scenes, counting the whole picture."""


def word_term(word: str) -> str:
    return f"word:{word}"


def listing_term(listing: str) -> str:
    return f"listing:{listing}"


def category_term(category: str) -> str:
    return f"category:{category.strip().casefold()}"


def is_product(upload: PhotoUploaded) -> bool:
    return upload.kind == "iconic" or (upload.kind is None and bool(upload.product_id or upload.product_category))


_connections: WeakKeyDictionary[Services, Redis] = WeakKeyDictionary()


def index_redis(services: Services) -> Redis:
    settings = services.config.search
    if not settings.enabled:
        raise SearchOff("Search is turned off. Set SHUTTERLINE_SEARCH__ENABLED=true.")
    if services not in _connections:
        redis = open_redis(settings.redis.get_secret_value()) if settings.redis else services.redis
        if int(str(cast(Any, redis.info("server"))["redis_version"]).split(".")[0]) < 8:
            raise SearchOff("Search needs Redis 8. Upgrade, or give it one of its own with SHUTTERLINE_SEARCH__REDIS.")
        _connections[services] = services.owns(redis) if settings.redis else redis
    return _connections[services]


@cache
def lua(name: str) -> Script:
    """A script of this package. Call it with `client=`."""
    return Script(cast(Any, None), files(__package__).joinpath(f"{name}.lua").read_bytes())


@lru_cache(maxsize=8)
def _manifest(models: Models, model: ModelInfo) -> Manifest:
    return models.bundle(model).manifest


class Index:
    def __init__(self, services: Services, model: ModelInfo | None = None) -> None:
        self.services = services
        self.redis: Any = index_redis(services)
        self.model = model or services.models.ranking().active
        self.keys = IndexKeys.of(services.keys, self.model.version)

    @cached_property
    def manifest(self) -> Manifest:
        return _manifest(self.services.models, self.model)

    def __len__(self) -> int:
        return int(self.redis.hlen(self.keys.entries()))

    def waiting(self) -> int:
        """How many changes the computed groups do not reflect yet."""
        changes, grouped = self.redis.hmget(self.keys.progress(), "changes", "grouped")
        return int(changes or 0) - int(grouped or 0)

    def judgement(self, photo: Photo) -> Judgement | None:
        """None for a photo that does not belong in this index."""
        found = photo.judgement(self.model.version) if photo.ready and not photo.hidden else None
        # Other systems can produce events too, and a vector set takes its size from the first vector it gets.
        size = found and len(found.embedding.rstrip("=")) * 3 // 4
        return found if found and size == self.manifest.embedding_size else None

    def entry(self, photo: Photo, ranking: Ranking) -> Entry | None:
        judgement, score = self.judgement(photo), photo.score(self.model.version, ranking.scoring)
        if not (judgement and score):
            return None
        upload = photo.upload
        categories = [name for name in (judgement.category, upload.product_category) if name]
        words = words_of(*categories, *upload.tags, upload.caption)
        terms = (listing_term(upload.listing), *map(category_term, categories), *map(word_term, words))
        product, crops = is_product(upload), 1 + SCENE_CROPS if upload.kind == "scene" else 0
        picture = digest(repr((upload.revision, judgement.embedding, terms, product, crops)))[:12]
        return Entry(picture=picture, score=round(score.value, 4), terms=terms, product=product, crops=crops)

    def scan(self) -> Iterator[dict[str, bytes]]:
        """Each indexed photo's stored entry, a page at a time. One may come twice."""
        cursor = None
        while cursor != 0:
            cursor, page = self.redis.hscan(self.keys.entries(), cursor or 0, count=PAGE)
            yield {photo.decode(): entry for photo, entry in page.items()}

    def write(self, pipe: Any, operation: str, *arguments: str | bytes | float) -> None:
        lua("write")(args=(self.keys.root, operation, *arguments), client=pipe)


def indexed_photos(services: Services) -> set[str]:
    """The photos in the active model's vector set: each one that is ready and not hidden."""
    index = Index(services)
    key = index.keys.vectors("photos")
    return {photo.decode() for photo in index.redis.execute_command("VRANDMEMBER", key, 2**31 - 1)}
