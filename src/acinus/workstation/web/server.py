"""Running the workstation: the web server, and unless asked otherwise a worker beside it."""

import logging
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from acinus.errors import AcinusError, UsageError
from acinus.models.folder import DEFAULT_MODEL, load_model
from acinus.workstation.accounts.users import needs_setup, setup_link
from acinus.workstation.store import audit
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.station import Station
from acinus.workstation.web.app import make_app
from acinus.workstation.web.guard import LOOPBACK

log = logging.getLogger("acinus.web")


def serve(
    station: Station,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    url: str | None = None,
    model: str | Path = DEFAULT_MODEL,
    import_from: Sequence[str | Path] = (),
    worker: bool = True,
    ready: Callable[[str, str | None], None] = lambda *links: print(*filter(None, links)),
) -> None:
    """Serve until interrupted. `ready` is given the address and, at first, the set-up link."""
    url, folders = _public_url(host, url), list(map(Path, import_from))
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder to import from.")
    loaded = load_model(model)
    loaded.check_grades_prostate()
    app = make_app(station, folders, url)
    settings = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # addresses hold searches for patients, and one-time links
        server_header=False,
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=3,
    )
    server, stop = uvicorn.Server(settings), threading.Event()
    working = threading.Thread(target=_work, args=(station, stop, server), daemon=True)
    with _listening(host, port) as listener:
        own = f"[{host}]" if ":" in host else host
        address = url or f"http://{own}:{listener.getsockname()[1]}"
        with station.writing() as db:
            settings_of(db).model = loaded.address
            audit.record(db, audit.SERVER, "server.started", "workstation", model=loaded.sha256)
            link = f"{address}/setup?link={setup_link(db)}" if needs_setup(db) else None
        if worker:
            working.start()
        ready(address, link)
        with suppress(KeyboardInterrupt):
            server.run([listener])
    if stop.is_set():
        raise AcinusError("The worker has stopped, and the server with it.")
    stop.set()
    if worker:
        working.join(10)


def _work(station: Station, stop: threading.Event, server: uvicorn.Server) -> None:
    from acinus.workstation.jobs.worker import run_worker  # DBOS is slow to load

    try:
        run_worker(station, stop)
    finally:
        stop.set()
        server.should_exit = True


def _public_url(host: str, url: str | None) -> str | None:
    if url is None:
        if host not in LOOPBACK:
            raise UsageError(
                "To serve other computers, give the address that people will type with --url, "
                "such as https://acinus.example.org behind a TLS proxy."
            )
        return None
    try:
        parts = urlsplit(url.lower().rstrip("/"))
        plain = parts.hostname and parts.port != 0 and not (parts.path or parts.query)
    except ValueError:
        plain = False
    if not plain or parts.scheme not in ("http", "https"):
        raise UsageError("--url is a scheme and a host, such as https://acinus.example.org.")
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        log.warning("Without https, passwords and patients' data cross the network unencrypted.")
    return parts.geturl()


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise UsageError(f"{host}:{port} cannot be used ({cause}): try another --port.") from error
    # Only for a socket that names TCP does asyncio send small answers without delay.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())
