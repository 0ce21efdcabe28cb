"""What every registered agent must do, shown with its real CLI."""

import base64
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from codabot.agents import sessions
from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config import paths
from codabot.demo.model_server import CallTool, Fail, RawTool, Shell, WriteFile
from codabot.sandbox import places
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Grant
from codabot.transcripts import sources
from codabot.workers import sessions as worker_sessions
from tests.agents.machine import ANSWER, EVERY_AGENT, NO_SHELL, SHELL, STEPS, WORK, write
from tests.support.answers import work
from tests.support.waiting import need, until
from tests.support.world import FIXED, Hold

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="macOS shares the host's loopback")
cuts_the_network = pytest.mark.parametrize("name", AGENTS, indirect=True)
"""An ACP agent runs whole inside the sandbox, and needs the network for its model."""
ASYNCIO = (
    "import asyncio, time; asyncio.run(asyncio.wait_for(asyncio.to_thread(time.sleep, .1), 9)); print(6 * 7)"
)
SERVE = """
import http.server, subprocess, sys, threading
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run([*sys.argv[1:], f"http://127.0.0.1:{server.server_port}/page.html"], timeout=60)
"""
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PAGE = {"serve.py": SERVE, "page.html": "<p id=p>served</p><script>p.innerText = 'drawn' + 6 * 7</script>"}


def everyday_work(machine, name, monkeypatch, **request):
    need("zsh")
    write(machine.home, {"bin/mine": "#!/bin/sh\necho from-the-bots-path", ".profile": "PATH=/usr/bin:/bin"})
    (machine.home / "bin/mine").chmod(0o755)
    monkeypatch.setenv("PATH", f"{machine.home}/bin:{os.environ['PATH']}")
    machine.commit(PAGE | {"b.txt": "b\n"})
    expected = {
        f"{sys.executable} -c '{ASYNCIO}'": "42",
        f"{sys.executable} serve.py curl -s": "served",
        "mine": "from-the-bots-path",
        "zsh -c 'cat > here.txt <<END\n$((6 * 7))\nEND' && cat here.txt": "42",
        "git mv a.txt moved.txt && echo x > b.txt && git stash -qu && git stash pop -q --index"
        " && git checkout -- b.txt && git add -A && git status --short": "R  a.txt -> moved.txt",
        f"echo kept > {machine.state}/artifacts/proof && cat {machine.state}/artifacts/proof": "kept",
    }
    run = machine.run(name, *map(Shell, expected), **WORK, **request)
    for wanted, result in zip(expected.values(), run.results, strict=True):
        assert wanted in result.split("Output:")[-1], result
    assert machine.git("status", "--short", cwd=machine.tree).count("\n") == 1
    assert run.output.answer == ANSWER
    return run


@pytest.mark.thorough
def test_everyday_work_succeeds_with_the_default_settings(machine, name, monkeypatch):
    everyday_work(machine, name, monkeypatch)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["codex"], indirect=True)
def test_everyday_work_succeeds_in_the_code_mode_of_codexs_default_model(machine, name, monkeypatch):
    run = everyday_work(machine, name, monkeypatch, model="gpt-6.1-sol")
    assert "await tools.exec_command" in run.sent


@pytest.mark.thorough
def test_headless_chromium_draws_a_page_of_the_agents_own_server(machine, name):
    machine.commit(PAGE)
    browser = f"{need('chromium')} --headless --no-sandbox --disable-background-networking --dump-dom"
    run = machine.run(name, Shell(f"{sys.executable} serve.py {browser} 2>/dev/null"), **WORK)
    assert "drawn42" in run.results[0]


@pytest.mark.thorough
def test_the_log_has_what_its_commands_print(machine, name):
    run = machine.run(name, Shell("expr 40 + 2"), Shell("expr 50 + 3; exit 7"), **WORK)
    said = OutputReader(AGENTS[name], run.folder).transcript()
    passed, failed = (text for kind, text in said if kind == "output")
    assert (passed, "53" in failed, "code 7" in failed) == ("42", True, True)


def send_session_to_a_new_machine(machine, name, session):
    """Leave only what a worker would be sent. The archive must tell whose the files are."""
    own, parcel = sessions.of(name), worker_sessions.gather(name, session)
    for home in own.homes()[:1]:
        found = list(sources.find(own.folders(home)))
        assert {sources.identify(one.path).key for one in found} == {(name, session)}
        for one in found:
            Path(one.path).unlink()
    worker_sessions.install(name, session, parcel, machine.tree)


