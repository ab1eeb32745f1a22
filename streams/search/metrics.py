"""The Prometheus metrics of search."""

from collections.abc import Iterator

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily

from streams.metrics import SECONDS
from streams.search.store import Index, SearchOff
from streams.services import OUTAGES, Services

# Workers
INDEX_WRITES = Counter("shutterline_index_writes_total", "Photos added to, changed in or removed from the index")
CROP_SECONDS = Histogram("shutterline_scene_crop_seconds", "Time to embed a scene's crops", buckets=SECONDS)

# The API
SEARCH_SECONDS = Histogram(
    "shutterline_search_seconds", "Time to answer from the index, once a query is embedded", ["find"], buckets=SECONDS
)


def gauges(services: Services) -> Iterator[Metric]:
    try:
        index = Index(services)
        size, waiting = len(index), index.waiting()
    except (SearchOff, *OUTAGES):
        return
    yield GaugeMetricFamily("shutterline_indexed_photos", "Photos in the active model's index", size)
    yield GaugeMetricFamily("shutterline_ungrouped_changes", "Changes to the index since groups were computed", waiting)
