"""Checks of the settings, the servers and the model, each with what to do about a fault."""

from collections.abc import Callable, Iterator
from contextlib import closing

from models.bundle import load_bundle
from processors.errors import InputError, Unavailable
from shutterline.client import Client
from shutterline.settings import Settings, unknown_variables
from streams.analyse.models import open_model, try_model
from streams.pipeline import INPUTS, TOPICS
from streams.runtime.kafka import prefixed
from streams.services import Services
from streams.storage.redis import SINGLE_THREADED, RedisError


class Advice(Exception):
    """It works, but someone should look."""


def _settings() -> str:
    if unknown := unknown_variables():
        raise Advice(f"These are not settings, so they do nothing: {', '.join(unknown)}.")
    return "valid"


def _model(services: Services) -> str:
    bundle = load_bundle(services.config.model)
    try_model(open_model(services.config, bundle))
    return f"{bundle.version}, {f'on Triton at {services.config.triton}' if services.config.triton else 'in process'}"


def _kafka(services: Services) -> str:
    services.publisher.check()
    found = {topic for topic, _ in services.admin.bounds([topic.name for topic in TOPICS])[0]}
    if missing := sorted(prefixed(services.config, topic.name) for topic in TOPICS if topic.name not in found):
        raise Advice(f"It answers. The API or a worker will create {', '.join(missing)}.")
    services.admin.ensure_topics(TOPICS)
    return f"{services.config.kafka}, {len(found)} topics"


def _search(services: Services) -> str:
    if not services.config.search.enabled:
        return "off"
    redis = services.search.redis
    version = ".".join(map(str, redis.version()))
    if redis.can_crash_in_search():
        raise Advice(
            f"Redis {version} can crash when a photo is removed during a search (VREM beside VSIM). "
            f"Upgrade to 8.8.2, 8.10.1 or later, or set `{SINGLE_THREADED} yes`."
        )
    return f"on Redis {version}"


def _blobs(services: Services) -> str:
    services.probe_blobs()
    return f"{services.config.blobs} takes writes"


def _state(services: Services) -> str:
    ranking = services.models.ranking()
    try_model(services.models.open(ranking.active))
    if ranking.next:
        raise Advice(f"A rescore to {ranking.next.version} is unfinished. `shutterline rescore` resumes it.")
    if (configured := load_bundle(services.config.model).version) != ranking.active.version:
        raise Advice(f"Photos are ranked by {ranking.active.version}. `rescore --model` moves them to {configured}.")
    return f"ranked by {ranking.active.version}"


def _workers(services: Services) -> str:
    if idle := [stage for stage in INPUTS if not services.admin.members(stage)]:
        raise Advice(f"No worker runs {', '.join(idle)}.")
    return f"every stage runs, {sum(services.admin.lag(INPUTS).values())} events wait"


def _api(settings: Settings) -> str:
    with closing(Client(settings, patience=0)) as client:
        client.call("GET", "/readyz")
        client.call("GET", "/v1/listings", params={"limit": 1})
    return f"{settings.url} is ready and takes the key"


def _run(name: str, check: Callable[[], str]) -> dict[str, str]:
    try:
        return {"check": name, "result": "ok", "detail": check()}
    except Advice as advice:
        return {"check": name, "result": "note", "detail": str(advice)}
    except (InputError, Unavailable, RedisError) as error:
        return {"check": name, "result": "failed", "detail": str(error)}


def findings(settings: Settings, services: Services) -> Iterator[dict[str, str]]:
    yield _run("settings", _settings)
    yield _run("model", lambda: _model(services))
    if not (settings.kafka or settings.redis or settings.api_key):
        yield {"check": "servers", "result": "note", "detail": "None is set or running. `shutterline up` starts them."}
        return
    if settings.kafka or settings.redis:
        servers = [
            _run("redis", services.check_redis),
            _run("kafka", lambda: _kafka(services)),
            _run("blobs", lambda: _blobs(services)),
        ]
        yield from servers
        if all(finding["result"] == "ok" for finding in servers):
            yield _run("state", lambda: _state(services))
            yield _run("search", lambda: _search(services))
            yield _run("workers", lambda: _workers(services))
    if "url" in settings.model_fields_set:
        yield _run("api", lambda: _api(settings))
