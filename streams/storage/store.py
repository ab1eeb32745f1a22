"""The shape that every feature's store has."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streams.services import Services


class Store:
    """One feature's state in Redis. `Services` holds one of each, and threads share it.

    `load(ids)` never fails for an unknown ID: it gives an empty record in that place. `get(id)` raises `NotFound`.
    `apply(events)` merges events, and may be repeated in any order.
    """

    def __init__(self, services: "Services") -> None:
        self.services, self.config = services, services.config
        self.redis, self.keys = services.redis, services.keys
