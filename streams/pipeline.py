"""Every stage of the pipeline. A new one is a module and a line here."""

from streams.analyse.stage import ANALYSE, BACKFILL
from streams.covers.stage import STAGE as COVERS
from streams.listings.stage import STAGE as LISTINGS
from streams.search.stage import STAGE as INDEX
from streams.spots.stage import STAGE as SPOTS
from streams.topics import DEAD_LETTERS

STAGES = {stage.name: stage for stage in (ANALYSE, BACKFILL, COVERS, INDEX, LISTINGS, SPOTS)}
TOPICS = {DEAD_LETTERS, *(topic for stage in STAGES.values() for topic in (*stage.inputs, *stage.outputs))}
INPUTS = {name: [topic.name for topic in stage.inputs] for name, stage in STAGES.items()}
