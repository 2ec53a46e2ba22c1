"""A workstation for the tests, on SQLite and on PostgreSQL, and the people who use it."""

import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import httpx2
import psutil
import psycopg
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import make_url, select

from acinus.batch.isolation import Worker
from acinus.workstation.accounts import credentials, users
from acinus.workstation.accounts.actor import OPERATOR
from acinus.workstation.accounts.passwords import hashed
from acinus.workstation.accounts.preferences import Preferences, set_preferences
from acinus.workstation.jobs.steps import MODEL_PROCESS, Steps
from acinus.workstation.store.database import settings_of
from acinus.workstation.store.schema import BUSY, Slide, User
from acinus.workstation.store.station import open_workstation
from acinus.workstation.viewer.files import check_unchanged
from acinus.workstation.viewer.pixels import Readers
from acinus.workstation.web.app import make_app
from acinus.workstation.web.site import csrf_token

PASSWORD = "a long enough phrase"
ROLES = {
    "admin": "administrator",
    "reader": "pathologist",
    "colleague": "pathologist",
    "technician": "technician",
}
PATIENT = {"accession": "S-1", "patient_name": "Test Patient", "birth_date": "1950-03-28"}
HOSTILE = '<img src=x onerror="document.title=1">{{7*7}} #panic("x") *a* $b$ @c'
BENIGN = {"categories": ["benign"]}
DISTINCT_BYTES = 16
_password_hash = cache(lambda: hashed(PASSWORD))


def cancer(score, **more):
    return {"categories": ["adenocarcinoma"], "gleason_score": score, **more}


@pytest.fixture
def new_postgres():
    """Makes an empty database, and gives its URL."""
    from conftest import require

    server, names = os.environ.get("ACINUS_TEST_POSTGRES"), []
    require(server, "ACINUS_TEST_POSTGRES, a PostgreSQL server's URL")
    with psycopg.connect(server, autocommit=True) as connection:

        def make():
            names.append(f"acinus_test_{uuid.uuid4().hex}")
            connection.execute(f"CREATE DATABASE {names[-1]}")
            return make_url(server).set(database=names[-1]).render_as_string(hide_password=False)

        yield make
        for name in names:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return request.getfixturevalue("new_postgres")() if request.param == "postgresql" else None


class RememberingWorker(Worker):
    """The real model's process, asked once for all the `distinct` copies of a stock slide."""

    def __init__(self, stock):
        super().__init__(MODEL_PROCESS)
        self.stock, self.answers = [slide.read_bytes() for slide in stock], {}

    def ask(self, request, progress):
        file = Path(request["file"])
        content = file.is_file() and file.read_bytes()[:-DISTINCT_BYTES]
        if content not in self.stock or request["model"] != "phantom":
            return super().ask(request, progress)
        check_unchanged(file, request["digest"])
        key = self.stock.index(content), request["mpp"], request["name"]
        if key not in self.answers:
            self.answers[key] = super().ask(request, progress)
        return self.answers[key]


@pytest.fixture(scope="session")
def children(cancer_slide, benign_slide):
    """The processes that open slides, shared because they are slow to start."""
    model = RememberingWorker([cancer_slide, benign_slide])
    with closing(Readers()) as reader, closing(model):
        yield reader, model


@pytest.fixture(scope="session")
def shared_app(tmp_path_factory):
    with open_workstation(tmp_path_factory.mktemp("unused"), create=True) as station:
        app = make_app(station)
        with TestClient(app, "http://localhost") as client:
            yield app, client


@pytest.fixture
def lab(tmp_path, database, children, shared_app, cancer_slide, benign_slide):
    with open_workstation(tmp_path / "data", database, create=True) as station:
        slides = {"cancer": cancer_slide, "benign": benign_slide}
        yield Lab(station, database, children, slides, *shared_app)


class Client:
    """Each call asserts its status, and gives the JSON or, for a refusal, the message."""

    def __init__(self, http, headers):
        self.http, self.headers = http, headers

    def send(self, method, path, status=200, **options):
        headers = self.headers | options.pop("headers", {})
        answer = self.http.request(method, path, headers=headers, **options)
        assert answer.status_code == status, answer.text[:2000]
        return answer

    def call(self, method, path, status=200, /, **body):
        options = {"params": body} if method == "GET" else {"json": body}
        answer = self.send(method, f"/api{path}", status, **options).json()
        return answer if status == 200 else answer["error"]

    def get(self, path, status=200, /, **query):
        return self.call("GET", path, status, **query)

    def post(self, path, status=200, /, **body):
        return self.call("POST", path, status, **body)

    def upload(self, content):
        return self.send("POST", "/api/uploads", content=content).json()["upload"]

    def change(self, case_id, method, path, status=200, /, **body):
        """With the case's current revision."""
        revision = self.get(f"/cases/{case_id}")["revision"]
        return self.call(method, path, status, **{"revision": revision} | body)

    def specimen(self, case_id, index=0):
        return self.get(f"/cases/{case_id}")["specimens"][index]

    def decide(self, case_id, action, diagnosis=None, status=200, index=0, **more):
        specimen = self.specimen(case_id, index)
        stamp = (specimen["suggestion"] or {}).get("stamp", "")
        body = {"action": action, "diagnosis": diagnosis, "suggestion": stamp} | more
        return self.change(
            case_id, "POST", f"/specimens/{specimen['id']}/decisions", status, **body
        )

    def sign(self, case_id, status=200, password=PASSWORD):
        return self.change(case_id, "POST", f"/cases/{case_id}/sign", status, password=password)


