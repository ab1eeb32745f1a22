import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, time
from streams.runtime.watchdog import exiting_if_hung
with exiting_if_hung(lambda: {live}, seconds=2):
    {work}
"""


@pytest.mark.parametrize(
    ("live", "work", "status"),
    [(True, "time.sleep(3)", 0), (False, "time.sleep(600)", 1), (True, "ctypes.PyDLL(None).sleep(600)", 1)],
    ids=["healthy", "a stage hangs", "native code holds the interpreter"],
)
def test_only_a_hung_worker_exits_so_that_compose_restarts_it(live, work, status):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(live=live, work=work)], capture_output=True, timeout=60)
    assert (done.returncode, b"most recent call first" in done.stderr) == (status, bool(status))
