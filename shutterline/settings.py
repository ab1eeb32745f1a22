"""Settings come from flags, then SHUTTERLINE_* variables, then a TOML file, then a running local stack."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)
from pydantic_settings import InitSettingsSource as Given

from processors.errors import InputError, explain
from streams.config import Config, Sasl, Tls

# Together these say which service is meant.
_SERVERS = ("url", "kafka", "redis", "blobs", "prefix", "search__redis")
_SECURITY: dict[str, type[BaseModel]] = {"kafka_sasl": Sasl, "kafka_tls": Tls, "triton_tls": Tls}
_NESTED = (f"{name}__{field}" for name, record in _SECURITY.items() for field in record.model_fields)
SHARED = {f"SHUTTERLINE_{name.upper()}": name for name in (*_SERVERS, "api_key", "triton", "model", *_NESTED)}
"""The variables that a command needs to work on a local stack."""


class Settings(BaseSettings, Config):
    model_config = SettingsConfigDict(
        env_prefix="SHUTTERLINE_", env_nested_delimiter="__", env_ignore_empty=True, frozen=True, extra="forbid"
    )

    api_key: SecretStr | None = None
    """For the service, an admin key. For a command that calls the service, the key to send."""
    url: str = "http://127.0.0.1:8080"
    """Where commands find the service."""
    requests_per_second: float = Field(2000, gt=0)
    """The most that one key may ask of one API process. It may save up ten seconds' worth."""
    upload_memory: int = Field(1 << 30, ge=1 << 20)
    """The most bytes of request bodies that one API process holds at once. Past it, uploads get 503."""
    max_connections: int = Field(2000, ge=1)
    """The most connections to one API process. Past it, an idle one is closed, first those that have shown no key."""
    client_timeout: float = Field(30, gt=0)
    """The seconds that a client has to send its headers, to send each 8 KiB of a body, or to read an answer."""
    tiles: str | None = None
    """A tile server for the console's map, as a URL with {z}, {x} and {y}."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        path = os.environ.get("SHUTTERLINE_CONFIG")
        file = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
        if unknown := list(_unknown(file, cls)):
            raise InputError(f"{path} has names that are not settings: {', '.join(unknown)}")
        return init_settings, env_settings, Given(settings_cls, file)


def _unknown(given: Mapping[str, Any], record: type[BaseModel]) -> Iterator[str]:
    for name, value in given.items():
        if not (field := record.model_fields.get(name)):
            yield name
        elif isinstance(value, dict) and isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{inner}" for inner in _unknown(value, field.annotation))


def load_settings(**flags: Any) -> Settings:
    """A flag of None was not given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise InputError(f"Bad setting. {explain(error)}") from None
    except (SettingsError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"The settings cannot be read: {error}") from None


def service_settings(**flags: Any) -> Settings:
    """For commands that reach the service or its servers: a running `up` supplies what nothing else sets.

    It supplies nothing once any setting names a server, a store or a prefix that is not that stack's.
    """
    from shutterline.stack.state import running_settings

    settings, running = load_settings(**flags), running_settings()
    given = shared_variables(settings)
    if any(_place(value) != _place(running.get(name, "")) for name, value in given.items() if SHARED[name] in _SERVERS):
        return settings
    # A login that was set for some other Kafka would not open the stack's.
    supplied = {name: value for name, value in running.items() if name not in given or "_SASL__" in name}
    return load_settings(**flags | as_flags(supplied))


def _place(address: str) -> str:
    return (
        os.path.realpath(address) if os.path.isabs(address) else address.rstrip("/").replace("localhost", "127.0.0.1")
    )


def shared_variables(settings: Settings) -> dict[str, str]:
    """Those of `SHARED` that were given. Paths become absolute, for commands that are run elsewhere."""
    given, found = settings.model_dump(exclude_unset=True), {}
    for variable, name in SHARED.items():
        outer, _, inner = name.partition("__")
        if not (value := given.get(outer, {}).get(inner) if inner else given.get(outer)):
            continue
        is_folder = (name == "blobs" and "://" not in value) or (name == "model" and value not in ("fast", "accurate"))
        if is_folder or isinstance(value, Path):
            value = os.path.abspath(os.path.expanduser(value))
        found[variable] = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
    return found


def as_flags(variables: Mapping[str, str]) -> dict[str, Any]:
    """Variables as the arguments of `load_settings`."""
    flags: dict[str, Any] = {}
    for variable, value in variables.items():
        outer, _, inner = variable.removeprefix("SHUTTERLINE_").lower().partition("__")
        flags[outer] = flags.get(outer, {}) | {inner: value} if inner else value
    return flags


def unknown_variables() -> list[str]:
    """SHUTTERLINE_* variables that nothing reads, which are usually misspelt."""
    known = {*Settings.model_fields, "config", "data", "cache", "maven_mirror", "conda_mirror"}
    ours = (name for name in os.environ if name.startswith("SHUTTERLINE_") and "_TEST_" not in name)
    outer = [name for name in ours if name.removeprefix("SHUTTERLINE_").split("__")[0].lower() not in known]
    inner = _unknown(EnvSettingsSource(Settings)(), Settings)
    return sorted([*outer, *(f"SHUTTERLINE_{name.upper().replace('.', '__')}" for name in inner)])