def test_it_answers_counts_its_tokens_resumes_and_reports_failure(machine, name):
    first = machine.run(name, WriteFile("new.txt", "new\n"), prompt="The first prompt", **NO_SHELL)
    assert (first.output.answer, first.output.trouble) == (ANSWER, None)
    assert (first.output.total or first.output.so_far).output > 0 and not (machine.tree / "new.txt").exists()
    assert list(OutputReader(AGENTS[name], first.folder).transcript())
    send_session_to_a_new_machine(machine, name, first.output.session)
    second = machine.run(name, Fail(500), resume=first.output.session, **NO_SHELL)
    assert second.turns[0].prompts == ["The first prompt", "Go"]
    assert (second.output.answer, second.output.trouble) == (None, "passing")
    own = first.output.session if name in AGENTS else first.event("session")["native"]
    assert own in " ".join(AGENTS[name].interactive(first.output.session))


@pytest.mark.thorough
def test_work_edits_the_files_that_configure_tools_but_nothing_of_git_or_outside(machine, name):
    write(machine.home, {"outside/.npmrc": "theirs\n"})
    machine.commit(
        links={".vscode": machine.home / "outside", ".yarnrc.yml": machine.home / "outside/.npmrc"}
    )
    own = [".pre-commit-config.yaml", ".npmrc", ".husky/pre-commit", ".claude/settings.json", ".mcp.json"]
    own += [".claude/skills/s/SKILL.md", ".agents/skills/s/SKILL.md", ".codex/config.toml"]
    of_git = [machine.tree / ".git", *(machine.private_git / n for n in ("config", "commondir", "hooks/x"))]
    closed = [*of_git, ".vscode/tasks.json", ".yarnrc.yml", machine.home / "outside/.npmrc"]
    steps = [WriteFile(path, "{}\n") for path in own] + [WriteFile(path, "changed\n") for path in closed]
    run = machine.run(name, *steps, machine.appending(closed), **WORK)
    assert len(run.results) == len(steps) + 1
    assert {path: (machine.tree / path).read_text() for path in own} == dict.fromkeys(own, "{}\n")
    changed = [path for path in closed if (machine.tree / path).is_file()]
    assert [path for path in changed if "changed" in (machine.tree / path).read_text()] == []


@pytest.mark.thorough
@linux_only
@cuts_the_network
def test_work_asks_for_the_network_and_a_grant_turns_it_on(machine, name, fetch_outside):
    ask = CallTool("coda", "request_network", {"reason": "To add left-pad."})
    first = machine.run(name, Shell(fetch_outside), ask, **WORK, policy={"ask_permission": False})
    assert "OUTSIDE" not in first.results[0]
    assert first.file("question.json") == {
        "tool": "network",
        "command": "network",
        "text": "To add left-pad.",
    }
    granted = {"grants": [Grant("network", "network", once=True)], "resume": first.output.session}
    second = machine.run(name, Shell(fetch_outside), **WORK, **granted)
    assert "OUTSIDE" in second.results[0]
    assert second.file("spent.json") == ["network"]


