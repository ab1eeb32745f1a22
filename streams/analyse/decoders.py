"""Decoding in child processes, so that a file which crashes or hangs a decoder costs only that file."""

import math
import mmap
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from models.bundle import Bundle, ModelInput
from processors.errors import InputError, Unavailable
from processors.images.decode import Rejected, encode_rendition, probe
from processors.images.facts import Facts, read_photo
from processors.settings import ImageLimits

# The first death may be no fault of the file: the system may have killed or paused the process.
_TRIES, _PAUSE_SECONDS = 3, 0.2
_START_SECONDS = 120
# More than any decoder takes: so much for each pixel, and for its threads.
_BYTES_A_PIXEL, _SPARE_BYTES = 24, 256 << 20


class DecoderFailed(Exception):
    """A file crashed or hung its decoder, or left it short of memory, on every try."""


class DecoderHung(DecoderFailed):
    """Its last try ran out of time."""


@dataclass(frozen=True)
class Decoded:
    facts: Facts
    rendition: bytes
    inputs: list[ModelInput]
    """One for each bundle."""


# A file's bytes, or a function that the child calls to read them, which spares two copies.
Source = bytes | Callable[[], bytes]


class _Decoder:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            )
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        self._file = self._socket.makefile("rwb")
        self._started = False
        self._terms: object = None

    def ask(
        self, source: Source, limits: ImageLimits, bundles: Sequence[Bundle], seconds: float
    ) -> Decoded | Exception:
        if not self._started:
            try:
                self._socket.settimeout(_START_SECONDS)
                self._started = pickle.load(self._file)
            except (OSError, EOFError) as error:
                raise Unavailable("A decoder process did not start.") from error
        # The child keeps the terms, so they are sent only when they change.
        changed = (terms := (limits, bundles, seconds)) != self._terms
        if changed:
            self._terms = terms
            self._socket.settimeout(seconds)
        pickle.dump((source, terms if changed else None), self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        answer: Decoded | Exception = pickle.load(self._file)
        if isinstance(answer, MemoryError):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._file.close()
        self._socket.close()


class Decoders:
    """A pool that threads share. It starts its processes at once if `ready`, or else as they are needed."""

    def __init__(self, count: int, limits: ImageLimits, seconds: float, ready: bool) -> None:
        self._limits, self._seconds = limits, seconds
        self._idle: queue.LifoQueue[_Decoder | None] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(_Decoder() if ready else None)

    def decode(self, source: Source, bundles: Sequence[Bundle]) -> Decoded:
        """Raises `Rejected`, `DecoderFailed`, or what reading the source raised."""
        answer = self._ask(source, bundles)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _ask(self, source: Source, bundles: Sequence[Bundle]) -> Decoded | Exception:
        decoder = self._idle.get()
        try:
            for tried in range(_TRIES):
                if tried:
                    time.sleep(tried * _PAUSE_SECONDS)
                decoder = decoder or _Decoder()
                try:
                    return decoder.ask(source, self._limits, bundles, self._seconds)
                except (OSError, EOFError, MemoryError, pickle.UnpicklingError, Unavailable) as error:
                    decoder.close()
                    decoder = None
                    if isinstance(error, Unavailable):
                        raise
                    fault = type(error)
            if fault is TimeoutError:
                raise DecoderHung(f"The decoder hung for {self._seconds:g} s on this file, on each of {_TRIES} tries.")
            how = "ran out of memory" if fault is MemoryError else "crashed or was killed"
            raise DecoderFailed(f"The decoder {how} on this file, on each of {_TRIES} tries.")
        except OSError as error:
            raise Unavailable(f"A decoder process cannot be started: {error.strerror}") from error
        finally:
            self._idle.put(decoder)

    def close(self) -> None:
        while not self._idle.empty():
            if decoder := self._idle.get():
                decoder.close()


def _answer(source: Source, limits: ImageLimits, bundles: Sequence[Bundle]) -> Decoded | Exception:
    try:
        data = source if isinstance(source, bytes) else source()
        try:
            facts, image = read_photo(data, limits)
        except Rejected as error:
            if error.kind == "damaged" and error.__cause__:
                _check_memory(data, limits)
            raise
        return Decoded(facts, encode_rendition(image), [bundle.prepare(image) for bundle in bundles])
    except (InputError, Unavailable) as error:
        return error.with_traceback(None)
    except MemoryError:
        return MemoryError()


def _check_memory(data: bytes, limits: ImageLimits) -> None:
    """Raise `MemoryError` unless there is room to decode this file. Most libraries report a lack of it as damage."""
    try:
        header = probe(data, limits)
        pixels = header.width * header.height
    except Rejected:  # WebP takes a whole picture's memory just to open
        pixels = limits.max_unpacked_pixels
    # Never touched, so it costs nothing. In pieces, as the system refuses any one that is larger than its memory.
    with ExitStack() as pieces:
        try:
            for _ in range(1 + round(pixels * _BYTES_A_PIXEL / _SPARE_BYTES)):
                pieces.enter_context(mmap.mmap(-1, _SPARE_BYTES, flags=mmap.MAP_PRIVATE))
        except OSError:
            raise MemoryError from None


def serve() -> None:
    """Answer the parent on standard input's socket. It alone ends this process, by closing that or by dying."""
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, signal.SIG_IGN)
    parent = socket.socket(fileno=0)
    parent.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
    answer: object = True
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError), parent.makefile("rwb") as file:
        while True:
            pickle.dump(answer, file, pickle.HIGHEST_PROTOCOL)
            file.flush()
            source, terms = pickle.load(file)
            if terms:
                limits, bundles, seconds = terms
            signal.alarm(math.ceil(seconds) + 5)  # ends a hung decoder whose parent has died
            answer = _answer(source, limits, bundles)
            del source
            signal.alarm(0)


if __name__ == "__main__":
    # By its full name, so that the parent can unpickle `Decoded`.
    from streams.analyse import decoders

    decoders.serve()
