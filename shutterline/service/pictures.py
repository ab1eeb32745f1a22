"""Pictures for browsers: their signed URLs, and making each once."""

import base64
import hmac
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from processors.errors import Unavailable
from processors.images.crops import Crop, Frame
from processors.images.decode import Rejected, decode
from processors.images.fingerprint import fingerprint, same_picture
from processors.images.render import Format, decode_for, placeholder, render
from shutterline.service.photos import read_rendition
from shutterline.service.views import Pictured
from streams.photos.rewrite import parse_photo
from streams.photos.state import Photo, blobs_of
from streams.services import Services
from streams.storage.blobs import MissingBlob, blob_key

Answer = TypeVar("Answer", bound=BaseModel)


class Address(NamedTuple):
    """The parts of a picture's URL."""

    photo: str
    name: str
    signature: str


class Picture(NamedTuple):
    """A crop of one upload, at one size."""

    photo: Photo
    size: tuple[int, int]
    crop: Crop

    @classmethod
    def of(cls, photo: Photo, frame: Frame, model: str) -> "Picture":
        composition = photo.composition(model)
        return cls(photo, frame.size_for(composition), frame.crop_for(composition))

    @property
    def name(self) -> str:
        return "{}x{}-{}-{}-{}x{}-{}".format(*self.size, *self.crop, self.photo.upload.revision)

    def key(self, format: Format) -> str:
        return f"{blob_key('resized', self.photo.id, self.photo.upload.revision)}/{self.name}.{format}"


def _secret(services: Services) -> bytes:
    while not (secret := services.redis.get(services.keys.picture_secret())):
        services.redis.set(services.keys.picture_secret(), secrets.token_bytes(32), nx=True)
    return secret


def _signature(secret: bytes, photo: str, name: str) -> str:
    return base64.urlsafe_b64encode(hmac.digest(secret, f"{photo}/{name}".encode(), "sha256")[:18]).decode()


def _replaced(value: Any, change: Callable[[Pictured], object]) -> Any:
    """A copy of an answer, with `change` applied to each photo in it."""
    if isinstance(value, Pictured):
        return change(value)
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: _replaced(part, change) for name, part in value})
    return type(value)(_replaced(part, change) for part in value) if type(value) in (list, tuple) else value


def with_pictures(services: Services, answer: Answer, frame: Frame, own_url: str) -> Answer:
    """Give each photo in an answer its `url`, `crop` and `placeholder`, if the frame has a size."""
    if not frame.given:
        return answer
    ids: list[str] = []
    _replaced(answer, lambda view: ids.append(view.id))
    photos = dict(zip(ids, services.photos.load(ids), strict=True))
    secret, model = _secret(services), services.models.ranking().active.version
    root = f"{(services.config.pictures.url or own_url).rstrip('/')}/pictures"

    def pictured(view: Pictured) -> Pictured:
        if not (facts := (photo := photos[view.id]).facts):
            return view
        picture = Picture.of(photo, frame, model)
        url = f"{root}/{quote(photo.id, safe='')}/{picture.name}/{_signature(secret, photo.id, picture.name)}"
        blur = placeholder(facts.colours, (facts.width, facts.height), picture.crop)
        return view.model_copy(update={"url": None if photo.hidden else url, "crop": picture.crop, "placeholder": blur})

    copy: Answer = _replaced(answer, pictured)
    return copy


def signed_pictures(services: Services, addresses: Sequence[Address]) -> list[Picture | None]:
    """The picture that each URL names, for as long as that upload is on show."""
    keys = services.keys
    secret, *records = services.redis.mget([keys.picture_secret(), *(keys.photo(one.photo) for one in addresses)])

    def named(address: Address, record: bytes | None) -> Picture | None:
        photo_id, name, signature = address
        if not (secret and hmac.compare_digest(signature.encode(), _signature(secret, photo_id, name).encode())):
            return None
        width, height, x, y, crop_width, crop_height, revision = map(int, re.split("[x-]", name))
        photo = parse_photo(photo_id, record)
        on_show = photo.ready and not photo.hidden and photo.upload.revision == revision
        return Picture(photo, (width, height), (x, y, crop_width, crop_height)) if on_show else None

    return list(map(named, addresses, records))


def kept_picture(services: Services, picture: Picture, format: Format) -> bytes | None:
    try:
        return services.blobs.get(picture.key(format))
    except MissingBlob:
        return None


def make_picture(services: Services, picture: Picture, format: Format) -> bytes:
    """From the original. The rendition stands in for one that is gone, or that its owner has changed."""
    photo, image = picture.photo, None
    assert photo.facts
    whole = photo.facts.width, photo.facts.height
    with suppress(MissingBlob, Rejected):
        original = services.photos.read_original(photo.upload)
        decoded = decode_for(original, whole, picture.crop, picture.size, services.config.images)
        ours = photo.upload.blob in blobs_of(photo.upload)
        same = ours or same_picture(fingerprint(decoded.image), photo.facts.fingerprint)
        image = decoded.image if same and (decoded.width, decoded.height) == whole else None
    return render(image or decode(read_rendition(services, photo)).image, whole, picture.crop, picture.size, format)


def keep_picture(services: Services, picture: Picture, format: Format, data: bytes) -> None:
    """If this fails, the picture is made again when it is next asked for."""
    with suppress(Unavailable):
        services.blobs.put(picture.key(format), data)
        # A deletion that came meanwhile may have cleared the folder already.
        (now,) = services.photos.load([picture.photo.id])
        if not (now.ready and now.rendition == picture.photo.rendition):
            pipe = services.redis.pipeline()
            pipe.sadd(services.keys.garbage(), picture.key(format))  # in case the delete fails
            pipe.execute()
            services.blobs.delete(picture.key(format))
