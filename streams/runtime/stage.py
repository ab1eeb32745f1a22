"""What a stage of the pipeline declares. Nothing here, or in a handler, knows how Kafka is consumed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric

from streams.services import Services
from streams.topics import Topic

Handler = Callable[[Sequence[Any]], None]


@dataclass(frozen=True)
class Job:
    """Background work that runs on one replica at a time, at most once in `every` seconds."""

    name: str
    every: float
    run: Callable[[Services], None]
    due: Callable[[Services], bool] | None = None
    """A cheap read that says whether there is work, so that an idle service writes nothing."""


@dataclass(frozen=True)
class Stage:
    """A consumer group.

    Its handler gets batches of parsed events: at least once each, and in any order. They are acknowledged when it
    has returned and its writes are on Redis's disk. After an outage the batch comes again. After any other error
    each event comes alone, and one that fails again becomes a dead letter.
    """

    name: str
    inputs: tuple[Topic, ...]
    start: Callable[[Services], Handler]
    """Called once in each worker. A handler may also have `give_up(event, reason)`, to bury an event its own way,
    and `progressed`, the `time.monotonic` at which a long batch last moved."""
    outputs: tuple[Topic, ...] = ()
    jobs: tuple[Job, ...] = ()
    gauges: Callable[[Services], Iterable[Metric]] | None = None
    """Metrics read from Redis. The API reports them, so they are counted once and outlive the workers."""
    batch_size: int = 256
    within: float = 0.5
    """Seconds that a short batch waits for more events."""
    writes_state: bool = True
    """Whether it writes to Redis, and so is rewound by a restore."""