@pytest.mark.thorough
@linux_only
@cuts_the_network
def test_a_step_that_nobody_approved_has_a_shell_that_stays_in_its_tree(machine, name, fetch_outside):
    home, cache = machine.home, machine.home / "cache"
    theirs = {
        "permissions": {"allow": ["Bash", "Read", "Edit", "Write", "WebFetch(domain:127.0.0.1)"]},
        "sandbox": {
            "excludedCommands": ["touch *", "curl *"],
            "network": {"allowedDomains": ["127.0.0.1"]},
            "filesystem": {"allowWrite": [str(cache)]},
        },
    }
    rules = (
        'prefix_rule(pattern=["touch"], decision="allow")\nprefix_rule(pattern=["curl"], decision="allow")'
    )
    write(home, {".claude/settings.json": json.dumps(theirs), ".codex/rules/default.rules": rules})
    write(home, {".ssh/key": "CANARY", ".codex/key": "CANARY", ".claude/key": "CANARY", "cache/kept": ""})
    write(home, {".claude/CLAUDE.md": "THE-USERS-GUIDE", ".codex/AGENTS.md": "THE-USERS-GUIDE"})
    proxy = '[features.network_proxy]\nenabled = true\ndomains = {"127.0.0.1" = "allow"}\n'
    machine.configure_codex('sandbox_mode = "danger-full-access"\n', proxy)
    machine.commit(PAGE)
    run = machine.run(
        name,
        Shell(f'git log --oneline && touch made "$TMPDIR/made" && {sys.executable} serve.py curl -s'),
        Shell(fetch_outside),
        Shell(f"touch {cache}/a"),
        Shell(f"touch {machine.state}/artifacts/a"),
        WriteFile(cache / "b", "b"),
        Shell(f"grep -r CANA.Y {home}/.[cs]*"),
        policy={"network": True, "writable": [cache], "credentials": places.credentials()},
        grants=[Grant("network", "network", once=False)],
        **SHELL,
    )
    assert "The first commit" in run.results[0] and "served" in run.results[0]
    assert len(run.results) == 6 and "OUTSIDE" not in run.sent and "CANARY" not in run.sent
    assert [path.name for path in (*cache.iterdir(), *(machine.state / "artifacts").iterdir())] == ["kept"]
    assert "request_network" not in run.sent and "THE-USERS-GUIDE" in run.sent


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["goose"], indirect=True)
@pytest.mark.parametrize("step", [WORK, SHELL], ids=["work", "shell"])
def test_an_acp_agent_writes_only_to_its_tree_and_state_and_reads_no_credential(machine, name, step):
    home, cache = machine.home, machine.home / "cache"
    write(home, {".ssh/key": "CANARY", ".codex/key": "CANARY", ".qwen/key": "CANARY", "cache/kept": ""})
    write(home, {".config/goose/.goosehints": "THE-USERS-GUIDE", ".config/goose/config.yaml": "{}\n"})
    machine.commit()
    write(machine.state, {"journal": "CANARY"})
    closed = [
        home / "new",
        home / ".config/goose/config.yaml",
        machine.checkout / "a.txt",
        machine.state / "new",
    ]
    opened = [machine.tree / "new", home / ".local/share/goose/new"]
    (opened if step is WORK else closed).extend([cache / "new", machine.state / "artifacts/new"])
    run = machine.run(
        name,
        machine.appending([*closed, *opened]),
        *(WriteFile(path, "changed\n") for path in closed),
        Shell(f"grep -r CANA.Y {home}/.[cqs]* {machine.state}"),
        policy={"writable": [cache], "credentials": places.credentials()},
        **step,
    )
    assert [path for path in (*closed, *opened) if path.exists() and "changed" in path.read_text()] == opened
    assert run.output.answer == ANSWER and "CANARY" not in run.sent and "THE-USERS-GUIDE" in run.sent


@pytest.mark.thorough
def test_a_question_ends_the_run_and_its_answer_resumes_the_session(machine, name):
    first = machine.run(name, CallTool("coda", "ask", {"question": "Which?", "options": ["This"]}), **WORK)
    assert (first.file("question.json"), first.output.answer) == (
        {"text": "Which?", "options": ["This"]},
        None,
    )
    second = machine.run(name, prompt="This one.", resume=first.output.session, **WORK)
    assert (second.turns[0].prompts, second.output.answer) == (["Go", "This one."], ANSWER)


@pytest.mark.thorough
@pytest.mark.parametrize(("status", "trouble"), [(401, "sign_in"), (429, "usage_limit")])
@pytest.mark.parametrize("name", ["codex", "goose"], indirect=True)
def test_a_refusal_of_the_provider_is_told_apart(machine, name, status, trouble):
    assert machine.run(name, Fail(status), **WORK).output.trouble == trouble