class Lab:
    def __init__(self, station, database, children, slides, app, http):
        self.station, self.database, self.app, self.http = station, database, app, http
        self.steps, self.children, self.slides = Steps(station, *children), children, slides
        self.inbox = station.folder.parent / "inbox"
        self.inbox.mkdir()
        state = app.app.state
        state.site = replace(state.site, station=station, import_from=(self.inbox,))
        http.cookies.clear()
        self.nobody = Client(http, {})
        self.tokens, self.logins = {}, {}
        with station.writing() as db:
            settings_of(db).model = "phantom"
            for name, role in ROLES.items():
                new = users.NewUser(username=name, name=f"The {name}", roles=[role])
                user = db.scalar(select(User).filter_by(username=name))
                user = user or users.add_user(db, OPERATOR, new, _password_hash())
                self.tokens[name] = credentials.issue(db, credentials.Kind.TOKEN, user.id)
                self.logins[name] = credentials.issue(db, credentials.Kind.LOGIN, user.id)
                setattr(self, name, Client(http, self.bearer(name)))

    def moved_to(self, station):
        return Lab(station, None, self.children, self.slides, self.app, self.http)

    def bearer(self, name):
        return {"authorization": f"Bearer {self.tokens[name]}"}

    def browsing(self, name):
        """As a logged-in browser."""
        cookie = f"{self.app.app.state.site.cookie}={self.logins[name]}"
        return Client(self.http, {"cookie": cookie, "x-csrf-token": csrf_token(self.logins[name])})

    def prefer(self, **settings):
        with self.station.writing() as db:
            set_preferences(db, OPERATOR, Preferences(**settings))

    def distinct(self, kind):
        """A slide's bytes, unlike any other's."""
        return self.slides[kind].read_bytes() + os.urandom(DISTINCT_BYTES)

    def add(self, what, status=200, *, work=True, **details):
        """Upload `cancer`, `benign` or some bytes. Gives the outcome."""
        upload = self.technician.upload(self.distinct(what) if isinstance(what, str) else what)
        details = PATIENT | {"name": "slide.tiff", "specimen": "A"} | details
        outcome = self.technician.post("/slides", status, upload=upload, **details)
        if work:
            self.work()
        return outcome

    def case(self, *kinds, **details):
        """A case with one specimen for each kind. Gives its id."""
        added = [
            self.add(kind, specimen=name, **details)
            for name, kind in zip("ABCD", kinds, strict=False)
        ]
        return added[0]["case_id"]

    def jobs(self):
        with self.station.reading() as db:
            return db.scalars(select(Slide.job).where(Slide.state.in_(BUSY))).all()

    def work(self):
        for job in self.jobs():
            self.steps.prepare(job)
            self.steps.analyse(job)

    def sql(self, statement):
        with self.station.writing() as db:
            result = db.connection().exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    @property
    def env(self):
        return {"ACINUS_DATABASE_URL": self.database or ""}


class Running:
    """A real `acinus` process that goes on until it is stopped."""

    def __init__(self, folder, arguments, env):
        self.log = folder / f"{uuid.uuid4().hex}.log"
        with self.log.open("wb") as log:
            command = [sys.executable, "-m", "acinus", *map(str, arguments)]
            options = {"cwd": folder, "env": os.environ | env, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(command, **options)

    def printed(self, pattern):
        def found():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return until(found)[1]

    @property
    def address(self):
        return self.printed(r"workstation is at (\S+)")

    def client(self, headers):
        return Client(httpx2.Client(base_url=self.address, timeout=60, trust_env=False), headers)

    def stop(self):
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                process.kill()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(tmp_path):
    started = []

    def run(*arguments, env=()):
        started.append(Running(tmp_path, arguments, dict(env)))
        return started[-1]

    yield run
    for running in started:
        if running.process.poll() is None:
            running.stop()
        assert "Traceback" not in running.log.read_text(), running.log.read_text()


def until(found, seconds=120):
    end = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < end, "it did not happen"
        time.sleep(0.05)
    return value
