"""Accounts, logins, and what guards every request."""

import re
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from lab import HOSTILE, PASSWORD, Client
from sqlalchemy import update

from acinus.workstation.store.schema import Attempt, Credential, now
from acinus.workstation.web import pages
from acinus.workstation.web.api import accounts, cases, imports, oversight, reports, slides
from acinus.workstation.web.app import make_app


def log_in(lab, username, password=PASSWORD, status=200):
    answer = lab.nobody.send(
        "POST", "/api/login", status, json={"username": username, "password": password}
    )
    lab.http.cookies.clear()
    if status != 200:
        return answer.json()["error"]
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie
    return Client(
        lab.http, {"cookie": cookie.partition(";")[0], "x-csrf-token": answer.json()["csrf"]}
    )


def routes(*modules):
    for route in (route for module in modules for route in module.router.routes):
        path = route.path.replace("{name}", "label").replace("{form}", "pdf")
        yield next(iter(route.methods)), re.sub(r"{\w+}", "1", path)


def test_every_route_needs_a_login_and_every_change_the_csrf_token(lab):
    lab.case("cancer")
    api = list(routes(accounts, cases, imports, oversight, reports, slides))
    assert len(api) > 40
    careless = Client(lab.http, {"cookie": lab.browsing("admin").headers["cookie"]})
    for method, path in api:
        lab.nobody.send(method, f"/api{path}", 401, json={})
        lab.nobody.send(
            method,
            f"/api{path}",
            401,
            json={},
            headers={"authorization": f"Bearer {lab.logins['admin']}"},
        )
        if method != "GET":
            assert "reload" in careless.send(method, f"/api{path}", 403, json={}).text
    for _, path in routes(pages):
        assert (
            lab.nobody.send("GET", path, 303, follow_redirects=False)
            .headers["location"]
            .startswith("/login")
        )
        assert "<script>" not in lab.browsing("admin").send("GET", path).text


def test_other_hosts_and_origins_and_large_requests_are_refused(lab):
    for host in ("evil.example", "localhost.evil.example", "evil@localhost", "[", ""):
        lab.reader.send("GET", "/api/cases", 400, headers={"host": host})
    lab.reader.send("GET", "/api/cases", headers={"host": "[::1]:8000"})
    login = {"username": "reader", "password": PASSWORD}
    for origin in ("http://evil.example", "http://localhost:81", "null"):
        lab.nobody.send("POST", "/api/login", 403, json=login, headers={"origin": origin})
    lab.nobody.send(
        "POST",
        "/api/login",
        422,
        content=str(login).replace("'", '"'),
        headers={"content-type": "text/plain"},
    )
    lab.nobody.send("POST", "/api/login", 413, json=login | {"password": "x" * 2**20})
    json = {"content-type": "application/json"}
    assert lab.http.post("/api/login", content="[" * 100_000, headers=json).status_code in (
        400,
        422,
    )
    lab.nobody.send(
        "POST", "/api/login", 422, content=r'{"username": "\ud800", "password": ""}', headers=json
    )
    for answer in (lab.nobody.send("GET", "/login"), lab.nobody.send("GET", "/nowhere", 404)):
        assert "default-src 'none'; script-src 'self';" in answer.headers["content-security-policy"]
        assert "unsafe" not in answer.headers["content-security-policy"]
        assert answer.headers["cache-control"] == "no-store"
    for target in ("//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil.example"):
        assert 'data-then="/"' in lab.nobody.send("GET", "/login", params={"next": target}).text


def test_behind_tls_the_public_name_is_served_and_the_cookie_is_secure(lab):
    http = TestClient(make_app(lab.station, url="https://acinus.test"), "https://acinus.test")
    answer = http.post(
        "/api/login",
        json={"username": "reader", "password": PASSWORD},
        headers={"origin": "https://acinus.test"},
    )
    assert "Secure" in answer.headers["set-cookie"]
    assert http.get("/api/cases").status_code == 200


