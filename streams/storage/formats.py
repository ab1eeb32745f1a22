"""The version of what Shutterline stores and publishes."""

from processors.errors import InputError

FORMAT = 1


def check_format(found: int, what: str) -> None:
    if found > FORMAT:
        raise InputError(f"{what} has format {found}, but this release reads up to {FORMAT}. Upgrade Shutterline.")
