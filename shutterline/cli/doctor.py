"""`shutterline doctor`."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, cast

import click
from redis import RedisError

from models.bundle import load_bundle
from processors.errors import InputError, Unavailable
from shutterline.cli.options import json_option, model_option
from shutterline.client import Client
from shutterline.output import print_json, print_table
from shutterline.settings import Settings, service_settings, unknown_variables
from streams.analyse.models import open_model, try_model
from streams.logs import configure_logs
from streams.pipeline import INPUTS, TOPICS
from streams.runtime.kafka import prefixed
from streams.services import Services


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


def _redis(services: Services) -> str:
    services.check_redis()
    services.check_state()
    info = cast(Any, services.redis.info())
    services.confirm_writes()
    search = services.config.search
    if search.enabled and not search.redis and int(str(info["redis_version"]).split(".")[0]) < 8:
        raise InputError("Search needs Redis 8. Upgrade, set search.redis, or set search.enabled to false.")
    return f"{info['redis_version']}, {info['used_memory_human']} in use, confirms writes to disk"


def _kafka(services: Services) -> str:
    services.publisher.check()
    found = {topic for topic, _ in services.admin.bounds(topic.name for topic in TOPICS)[0]}
    if missing := sorted(prefixed(services.config, topic.name) for topic in TOPICS if topic.name not in found):
        raise Advice(f"It answers. The API or a worker will create {', '.join(missing)}.")
    services.admin.ensure_topics(TOPICS)
    return f"{services.config.kafka}, {len(found)} topics"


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


def _findings(settings: Settings, services: Services) -> Iterator[dict[str, str]]:
    yield _run("settings", _settings)
    yield _run("model", lambda: _model(services))
    if not (settings.kafka or settings.redis or settings.api_key):
        yield {"check": "servers", "result": "note", "detail": "None is set or running. `shutterline up` starts them."}
        return
    if settings.kafka or settings.redis:
        servers = [_run(check.__name__[1:], partial(check, services)) for check in (_redis, _kafka, _blobs)]
        yield from servers
        if all(finding["result"] == "ok" for finding in servers):
            yield _run("state", lambda: _state(services))
            yield _run("workers", lambda: _workers(services))
    if "url" in settings.model_fields_set:
        yield _run("api", lambda: _api(settings))


@click.command()
@model_option
@json_option
def command(model: str | None, as_json: bool) -> None:
    """Check the settings, the servers and the model. Exits with 1 if a check fails."""
    configure_logs("error")
    settings = service_settings(model=model)
    with closing(Services(settings)) as services:
        findings = list(_findings(settings, services))
    if as_json:
        for finding in findings:
            print_json(finding)
    else:
        print_table(["Check", "Result", "Detail"], [list(finding.values()) for finding in findings])
    if any(finding["result"] == "failed" for finding in findings):
        raise SystemExit(1)
