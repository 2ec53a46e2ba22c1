"""A running workstation for the benchmarks, and a client that costs little time itself."""

import http.client
import json
import os
import re
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import make_url
from timing import ACINUS

import acinus
from acinus.workstation.accounts import credentials, users
from acinus.workstation.accounts.actor import OPERATOR, Role
from acinus.workstation.accounts.passwords import hashed
from acinus.workstation.store.station import Station

PASSWORD = "only for the benchmark"


class Client:
    def __init__(self, port: int, headers: dict[str, str]) -> None:
        self.port, self.headers = port, headers
        self._connection = http.client.HTTPConnection("127.0.0.1", port, blocksize=2**20)

    def another(self) -> Client:
        return Client(self.port, self.headers)

    def send(self, method: str, path: str, body: Any = None, **headers: str) -> bytes:
        self._connection.request(method, path, body, self.headers | headers)
        answer = self._connection.getresponse()
        content = answer.read()
        assert answer.status == 200, content[:500]
        return content

    def get(self, path: str) -> Any:
        return json.loads(self.send("GET", path))

    def post(self, path: str, **body: Any) -> Any:
        kind = {"content-type": "application/json"}
        return json.loads(self.send("POST", path, json.dumps(body), **kind))

    def wait_for_analyses(self) -> None:
        while self.get("/api/queue")["busy"]:
            time.sleep(0.1)


@contextmanager
def running(
    *arguments: object, printing: str, database: str | None = None
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """An `acinus` process, once it has printed something that matches."""
    command = [*ACINUS, *map(str, arguments)]
    env = os.environ | {"ACINUS_DATABASE_URL": database or ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            assert process.stdout
            yield (
                process,
                next(filter(None, (re.search(printing, line) for line in process.stdout)))[1],
            )
        finally:
            process.terminate()


@contextmanager
def workstation(
    folder: Path, inbox: Path, database: str | None = None
) -> Iterator[tuple[Station, Client, int]]:
    """Its data, a logged-in client and the server's process id."""
    with acinus.open_workstation(folder, database, create=True) as station:
        with station.writing() as db:
            new = users.NewUser(username="bench", name="Benchmark", roles=list(Role))
            user = users.add_user(db, OPERATOR, new, hashed(PASSWORD))
            login = credentials.issue(db, credentials.Kind.LOGIN, user.id)
            token = credentials.issue(db, credentials.Kind.TOKEN, user.id)
        headers = {"cookie": f"acinus-{station.id}={login}", "authorization": f"Bearer {token}"}
        command = "serve", "--data", folder, "--port", 0, "--import-from", inbox
        with running(*command, printing=r"is at \S+:(\d+)", database=database) as (server, port):
            yield station, Client(int(port), headers), server.pid


def databases() -> Iterator[tuple[str, str | None]]:
    """SQLite, and a new PostgreSQL database if ACINUS_TEST_POSTGRES names a server."""
    yield "SQLite", None
    if server := os.environ.get("ACINUS_TEST_POSTGRES"):
        name = f"acinus_bench_{uuid.uuid4().hex}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            try:
                yield "PostgreSQL", make_url(server).set(database=name).render_as_string(False)
            finally:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
