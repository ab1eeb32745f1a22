"""A real Kafka or Redis with no supervisor, for tests and benchmarks."""

from contextlib import contextmanager
from pathlib import Path

from shutterline.stack.servers import kafka_server, redis_server
from shutterline.stack.state import claim


@contextmanager
def local_server(prepare, folder):
    """Run `kafka_server` or `redis_server`. The child can be stopped and started at the same address."""
    folder = Path(folder).resolve()
    with claim(folder), prepare(folder).running() as child:
        yield child


@contextmanager
def local_kafka(folder):
    """Run a Kafka with no password, and give its `host:port`."""
    with local_server(kafka_server, folder) as child:
        yield child.address


@contextmanager
def local_redis(folder):
    """Run Redis, and give its URL, password included."""
    with local_server(redis_server, folder) as child:
        yield child.address
