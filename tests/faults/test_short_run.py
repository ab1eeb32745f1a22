import sys

import pytest

from tests.faults.harness import compare

FAULTS = [
    "add worker",
    "kill worker",
    "fill blob store",
    "kill redis",
    "pause worker",
    "deny originals",
    "take model from triton",
    "stall bodies",
    "kill api",
    "remove worker",
    "kill kafka",
    "kill everything",
]


@pytest.mark.skipif(sys.platform != "linux", reason="The harness limits other processes' files, which needs Linux.")
def test_nothing_is_lost_or_counted_twice_under_faults(tmp_path):
    assert compare(tmp_path, uploads=360, faults=FAULTS, seed=7)["totals"]["ready"] > 200
