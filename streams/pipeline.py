"""Every stage of the pipeline. A new one is a module and a line here."""

from streams.analyse.stage import ANALYSE, BACKFILL
from streams.config import Config
from streams.covers.stage import STAGE as COVERS
from streams.listings.stage import STAGE as LISTINGS
from streams.search.stage import STAGE as INDEX
from streams.spots.stage import STAGE as SPOTS
from streams.topics import DEAD_LETTERS
from streams.webhooks.stage import STAGE as WEBHOOKS

STAGES = {stage.name: stage for stage in (ANALYSE, BACKFILL, COVERS, INDEX, LISTINGS, SPOTS, WEBHOOKS)}
TOPICS = {DEAD_LETTERS, *(topic for stage in STAGES.values() for topic in (*stage.inputs, *stage.outputs))}
INPUTS = {name: stage.topics for name, stage in STAGES.items() if not stage.wanted}
"""The topics of each stage that always runs."""


def running(config: Config) -> dict[str, list[str]]:
    """`INPUTS`, with the optional stages that these settings turn on."""
    return INPUTS | {name: stage.topics for name, stage in STAGES.items() if stage.wanted and stage.wanted(config)}
