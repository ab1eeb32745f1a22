"""Threads of their own for heavy calls, so that none queues behind another kind, or a read or a probe behind any."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import ParamSpec, TypeVar

from processors.cores import usable_cores
from processors.errors import Unavailable

MAX_WAIT_SECONDS = 10
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Pool:
    """Decorates a blocking function so that it is awaited. Past the queue or the wait it raises `Unavailable`."""

    def __init__(self, what: str, threads: int, queue: int) -> None:
        self._threads, self._room = ThreadPoolExecutor(threads), threads + queue
        self._busy = f"Too many {what} are in progress. Try again shortly."

    def __call__(self, work: Callable[Arguments, Result]) -> Callable[Arguments, Awaitable[Result]]:
        @wraps(work)
        async def queued(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            def start() -> Result:
                if time.monotonic() > deadline:
                    raise Unavailable(self._busy)
                return work(*args, **kwargs)

            if not self._room:
                raise Unavailable(self._busy)
            deadline = time.monotonic() + MAX_WAIT_SECONDS
            self._room -= 1
            try:
                return await asyncio.wrap_future(self._threads.submit(start))
            finally:
                self._room += 1

        return queued


# A picture is decoded in the API's own process, and a large one takes much memory.
pictures = Pool("searches by picture and measures", threads=2, queue=64)
queries = Pool("searches", threads=4, queue=256)
bulk = Pool("batches and reports", threads=2, queue=64)
imports = Pool("imports", threads=4, queue=64)
uploads = Pool("uploads", threads=40, queue=2000)
resizing = Pool("new sizes of pictures", threads=usable_cores(), queue=1000)
