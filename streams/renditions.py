"""The stored renditions, for training on a site's own photos."""

from collections.abc import Iterator

from streams.photos.state import Photo
from streams.services import Services


def stored_renditions(services: Services) -> Iterator[Photo]:
    """Each ready photo once. Its pixels are `services.blobs.get(photo.rendition)`."""
    seen = set()
    for page in services.photos.scan():
        for photo in page:
            if photo.ready and photo.id not in seen:
                seen.add(photo.id)
                yield photo
