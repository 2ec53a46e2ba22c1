"""Connecting to a Ray cluster that is already running. Acinus starts none."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from acinus.errors import AcinusError, UsageError
from acinus.extras import require_extra

CONNECT_S = 10


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """To nothing, if there is no address. A connection that the caller made stays open."""
    if address is None:
        yield
        return
    require_extra("ray", "A cluster")
    head = None if address == "auto" else _host_and_port(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    if ray.is_initialized():
        if head:
            raise UsageError("This process is connected to a Ray cluster already: give auto.")
        yield
        return
    try:
        if head:  # Ray itself would go on trying for many minutes
            socket.create_connection(head, CONNECT_S).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # ray.init also raises errors outside RayError
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UsageError(f"No Ray cluster answers at {address}: {cause.rstrip('.')}.") from error
    try:
        yield
    except ray.exceptions.RayError as error:
        raise AcinusError("The Ray cluster was lost: run the same again to resume.") from error
    finally:
        ray.shutdown()


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise UsageError(
        f"--ray takes auto or the head's HOST:PORT, as ray start prints it, and not {address!r}."
    )
