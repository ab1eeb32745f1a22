"""Limits on connections, for what uvicorn leaves open.

Its own timeout covers only the silence after an answer, and its own limit would let idle strangers shut everyone out.
"""

import asyncio
from collections import OrderedDict
from operator import attrgetter
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from shutterline.settings import Settings

MAX_HEAD = 80 << 10
MAX_HEADERS = 100
MAX_PIPELINED = 16


def limited_protocol(settings: Settings) -> type[asyncio.Protocol]:
    """For uvicorn's `http`."""
    strangers = OrderedDict[Any, None]()
    """Connections that may not have shown a key, oldest first."""

    class Connection(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._answered = self._heard = self.loop.time()
            self._unparsed = 0
            self._watch()
            strangers[self] = None
            if len(self.connections) > settings.max_connections:
                victim = self._least_needed()
                self.connections.discard(victim)
                victim.transport.abort()

        def _least_needed(self) -> Any:
            """The oldest stranger, or the quietest of all. A tenth of the room is kept for newcomers and probes."""
            while len(strangers) > max(settings.max_connections // 10, 1):
                if not (oldest := strangers.popitem(last=False)[0])._has_key():
                    return oldest
            return min(self.connections, key=attrgetter("_heard"))

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            strangers.pop(self, None)
            self._timer.cancel()

        def on_response_complete(self) -> None:
            self._answered = self.loop.time()
            if self._has_key():
                strangers.pop(self, None)
            super().on_response_complete()

        def _has_key(self) -> bool:
            return bool(self.scope) and "key" in self.scope["state"]

        def _watch(self) -> None:
            """Drop a client that is slow to take an answer or to ask again. `BodyLimits` times the bodies."""
            serving = self.cycle and not self.cycle.response_complete and not self.flow.write_paused
            left = settings.client_timeout - (0 if serving else self.loop.time() - self._answered)
            self._timer = self.loop.call_later(max(left, 0.1), self._watch)
            if left <= 0:
                self.transport.abort()

        def data_received(self, data: bytes) -> None:
            self._heard = self.loop.time()
            self._unparsed += len(data)
            super().data_received(data)
            if self._unparsed > MAX_HEAD and not self.transport.is_closing():
                self.send_400_response(f"A request's line and headers may have at most {MAX_HEAD:,} bytes.")

        def on_header(self, name: bytes, value: bytes) -> None:
            if len(self.headers) >= MAX_HEADERS:
                raise ValueError("Too many headers")  # The parser stops, and uvicorn answers 400.
            super().on_header(name, value)

        def on_headers_complete(self) -> None:
            if len(self.pipeline) >= MAX_PIPELINED:
                raise ValueError("Too many pipelined requests")
            self._unparsed = 0
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._unparsed = 0
            # Added to empty bytes, a chunk reaches the application without the two copies that a bytearray makes.
            if not self.cycle.body:
                self.cycle.body = b""  # type: ignore[assignment]
            elif isinstance(self.cycle.body, bytes):
                self.cycle.body = bytearray(self.cycle.body)
            super().on_body(body)

    return Connection