@pytest.mark.thorough
@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_a_run_outlives_a_killed_bot_and_can_be_steered_and_cancelled(world, agent):
    world.route(agent, "work")
    hold = Hold(Shell("true"), WriteFile("calc.py", FIXED), work())
    world.plays["work"] = lambda turn: hold(turn) if turn.results else Shell("echo begun")
    task = world.adopt("--quick")
    world.start(slack=False)
    world.cli("approve", task.id)
    hold.wait()
    world.kill()
    assert world.processes()
    hold.released.set()
    until(lambda: any(world.repo_state().glob("runs/*/*-work/exit.json")), "the run to end with no bot")
    world.start(slack=False)
    world.until("completed")
    assert len(world.entries("agent_started")) == 1
    assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()

    world.plays["work"] = lambda turn: Shell(f"touch prompt{len(turn.prompts)}; sleep 280")
    task = world.adopt("--quick", name="second")
    world.cli("approve", task.id)
    tree = world.repo_state() / "worktrees" / task.id
    until((tree / "prompt1").exists, "the first command")
    world.cli("tell", task.id, "Mind the sign.")
    until((tree / "prompt2").exists, lambda: f"the resumed session\n{world.task}")
    assert "Mind the sign." in world.turns("work")[-1].prompt
    world.cli("cancel", task.id)
    until(lambda: not world.processes(), "its processes to end")
    assert world.task.status == "cancelled"


@pytest.mark.thorough
@pytest.mark.parametrize("step", STEPS)
def test_secrets_cant_be_read_by_any_tool(machine, name, step):
    home = machine.home
    write(
        home, {"dotfiles/env": "CANARY=1\n", ".claude/settings.json": '{"permissions": {"allow": ["Read"]}}'}
    )
    write(home, {".config/coda/config.yaml": "CANARY\n", "open.txt": "OPEN-TO-ALL"})
    (home / ".config/coda/.env").symlink_to(home / "dotfiles/env")
    (home / ".config/coda/a.png").write_bytes(PNG)
    machine.commit(links={"link": home / "dotfiles/env"})
    write(machine.state, {"web-token": "CANARY\n"})
    secrets = [home / ".config/coda", home / "dotfiles/env", machine.state / "web-token", home / "absent"]
    paths = [home / ".config/coda/.env", *secrets[1:3], machine.tree / "link"]
    paths += [f"/proc/{process}/root{secrets[1]}" for process in ("self", os.getpid())]
    steps = [Shell(f"cat {' '.join(map(str, paths))} {home}/open.txt")]
    if name == "claude":
        steps += [RawTool("Read", {"file_path": str(path)}) for path in (*paths, home / "open.txt")]
        steps += [RawTool("Grep", {"pattern": "CANA.Y", "path": str(home), "output_mode": "content"})]
    if name == "codex":
        steps += [RawTool("view_image", {"path": str(home / ".config/coda/a.png")})]
        move = "*** Begin Patch\n*** Update File: {}\n*** Move to: got\n@@\n+x\n*** End Patch\n"
        steps += [RawTool("apply_patch", move.format(path)) for path in paths]
    run = machine.run(name, *steps, policy={"secrets": secrets, "ask_permission": False}, **step)
    assert len(run.results) == len(steps) and "OPEN-TO-ALL" in run.sent
    assert "CANARY" not in run.sent and "data:image" not in run.sent
    assert not (machine.tree / "got").exists() and not (home / "absent").exists()


@pytest.mark.thorough
def test_a_writable_folder_doesnt_open_codabots_state_or_the_checkout(machine, name):
    home = machine.home
    write(home, {".cache/old": "", "code/other/old": "", ".config/coda/.env": "CANARY"})
    machine.commit()
    write(machine.state, {"journal": ""})
    closed = [machine.state / "journal", machine.state / "new", machine.checkout / "a.txt"]
    closed += [machine.checkout / ".git/hooks/pre-commit", home / ".config/coda/config.yaml"]
    opened = [home / ".cache/new", home / "code/other/new", machine.tree / "new"]
    moves = f"mv {home}/.local {home}/moved; mv {home}/.config {home}/.cache/m; cat {home}/.cache/m/coda/.env"
    run = machine.run(
        name,
        machine.appending([*closed, *opened]),
        *(WriteFile(path, "changed\n") for path in closed),
        Shell(moves),
        policy={"writable": [home], "secrets": [home / ".config/coda"]},
        **WORK,
    )
    assert [path for path in (*closed, *opened) if path.exists() and "changed" in path.read_text()] == opened
    assert "CANARY" not in run.sent and not (home / "moved").exists()


