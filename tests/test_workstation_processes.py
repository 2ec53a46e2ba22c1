"""Real servers and workers: starting, stopping and being killed."""

import logging
import os
import random
import threading
import time

import httpx2
import psutil
import pytest
from lab import PASSWORD, Client, until
from sqlalchemy.exc import OperationalError

import acinus as api
from acinus.workstation.jobs import worker

KILLS = int(os.environ.get("ACINUS_TEST_KILLS", 20))


def test_killing_servers_and_workers_loses_and_doubles_nothing(lab, start):
    """The batch is topped up, so that every kill finds work in hand. PostgreSQL gets fewer."""
    commands = {
        "server": ("serve", "--data", "data", "--port", 0, "--model", "phantom"),
        "worker": ("worker", "--data", "data"),
    }
    running = {name: start(*command, env=lab.env) for name, command in commands.items()}
    rng, kinds, orphans = random.Random(4), [], []

    def beating():
        return {row[0] for row in lab.sql("SELECT id FROM workers")}

    def busy():
        return lab.sql(
            "SELECT count(*) FROM slides WHERE state IN ('preparing', 'queued', 'analysing')"
        )[0][0]

    def top_up(wanted):
        for _ in range(wanted - busy()):
            kinds.append(rng.choice(["cancer", "benign"]))
            lab.add(kinds[-1], accession=f"S-{len(kinds)}", work=False)

    until(lambda: len(beating()) == 2)
    for kill in range(max(2, KILLS // 5) if lab.database else KILLS):
        top_up(12)
        known, name = beating(), ("server", "worker")[kill % 2]
        time.sleep(rng.uniform(0, 1.2))
        top_up(2)
        orphans += psutil.Process(running[name].process.pid).children()
        running[name].process.kill()
        running[name].process.wait()
        running[name] = start(*commands[name], env=lab.env)
        until(lambda known=known: beating() - known)

    until(lambda: not busy())
    cases = lab.reader.get("/cases", sort="oldest", size=500)["cases"]
    assert [case["suggested"] for case in cases] == [
        {"cancer": "3+4"}.get(kind, kind) for kind in kinds
    ]
    once_each = [(number,) for number in range(1, len(kinds) + 1)]
    assert lab.sql("SELECT slide_id FROM analyses ORDER BY 1") == once_each
    assert (
        lab.sql("SELECT case_id FROM audit WHERE action = 'analysis.finished' ORDER BY 1")
        == once_each
    )
    assert api.verify_audit(lab.station).faults == ()
    until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in orphans))


@pytest.mark.parametrize("database", [None])
def test_a_slide_waits_out_an_outage_that_is_logged_once(lab, monkeypatch, caplog):
    prepare, outage, stop = worker.Steps.prepare, list(range(3)), threading.Event()

    def failing(steps, job):
        if outage:
            raise OperationalError("", outage.pop(), Exception("it is away"))
        prepare(lab.steps, job)

    monkeypatch.setattr(worker.Steps, "prepare", failing)
    monkeypatch.setattr(worker, "BEAT_EVERY_S", 0)
    monkeypatch.setattr(logging.getLogger("acinus.store"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("acinus.store"), "propagate", False)
    lab.add("benign", stain="p63", work=False)
    (working := threading.Thread(target=worker.run_worker, args=(lab.station, stop))).start()
    try:
        until(lambda: not lab.jobs())
    finally:
        stop.set()
        working.join()
    assert lab.sql("SELECT state FROM slides") == [("not_he",)]
    assert caplog.messages.count("The database cannot be used: it is away.") == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows has no request to stop, only a kill")
@pytest.mark.parametrize("database", [None])
def test_a_stopped_server_finishes_its_slides_when_it_starts_again(lab, start):
    for number in range(6):
        lab.add("cancer", accession=f"S-{number}", work=False)
    command = "serve", "--data", "data", "--port", 0
    server = start(*command, env=lab.env)
    until(lambda: lab.sql("SELECT 1 FROM slides WHERE state = 'analysing'"))
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert lab.sql("SELECT * FROM workers") == []
    client = start(*command, env=lab.env).client(lab.bearer("reader"))
    until(lambda: not client.get("/queue")["busy"])
    assert [case["suggested"] for case in client.get("/cases")["cases"]] == ["3+4"] * 6


def test_a_first_start_listens_on_the_loopback_and_prints_a_link_that_works_once(start, acinus):
    server = start("serve", "--port", 0, "--no-worker")
    link, client = server.printed(r"/setup\?link=(\S+)"), server.client({})
    [socket] = psutil.Process(server.process.pid).net_connections()
    assert socket.laddr.ip == "127.0.0.1"
    client.get("/cases", 401)
    account = {"username": "first", "name": "First", "password": PASSWORD}
    client.post("/setup", 403, link="guess", **account)
    client.post("/setup", link=link, **account)
    assert [user["roles"] for user in client.get("/users")] == [["administrator"]]
    client.post("/setup", 403, link=link, **account | {"username": "second"})
    assert "another --port" in acinus("serve", "--port", socket.laddr.port).stderr
    assert "--url" in acinus("serve", "--host", "0.0.0.0").stderr


def test_the_demo_opens_logged_in_and_grades_added_slides_with_the_starter(start, cancer_slide):
    demo = start("demo")
    link, password = demo.printed(r"(http\S+/enter\S+)"), demo.printed(r"password is (\S+)")
    http = httpx2.Client(
        base_url=link.partition("/enter")[0], follow_redirects=True, timeout=60, trust_env=False
    )
    page = http.get(link).text
    assert page.count("Synthetic") == 3
    assert httpx2.get(link, trust_env=False).status_code == 403
    client = Client(http, {"x-csrf-token": page.split('name="csrf" content="')[1][:64]})
    added = client.post(
        "/slides", upload=client.upload(cancer_slide.read_bytes()), name="mine.tiff"
    )
    until(lambda: not client.get("/queue")["busy"])
    assert [case["suggested"] for case in client.get("/cases", q="demo")["cases"]] == [
        "4+5",
        "3+3",
        "benign",
    ]
    assert client.specimen(added["case_id"])["suggestion"]["models"][0]["name"] == "starter"
    client.decide(1, "accept")
    client.sign(1, password=password)
    assert (
        "Synthetic case"
        in client.get("/cases/1/report.fhir")["entry"][0]["resource"]["text"]["div"]
    )
    assert "Synthetic cases are never" in client.get("/training-set.zip", 422)
