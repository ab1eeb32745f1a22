"""Structured logs on standard error: JSON Lines, or plain columns on a terminal."""

import logging
import sys
from typing import Any

import structlog


def configure_logs(level: str) -> None:
    shared: list[Any] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
        # Plain tracebacks: the richer ones show local variables, which hold secrets and positions.
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in "streams", "shutterline", "models":
        logging.getLogger(package).setLevel(level.upper())
    # These repeat each outage and rebalance many times a second; the stages report them once.
    for library in "aiokafka", "librdkafka", "mode":
        logging.getLogger(library).setLevel(logging.WARNING if level == "debug" else logging.CRITICAL)
    for faust in "faust", "streams.runtime.driver":  # its services log under the module that defines them
        logging.getLogger(faust).setLevel(logging.INFO if level == "debug" else logging.ERROR)
