"""The servers of a stack that is not running, for commands that must work while its API and worker are stopped."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from processors.errors import InputError
from shutterline.settings import as_flags, load_settings, service_settings
from shutterline.stack.servers import SERVERS, end_orphans, stack_server
from shutterline.stack.state import FAILURE, claim, data_folder
from shutterline.stack.supervisor import LOCAL_PARTITIONS
from shutterline.stack.watcher import LOADING_SECONDS


@contextmanager
def stopped_stack(data: str | None) -> Iterator[dict[str, Any]]:
    """Run the servers that `up` would run in a data folder, and give the flags that reach them.

    With no folder given, it runs nothing if the settings already name a service.
    """
    if not data and (named := service_settings()).kafka and named.redis:
        yield {}
        return
    settings, folder = load_settings(), data_folder(data)
    for name in SERVERS:
        if getattr(settings, name) and (folder / name).is_dir():
            raise InputError(
                f"The stack in {folder} has its own {name}, but the settings name another. Remove that setting, "
                f"or move {folder / name} away if the stack no longer uses it."
            )
    with ExitStack() as running:
        running.enter_context(claim(folder))
        end_orphans(folder)
        flags: dict[str, Any] = {"blobs": settings.blobs or str(folder / "blobs")}
        if not settings.kafka and "partitions" not in settings.model_fields_set:
            flags["partitions"] = LOCAL_PARTITIONS
        for name in (name for name in SERVERS if not getattr(settings, name)):
            (folder / name).mkdir(mode=0o700, exist_ok=True)
            server, variables = stack_server(name, folder / name)
            running.callback(server.stop)
            server.start()
            server.wait_ready(LOADING_SECONDS)
            flags |= as_flags(variables)
        yield flags
        (folder / FAILURE).unlink(missing_ok=True)
