import socket
from datetime import timedelta

import pytest
from click.testing import CliRunner

from codabot.cli.main import main
from codabot.config import paths
from codabot.service import bot_status
from codabot.tasks.basics import utcnow
from codabot.web import server, tokens
from tests.support.waiting import until
from tests.web.stage import Stage

HTML = {"Accept": "text/html"}


def run(*arguments):
    return CliRunner().invoke(main, ["open", *map(str, arguments)])


def test_only_the_manifest_and_health_are_open(stage):
    stranger, task = stage.client(), stage.plan()
    manifest = stranger.get("/").json()
    assert (manifest["name"], manifest["links"]["tasks"]) == ("codabot", "/api/tasks")
    assert stranger.get("/api/health").json() == {"status": "ok", "version": manifest["version"]}
    assert stranger.get("/", headers=HTML).headers["location"] == "/ui"
    assert {stage.http.get(link).status_code for link in manifest["links"].values()} == {200}

    routes = stage.http.get("/api/openapi.json").json()["paths"]
    closed = [(method, path) for path in routes.keys() - {"/", "/api/health"} for method in routes[path]]
    closed += [("get", path) for path in ("/ui", stage.page(task), "/static/page.js", "/api/openapi.json")]
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        answers = [stranger.request(method, path, headers=headers) for method, path in closed]
        assert {answer.status_code for answer in answers} == {401}
    assert "codabot open" in stranger.get("/ui", headers=HTML).text


def test_another_host_or_origin_is_refused_even_with_the_token(stage):
    for host in ("example.com", "127.0.0.1.example.com", "localhost:80@example.com", ""):
        assert stage.http.get("/api/health", headers={"Host": host}).status_code == 403
    for origin in ("https://example.com", "http://127.0.0.1:1", "null"):
        assert (
            stage.http.post("/api/tasks", json={"text": "x"}, headers={"Origin": origin}).status_code == 403
        )
    assert stage.http.get("/api/tasks").json()["items"] == []
    forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert stage.http.get("/api/tasks", headers=forwarded).status_code == 200

    for answer in (stage.http.get("/ui"), stage.http.get("/nothing"), stage.client().get("/ui")):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_link_signs_one_browser_in(stage):
    task = stage.plan()
    link = run("--print", "--repo", stage.root, "task").stdout.strip()
    assert tokens.token() not in link
    browser = stage.client()
    answer = browser.get(link)
    cookie = answer.headers["set-cookie"]
    assert answer.headers["location"] == stage.page(task)
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert tokens.token() not in cookie
    assert browser.get("/api/tasks").status_code == 200
    assert browser.get(link).status_code == 303
    assert stage.client().get(link).status_code == 401

    assert browser.post("/ui/queue", data={"paused": "true"}).status_code == 403
    assert not stage.service.paused
    assert browser.post("/ui/queue", data={"paused": "true"}, headers={"Origin": stage.url}).is_success
    assert stage.service.paused

    assert browser.get(tokens.signed_in_url("//example.com")).headers["location"] == "/ui"
    for ticket in (tokens.ticket(utcnow() - timedelta(minutes=11)), "", "é.é", *browser.cookies.values()):
        assert stage.client().get("/sign-in", params={"ticket": ticket}).status_code == 401

    paths.web_token_file().unlink()
    assert browser.get("/api/tasks").status_code == stage.http.get("/api/tasks").status_code == 401


@pytest.mark.parametrize("saved", ["{}", "{}\n", "\ufeff{}\r\n\r\n"])
def test_a_token_file_reads_the_same_however_it_was_saved(saved):
    made = run("--token").stdout.strip()
    assert paths.web_token_file().stat().st_mode & 0o777 == 0o600
    paths.web_token_file().write_bytes(saved.format(made).encode())
    assert tokens.token() == made


def test_an_emptied_token_file_does_not_open_the_door():
    tokens.token()
    paths.web_token_file().write_text("\n")
    assert len(tokens.token()) > 40


def test_open_says_when_no_bot_runs():
    assert "Run `codabot start`" in run().stderr


def test_a_busy_port_is_reported_and_taken_once_free(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "RETRY_SECONDS", 0.02)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with Stage(tmp_path, port=port) as stage:
            assert f"port {port} is in use" in bot_status.running().troubles["web"]
            assert "web.port" in run().stderr
            taken.close()
            url = until(lambda: bot_status.running().url)
            assert url == f"http://127.0.0.1:{port}"
            assert stage.http.get(f"{url}/api/health").json()["status"] == "ok"


def test_no_route_reads_outside_the_docs(stage, tmp_path):
    (outside := tmp_path / "outside.md").write_text("private words")
    stage.commit({"docs/note.md": "# Fine", "private.md": "private words"})
    (stage.root / "docs/link.md").symlink_to(outside)
    stage.repo.index.refresh()
    assert (
        stage.http.get("/api/knowledge/document", params={"path": "docs/note.md"}).json()["title"] == "Fine"
    )
    for path in (
        "private.md",
        "docs/../private.md",
        "../outside.md",
        str(outside),
        "docs/link.md",
        "docs/\0",
    ):
        assert stage.http.get("/api/knowledge/document", params={"path": path}).status_code == 404
    task = stage.plan()
    for path in (
        f"/ui/knowledge/{stage.repo.key}/..%2Foutside.md",
        "/static/..%2Ftokens.py",
        f"/api/tasks/{task.id}/log?cursor=../..:0",
        f"{stage.page(task, 'changes')}?file=private.md",
    ):
        assert stage.http.get(path).status_code in (404, 422)
