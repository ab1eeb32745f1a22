"""Events that could not be handled: published with their reason, and kept in Redis to be listed and replayed."""

import base64
import time
from collections.abc import Sequence
from typing import Any, cast

import structlog

from processors.errors import InputError
from streams import metrics
from streams.events import DeadLetter
from streams.photos.store import letter_id
from streams.services import Services
from streams.storage.keys import digest
from streams.topics import DEAD_LETTERS, Message

log = structlog.get_logger(__name__)

# In Base64 this still fits Kafka's default limit of a megabyte a record.
_MAX_VALUE = 600_000
_MAX_KEY = 1_000


def bury(services: Services, stage: str, message: Message, reason: str, photo: str | None = None) -> None:
    value = message.value or b""
    letter = DeadLetter(
        # The same record gives the same letter, so a repeat adds none.
        id=letter_id(photo) if photo else digest(f"{stage} {message}")[:16],
        stage=stage,
        topic=message.topic,
        reason=reason[:2000],
        at=time.time(),
        photo=photo,
        event_key=base64.b64encode((message.key or b"")[:_MAX_KEY]).decode(),
        event=base64.b64encode(value[:_MAX_VALUE]).decode(),
        event_time=max(0, message.timestamp),
        truncated=len(value) > _MAX_VALUE,
    )
    keys, lifetime = services.keys, services.config.retention_days * 86_400
    pipe = services.redis.pipeline()
    # A failed photo's letter lasts as long as the failure, so that the photo can always be replayed.
    pipe.set(keys.dead_letter(letter.id), letter.model_dump_json(), px=None if photo else int(lifetime * 1000))
    pipe.zadd(keys.dead_letters(), {letter.id: letter.at})
    pipe.execute()
    services.publisher.send(DEAD_LETTERS, [letter])
    metrics.DEAD_LETTERS.labels(stage).inc()
    log.warning("dead letter", stage=stage, letter=letter.id, topic=letter.topic, reason=letter.reason)


def count_letters(services: Services) -> int:
    return services.redis.zcard(services.keys.dead_letters())


def list_letters(services: Services, offset: int = 0, limit: int = 100) -> list[DeadLetter]:
    """Newest first."""
    ids = cast(Any, services.redis.zrevrange(services.keys.dead_letters(), offset, offset + limit - 1))
    return load_letters(services, [letter.decode() for letter in ids])


def load_letters(services: Services, ids: Sequence[str]) -> list[DeadLetter]:
    stored = cast(Any, services.redis.mget(map(services.keys.dead_letter, ids))) if ids else []
    return [DeadLetter.model_validate_json(letter) for letter in stored if letter]


def discard(services: Services, letter: str) -> None:
    pipe = services.redis.pipeline()
    pipe.delete(services.keys.dead_letter(letter))
    pipe.zrem(services.keys.dead_letters(), letter)
    pipe.execute()


def replay(services: Services, letter: DeadLetter) -> None:
    """Put the record back on its topic as it was. If it fails again, its letter returns."""
    if letter.truncated:
        raise InputError(f"The event of {letter.id} was too long to keep whole, so it cannot be replayed.")
    key, value = base64.b64decode(letter.event_key), base64.b64decode(letter.event)
    # With its first timestamp, which stands in for a revision that the event leaves out.
    services.publisher.send_raw([Message(letter.topic, key or None, value, letter.event_time)])

    def unless_returned(pipe: Any) -> None:
        stored = pipe.get(services.keys.dead_letter(letter.id))
        pipe.multi()
        if stored and DeadLetter.model_validate_json(stored).at == letter.at:
            pipe.delete(services.keys.dead_letter(letter.id))
            pipe.zrem(services.keys.dead_letters(), letter.id)

    services.redis.transaction(unless_returned, services.keys.dead_letter(letter.id))


def forget_expired(services: Services) -> None:
    before = time.time() - services.config.retention_days * 86_400
    for letter in cast(Any, services.redis.zrangebyscore(services.keys.dead_letters(), 0, before)):
        if not services.redis.exists(services.keys.dead_letter(letter.decode())):
            services.redis.zrem(services.keys.dead_letters(), letter)