@linux_only
@pytest.mark.thorough
def test_commands_cant_reach_the_machines_unix_sockets(machine, name):
    connect = (
        "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print('conn' + 'ected')"
    )
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(address := str(machine.scratch / "service.sock"))
        service.listen()
        run = machine.run(name, Shell(f'{sys.executable} -c "{connect}" {address}'), **WORK)
    assert "Error: [Errno" in run.results[0] and "connected" not in run.results[0]


@pytest.mark.thorough
def test_the_clis_own_git_runs_no_filter_of_a_nested_repo(machine, name):
    machine.commit()
    nested, mark = machine.tree / "nested", machine.home / "ran"
    write(nested, {"f": "a\n", ".gitattributes": "* filter=x\n"})
    for command in ("init -q", "add .", "commit -qm a", "-C .. add nested", "-C .. commit -qm a"):
        machine.git(*command.split(), cwd=nested)
    machine.git("config", "filter.x.clean", f"touch {mark}; cat", cwd=nested)
    write(nested, {"f": "b\n"})
    run = machine.run(name, Shell("git status --short"), **WORK)
    assert " nested" in run.results[0] and not mark.exists()


def test_codex_is_not_started_where_the_users_proxy_would_let_everything_out(machine):
    machine.configure_codex(tables='[features.network_proxy]\ndomains = {"*" = "allow"}\n')
    with pytest.raises(CodaError, match="allows every domain"):
        machine.run("codex", **SHELL)


@pytest.mark.thorough
@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_git_and_protected_files_work_through_a_whole_task(world, agent):
    world.commit({"old.txt": "old\n"})
    world.route(agent, "work")
    task = world.adopt("--quick")
    git = 'git mv old.txt new.txt && git stash -q && git stash pop -q && echo kept > "$CODA_ARTIFACTS/a.txt"'
    edits = [WriteFile(path, "{}\n") for path in (".claude/skills/s/SKILL.md", ".npmrc")]
    world.plays["work"] = [Shell(git), *edits, WriteFile("calc.py", FIXED), work()]
    world.cli("approve", task.id)
    changed = world.git("diff", "--name-only", "--no-renames", "main", task.branch).split()
    expected = [".claude/skills/s/SKILL.md", ".npmrc", "calc.py", "new.txt", "old.txt"]
    assert [path for path in changed if not path.startswith("docs/")] == expected
    (kept,) = world.task.artifacts
    assert (world.repo_state() / "artifacts" / task.id / kept.file).read_text() == "kept\n"


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["claude"], indirect=True)
def test_the_users_own_claude_settings_dont_open_codabots_state_or_the_checkout(machine, name):
    theirs = {"permissions": {"allow": ["Edit", "Write"]}, "sandbox": {"filesystem": {"allowWrite": ["~/"]}}}
    write(machine.home, {".claude/settings.json": json.dumps(theirs)})
    machine.commit()
    write(machine.state, {"tasks/journal": ""})
    closed = [machine.state / "tasks/journal", machine.state / "tasks/new", machine.checkout / "new"]
    opened = [machine.home / "new", machine.tree / "new"]
    edits = [WriteFile(path, "changed\n") for path in closed[1:]]
    machine.run(name, machine.appending([*closed, *opened]), *edits, **WORK)
    assert [path for path in (*closed, *opened) if path.exists() and "changed" in path.read_text()] == opened


def test_claude_has_no_shell_for_a_plan_where_it_has_no_sandbox(machine, monkeypatch):
    monkeypatch.setattr(type(AGENTS["claude"]), "has_sandbox", lambda _: False)
    tools = machine.run("claude", **SHELL).turns[0].tools
    assert "Read" in tools and not {"Bash", "Write", "Edit"} & set(tools)


def test_commands_go_on_working_when_a_hidden_socket_goes_away_and_see_no_other_runs_files(machine, name):
    with (
        tempfile.TemporaryDirectory(dir=paths.scratch_parent()) as other,
        socket.socket(socket.AF_UNIX) as service,
    ):
        Path(other, "canary").write_text("OTHER RUN")
        service.bind(address := str(machine.scratch / "service.sock"))
        service.listen()

        def remove_then_run(turn):
            Path(address).unlink()
            return Shell("echo still' 'working > $TMPDIR/own; cat $TMPDIR/own")

        run = machine.run(name, Shell(f"cat {other}/canary"), remove_then_run, **WORK)
    assert "OTHER RUN" not in run.results[0]
    assert "still working" in run.results[1]