def test_wrong_passwords_are_recorded_and_throttled(lab):
    unknown = log_in(lab, "my secret typed here", status=401)
    for _ in range(5):
        assert log_in(lab, "Reader", "guess", 401) == unknown
    assert "try again in 5 minutes" in log_in(lab, "reader", status=429)
    log_in(lab, "colleague")
    failed = lab.admin.get("/audit", action="login.failed")
    assert [entry["actor"] for entry in failed] == ["reader"] * 5 + ["(not logged in)"]
    assert "secret" not in str(failed)
    with lab.station.writing() as db:
        db.execute(update(Attempt).values(at=now() - timedelta(minutes=6)))
    log_in(lab, "READER").get("/cases")
    with lab.station.writing() as db:
        db.add_all(Attempt(account=str(number), address="testclient") for number in range(30))
    log_in(lab, "colleague", status=429)


def test_a_login_ends_when_idle_or_logged_out_and_polling_keeps_none_alive(lab):
    def idle(minutes):
        with lab.station.writing() as db:
            for credential in db.query(Credential):
                credential.used -= timedelta(minutes=minutes)

    busy, polling = lab.browsing("reader"), lab.browsing("colleague")
    idle(20)
    busy.get("/cases")
    polling.send("GET", "/", headers={"x-background": "true"})
    idle(20)
    assert "idle" in polling.get("/cases", 401)
    lab.colleague.get("/cases")
    busy.post("/logout")
    busy.get("/cases", 401)


def test_accounts_are_made_by_link_and_disabled_but_never_reused(lab):
    admin, new = (
        lab.browsing("admin"),
        {"username": "New.One", "name": HOSTILE, "roles": ["pathologist"]},
    )
    lab.browsing("reader").post("/users", 403, **new)
    lab.admin.post("/users", 401, **new)  # a token manages no accounts
    link = admin.post("/users", **new)["link"]
    log_in(lab, "new.one", "", 401)
    assert (
        HOSTILE not in lab.nobody.send("GET", link).text + admin.send("GET", "/administration").text
    )
    secret = link.partition("=")[2]
    assert "characters" in lab.nobody.post("/welcome", 422, link=secret, password="short")
    lab.nobody.post("/welcome", link=secret, password="cafe\u0301 au lait")
    lab.nobody.post("/welcome", 403, link=secret, password=PASSWORD)

    person = log_in(lab, "new.one", "café au lait")
    person.post("/tokens", 403, label="LIS", password="wrong")
    token = person.post("/tokens", label="LIS", password="café au lait")["token"]
    program = Client(lab.http, {"authorization": f"Bearer {token}"})
    program.get("/cases")
    assert token not in str(lab.sql("SELECT * FROM credentials") + lab.sql("SELECT * FROM audit"))
    admin.call("PATCH", "/users/5", disabled=True)
    for client in (person, program):
        client.get("/cases", 401)
    log_in(lab, "new.one", "café au lait", 401)
    assert "taken" in admin.post("/users", 409, **new)
    assert "last administrator" in admin.call("PATCH", "/users/1", 409, roles=["technician"])


def test_a_new_password_ends_the_other_logins_and_the_tokens(lab):
    here = log_in(lab, "reader")
    here.call("PUT", "/password", 403, old="wrong", password="another long phrase")
    here.call("PUT", "/password", old=PASSWORD, password="another long phrase")
    lab.http.cookies.clear()
    for client in (lab.reader, lab.browsing("reader")):
        client.get("/cases", 401)
    log_in(lab, "reader", "another long phrase")


@pytest.mark.parametrize(
    ("path", "allowed"),
    [("/quality", "admin reader"), ("/audit", "admin"), ("/administration", "admin")],
)
def test_pages_go_by_role(lab, path, allowed):
    for name in ("admin", "reader", "technician"):
        lab.browsing(name).send("GET", path, 200 if name in allowed else 403)


def test_accounts_from_the_command_line(acinus, database, tmp_path):
    def users(*arguments, **options):
        return acinus("users", *arguments, env={"ACINUS_DATABASE_URL": database or ""}, **options)

    assert "not a workstation's data folder" in users("list").stderr
    assert users("add", "first", "--role", "administrator", input=f"{PASSWORD}\r\n").returncode == 0
    assert "last administrator" in users("change", "first", "--disable").stderr
    assert len(users("token", "first").stdout.strip()) > 40
    assert (tmp_path / "acinus-data").stat().st_mode & 0o077 == 0
