"""One supervised process: starting it, asking whether it is well, and stopping it with all that it started."""

import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from processors.errors import Unavailable
from shutterline.stack.state import try_lock, write_private

LOOPBACK = "127.0.0.1"
MAX_LOG_BYTES = 20 * 2**20
# Below the ports that systems give to outgoing connections, one of which could take a server's while it restarts.
PORTS = range(20000, 32000)
# Its input closes when the supervisor dies, however that happens. It then stops the child $1, as `Child.stop` would.
_GUARD = """
read -r _
kill -s TERM "$1"; kill -s CONT "$1"
left=$2
while [ "$left" -gt 0 ] && kill -s 0 "$1"; do sleep 1; left=$((left - 1)); done
kill -s KILL -- "-$1"
"""


def port_is_free(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    for port in random.SystemRandom().sample(PORTS, 200):
        if port_is_free(port):
            return port
    raise Unavailable(f"Found no free port on {LOOPBACK}.")


def kept_port(path: Path) -> int:
    """The port that this file remembers, or a new one if that is taken."""
    if not (path.exists() and port_is_free(int(path.read_text()))):
        write_private(path, str(free_port()))
    return int(path.read_text())


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS answers the latter for a group of zombies
        os.killpg(group, number)


def end_orphan(pid_file: Path, seconds: float = 15) -> None:
    """Stop the child that a killed supervisor left behind.

    A child inherits a lock on its own pid file. While that is held, the number in the file is still the child's.
    """
    with suppress(FileNotFoundError), pid_file.open() as file:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if try_lock(file):
                return
            file.seek(0)
            if (text := file.read()).isdigit():
                _signal_group(int(text), number)
                _signal_group(int(text), signal.SIGCONT)
            wait_until(lambda: try_lock(file), seconds)
        if not try_lock(file):
            raise Unavailable(f"A process of an earlier run still holds {pid_file} and could not be stopped.")


@dataclass
class Child:
    """A program in a process group of its own, so that a terminal's Ctrl-C reaches only its supervisor."""

    name: str
    command: Sequence[str | Path]
    folder: Path
    """Holds its log and its pid file."""
    probe: Callable[[], bool]
    """Whether it answers and makes progress."""
    address: str = field(default="", repr=False)
    """Where it listens, in the form that a setting takes."""
    cwd: Path | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    stop_seconds: float = 30
    _process: subprocess.Popen[bytes] | None = None
    _guard: subprocess.Popen[bytes] | None = None
    _asked: bool = False
    _log_start: int = 0
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def pid(self) -> int | None:
        """None unless it runs."""
        process = self._process
        return process.pid if process and process.poll() is None else None

    def start(self) -> None:
        with self._lock:
            self.stop()
            pid_file = self.folder / f"{self.name}.pid"
            end_orphan(pid_file)
            pid_file.unlink(missing_ok=True)
            with pid_file.open("w") as held, self.log.open("ab") as log:
                try_lock(held)
                self._asked, self._log_start = False, log.tell()
                self._process = subprocess.Popen(
                    self.command,
                    cwd=self.cwd,
                    env=self.env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[held.fileno()],
                    start_new_session=True,
                    umask=0o077,
                )
                held.write(str(self._process.pid))
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, f"guard-{self.name}", str(self._process.pid), f"{self.stop_seconds:.0f}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def wait_ready(self, seconds: float = 180, probe: Callable[[], bool] | None = None) -> None:
        ready = probe or self.probe
        if not wait_until(lambda: self.pid is None or ready(), seconds):
            raise Unavailable(f"{self.name} was not ready after {seconds:.0f} s. {self.log_tail()}")
        if self.pid is None:
            raise Unavailable(f"{self.name} stopped while starting. {self.log_tail()}")

    def terminate(self) -> None:
        """Ask it to finish, without waiting. Only once: many programs quit at once when asked again."""
        if (process := self._process) and not self._asked:
            self._asked = True
            process.terminate()
            process.send_signal(signal.SIGCONT)

    def stop(self, seconds: float | None = None) -> None:
        """Ask it to finish, and after a while kill what is left of its group."""
        with self._lock:
            if not (process := self._process):
                return
            try:
                self.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self.stop_seconds if seconds is None else seconds)
            finally:
                _signal_group(process.pid, signal.SIGKILL)
                if guard := self._guard:
                    guard.kill()
                    guard.communicate()
                process.wait()
                self._process = self._guard = None

    @contextmanager
    def running(self) -> Iterator["Child"]:
        try:
            self.start()
            self.wait_ready()
            yield self
        finally:
            self.stop()

    def log_tail(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - 2000))
            lines = log.read().decode(errors="replace").splitlines()[-10:]
        return "\n  ".join([f"Its log is {self.log}", *lines])

    def trim_log(self) -> None:
        """Keep one earlier log. The file is emptied in place, since the child holds it open."""
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)
            self._log_start = 0
