"""A throwaway service, and a load generator that takes little of the cores that it shares with it."""

import http.client
import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from shutterline.stack.supervisor import Stack
from streams.photos.queries import photo_totals
from streams.pipeline import INPUTS
from streams.services import Services
from tests.redis_nodes import local_cluster
from tests.support import ANY_SUBJECT

UPLOADERS = 4
LOCAL = dict.fromkeys(["SHUTTERLINE_KAFKA", "SHUTTERLINE_REDIS", "SHUTTERLINE_BLOBS"], "")
LOCAL["SHUTTERLINE_WEBHOOK__ENABLED"] = "false"
LOCAL["SHUTTERLINE_COVERS"] = json.dumps(ANY_SUBJECT)  # Whatever the photos show, they reach the covers.
cluster_option = click.option("--cluster", is_flag=True, help="Keep the state on three local Redis primaries.")


def distinct(jpeg: bytes, number: int) -> list[bytes | memoryview]:
    """The same picture with a comment of its own, in parts, so that the file is not copied."""
    return [b"\xff\xd8\xff\xfe\x00\x0a" + b"%08d" % number, memoryview(jpeg)[2:]]


class Load:
    def __init__(self, stack: Stack, services: Services) -> None:
        self.stack, self.services = stack, services
        self._local = threading.local()

    def call(self, method: str, path: str, body: Sequence[bytes | memoryview] = (), **headers: str) -> Any:
        if time.monotonic() - getattr(self._local, "used", -10) > 4:  # the server closes idle connections after five
            self._local.connection = http.client.HTTPConnection(self.stack.url.removeprefix("http://"), timeout=300)
        headers |= {"Authorization": f"Bearer {self.stack.api_key}", "Content-Length": str(sum(map(len, body)))}
        self._local.connection.request(method, path, body or None, headers)
        answer = self._local.connection.getresponse()
        text, self._local.used = answer.read(), time.monotonic()
        if answer.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.status} {text!r}")
        return json.loads(text)

    def upload(self, listing: str, jpeg: bytes, number: int, form: bool = False) -> str:
        path, body = f"/v1/listings/{listing}/photos?user=user-{number % 50}", distinct(jpeg, number)
        if not form:
            return str(self.call("POST", path, body)["id"])
        boundary = b"------------------------shutterline-benchmark"
        head = b'--%s\r\nContent-Disposition: form-data; name="file"; filename="photo.jpg"\r\n\r\n' % boundary
        kind = {"Content-Type": f"multipart/form-data; boundary={boundary.decode()}"}
        return str(self.call("POST", path, [head, *body, b"\r\n--%s--\r\n" % boundary], **kind)["id"])

    def run(self, send: Callable[[int], object], numbers: range) -> float:
        """Seconds from the first upload until every photo is ready."""
        goal, started = photo_totals(self.services)["ready"] + len(numbers), time.perf_counter()
        with ThreadPoolExecutor(UPLOADERS) as uploaders:
            list(uploaders.map(send, numbers))
        self.wait_for(goal)
        return time.perf_counter() - started

    def wait_for(self, ready: int) -> None:
        while (totals := photo_totals(self.services))["ready"] < ready:
            if totals["rejected"] or totals["failed"]:
                raise RuntimeError(f"Some photos did not get through: {totals}")
            time.sleep(0.02)

    def client_variables(self, state: Path) -> dict[str, str]:
        """The environment of a command that calls this service, and keeps its bookmarks in `state`."""
        reach = {"SHUTTERLINE_URL": self.stack.url, "SHUTTERLINE_API_KEY": self.stack.api_key}
        return os.environ | reach | {"XDG_STATE_HOME": str(state)}

    def drain(self) -> None:
        while any(any(self.services.admin.lag(INPUTS).values()) for _ in range(2)):
            time.sleep(0.5)

    def median_ms(self, path: str, times: int = 300) -> float:
        took = []
        for _ in range(times):
            started = time.perf_counter()
            self.call("GET", path)
            took.append(time.perf_counter() - started)
        return 1000 * sorted(took)[times // 2]


@contextmanager
def throwaway_service(cluster: bool = False, **variables: str) -> Iterator[Load]:
    """What `shutterline up` runs, with its default settings and durability."""
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        if cluster:
            variables["SHUTTERLINE_REDIS"] = running.enter_context(local_cluster(folder / "cluster")).url
        stack = running.enter_context(Stack(folder, settings=LOCAL | variables))
        yield Load(stack, running.enter_context(closing(Services(stack.client_settings()))))
