"""The names that release 94cfffd offered are a set that may only grow."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import codabot
from tests.release import installation, surface
from tests.release.installation import recorded
from tests.support.waiting import until

PINNED = recorded("surface")
PACKAGE = Path(codabot.__file__).parent


def gone(kind, present):
    return sorted(set(PINNED[kind]) - set(present))


def test_commands_and_flags():
    """They include those that installed plugins and services run, such as `service run`."""
    assert gone("commands", surface.commands()) == []


def test_settings_keys():
    assert gone("settings", surface.settings()) == []


def test_mcp_tools(world):
    assert gone("mcp", surface.mcp_tools(world, "-m", "codabot", "mcp")) == []


def test_the_scripts_that_running_jobs_and_bots_start_by_path(world):
    ask_server = PACKAGE / "agents/ask_server.py"
    assert {"ask", "ask question"} <= set(surface.mcp_tools(world, "-I", "-S", ask_server, world.folder))

    (folder := world.folder / "run").mkdir()
    command = {"argv": ["echo", "ran"], "cwd": str(folder), "time_limit": 100, "silence": None}
    command |= {"final_events": [], "one_stream": False, "turnstile": None, "owner": None}
    (folder / "command.json").write_text(json.dumps(command))
    (folder / "stdin").touch()
    supervisor = [sys.executable, "-I", "-S", PACKAGE / "runner/supervisor.py", folder]
    subprocess.run(supervisor, env=world.env, check=True, start_new_session=True)
    assert json.loads((folder / "exit.json").read_text())["code"] == 0
    assert (folder / "stdout").read_text() == "ran\n"


@pytest.mark.thorough
def test_json_keys_of_the_listings_that_change_with_the_time_and_the_machine(world):
    installation.unpack(world)
    world.write({"docs/solutions/money/broken.md": "---\ntitle: [\n---\n"})
    for command, keys in PINNED["json"].items():
        printed = json.loads(world.cli(*command.split(), "--json", ok=None).stdout)
        assert keys and set(keys) <= set(surface.json_keys(printed, command))


@pytest.mark.thorough
def test_slash_verbs_routes_and_api_schemas(world):
    installation.unpack(world)
    world.start()
    for verb, *flags in map(str.split, PINNED["slash"]):
        before = len(world.slack.ephemerals)
        world.slack.slash(f"help {verb}")
        answer = until(lambda before=before: world.slack.ephemerals[before:], verb)[0].content
        assert all(word in answer for word in (f"/coda {verb}", *flags)), answer

    client = surface.web_client(world)
    assert gone("api", surface.api(client.get("/api/openapi.json").json())) == []
    key, outputs = world.repo_state().name, recorded("outputs")
    tasks = [f"/ui/tasks/{key}/{row['id']}" for row in outputs["status --all"]]
    whole = next(page for page in tasks if page.endswith("make-add-add"))
    pages = ["/ui", "/ui/usage", "/ui/knowledge", "/ui/transcripts", *tasks]
    pages += [f"{whole}/{part}" for part in ("plan", "changes", "log", "log.txt", "plan.md", "change.diff")]
    pages.append(f"/ui/knowledge/{key}/docs/solutions/money/rounding.md")
    pages += [f"/ui/transcripts/{row['id']}" for row in outputs["transcripts list"]]
    assert {page: client.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
    for stream in ("/ui/changes", f"{whole}/log/stream"):
        with client.stream("GET", stream) as response:
            assert response.headers["content-type"].startswith("text/event-stream"), stream
    for form in ("/ui/tasks", "/ui/queue", f"{whole}/decisions"):
        assert client.post(form).status_code not in (404, 405, 500), form
