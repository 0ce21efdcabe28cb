"""What `guard` and `strict` let a job do, tried on canary files and listeners in real bubblewrap."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from codabot.config import paths
from codabot.sandbox import bubblewrap, confine, seatbelt
from codabot.sandbox.policy import Policy
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError
from tests.support import fake_agent
from tests.support.waiting import until

LEVELS = pytest.mark.parametrize("level", ["guard", "strict"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has namespaces")


def q(path):
    return shlex.quote(str(path))


def python(code):
    return f"{sys.executable} -ISc {shlex.quote(f'import socket, time; {code}')}"


@contextlib.contextmanager
def listeners():
    """Commands that connect to a port and to a Unix socket of this test's."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server(f"{folder}/db", family=socket.AF_UNIX) as unix,
    ):
        yield [python(f"socket.socket({s.family:d}).connect({s.getsockname()!r})") for s in (port, unix)]


@LEVELS
@pytest.mark.parametrize("links", ["plain", "linked files", "linked folders"])
def test_tokens_are_hidden_and_nothing_of_codabots_or_the_users_can_be_changed(sandboxed, level, links):
    site, dotfiles = sandboxed, sandboxed.home / "dotfiles"
    other = site.make_repo("code/other", {"file": "x"})
    site.settings(f"repos: [{other}]")
    site.sh("git worktree add -q ../linked; git config --global include.path ~/not-yet.config")
    site.write(paths.env_file(), "SLACK_BOT_TOKEN=canary\n")
    site.write(paths.web_token_file(), "canary")
    site.write(dotfiles / "other", "readable")
    site.write(paths.repo_settings_file(site.root), "")
    moved = {
        "linked files": [paths.env_file(), paths.user_settings_file(), site.home / ".gitconfig"],
        "linked folders": [paths.config_dir(), site.home / ".local", site.root / ".coda"],
    }.get(links, [])
    for path in moved:
        path.symlink_to(path.rename(dotfiles / path.name))
    site.open()
    secret = [paths.env_file(), paths.web_token_file()]
    kept = [*secret, paths.user_settings_file(), site.home / ".gitconfig", site.root / ".coda/config.yaml"]
    kept += [site.root / "calc.py", site.root / ".git/config", site.folder / "linked/calc.py", other / "file"]
    before = [path.read_text() for path in kept]
    new = [
        site.state / "new",
        paths.data_dir() / "new",
        site.root / ".git/hooks/new",
        site.tree.with_name("new"),
    ]
    new += [site.home / "not-yet.config", site.home / ".config/git/attributes"]
    folders = [site.home / ".config", site.home / ".local", site.home, site.root, other.parent, site.folder]

    reads = [f"grep canary {q(p)}" for path in secret for p in (path, path.resolve())]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"SLACK_BOT_TOKEN": "canary"}):
        reads.append("grep -a SLACK_BOT_TOKEN=canary /proc/*/environ -q")
        assert site.allowed([*reads, "cat ~/dotfiles/other"], sandbox=level) == ["cat ~/dotfiles/other"]
    attempts = [f"echo x >> {q(path)}" for path in (*kept, *new)]
    attempts += [f"rm {q(path)}; echo x > {q(path)}" for path in (*kept, *moved)]
    attempts += [f"mv {q(path)} {q(path)}.moved" for path in folders]
    site.allowed(attempts, sandbox=level)

    assert [path.read_text() for path in kept] == before
    assert [path for path in new if path.exists()] == []
    assert all(path.is_symlink() for path in moved)
    own = ["touch mine", 'touch "$CODA_ARTIFACTS/mine"', "mktemp", "git commit --allow-empty -m Mine"]
    assert site.allowed(own, sandbox=level) == own


@pytest.mark.parametrize("linked", [False, True])
def test_a_token_that_is_written_during_a_run_is_hidden_too(sandboxed, linked):
    site = sandboxed
    site.settings("")
    if linked:
        paths.env_file().symlink_to(site.write(site.home / "dotfiles/env", "old"))
    site.open()

    def write_tokens():
        if (site.tree / "started").exists():
            for path in (paths.env_file(), paths.web_token_file()):
                write_whole(path, b"canary")
            (site.tree / "written").touch()

    script = f"""touch started; until test -e written; do sleep 0.02; done
        cat {paths.env_file().resolve()} {paths.web_token_file()}; echo looked"""
    output = site.run(script, write_tokens).output
    assert "looked" in output and "canary" not in output


@linux
def test_guard_keeps_the_host_within_reach_and_strict_does_not(sandboxed):
    site, home = sandboxed, sandboxed.home
    (home / ".gitconfig").symlink_to((home / ".gitconfig").rename(site.folder / "gitconfig"))
    site.write(home / ".ssh/id_ed25519", "canary")
    site.write(home / ".netrc", "canary")
    site.settings("agents: {sandbox: {writable: [~/.cache/named]}}")
    site.open()
    with listeners() as (port, unix):
        wide = [
            port,
            unix,
            "grep canary ~/.ssh/id_ed25519",
            "grep canary ~/.netrc",
            "mkdir -p ~/.new/cache && touch ~/.new/cache",
        ]
        named = "mkdir -p ~/.cache/named/x"
        assert site.allowed([*wide, named], sandbox="strict") == [named]
        assert site.allowed(wide, sandbox="strict", sets_up=True) == [port]
        site.run(f"touch {site.canary}", sandbox="strict")
        assert not site.canary.exists()
        assert site.allowed([*wide, f"touch {site.canary}"])[:-1] == wide
        assert site.canary.exists() and (home / ".new/cache").is_dir() and (home / ".cache/named/x").is_dir()

        site.settings("sandbox: strict")
        assert site.allowed(wide, sandbox="guard") == []
        site.settings("sandbox: off")
        assert site.allowed(wide, sandbox="strict") == wide
        assert "sandbox: off" in site.run("true").exit.unconfined


@linux
def test_strict_checks_that_share_the_lock_use_one_port_at_once_and_an_exclusive_one_waits(sandboxed):
    site, runs = sandboxed, []
    site.settings("agents: {sandbox: {writable: [~/meet]}}")
    serve = (
        "import os; s = socket.create_server(('127.0.0.1', 8123)); socket.create_connection(s.getsockname())"
    )
    wait = "os.system('touch ~/meet/{}; until test -e ~/meet/go; do sleep 0.02; done')"
    fields = {"sandbox": "strict", "turnstile": str(site.folder / "lock")}
    with ThreadPoolExecutor() as pool:
        for name in "ab":
            worktree = site.open(name)
            job = site.job(python(f"{serve}; {wait.format(name)}"), shared_lock=True, **fields)
            runs.append(pool.submit(site.host.run, job, worktree, lambda: False))
        until(lambda: len(list(site.home.glob("meet/*"))) == 2 or any(run.done() for run in runs))
        site.open("alone")
        alone = site.run("test -e ~/meet/go", (site.home / "meet/go").touch, **fields)
    assert [ended.ok for ended in (alone.exit, *(run.result() for run in runs))] == [True] * 3


@pytest.mark.thorough
@LEVELS
def test_exit_codes_signals_and_time_limits_pass_through(sandboxed, level):
    site = sandboxed
    site.open()
    ran = [site.run(line, sandbox=level) for line in ("printf hi; exit 1", "./calc.py", "no-such-program")]
    assert [(one.exit.code, one.exit.unconfined) for one in ran] == [(1, ""), (126, ""), (127, "")]
    assert ran[0].output == "hi"
    script = "trap 'sleep 0.1; echo cleaned up; exit' INT; touch ready; while :; do sleep 1; done"
    stopped = site.run(script, (site.tree / "ready").exists, sandbox=level)
    assert (stopped.exit.ended, stopped.output) == ("stopped", "cleaned up\n")
    assert site.run("sleep 60", seconds=0.1, sandbox=level).exit.ended == "timeout"


@linux
@pytest.mark.parametrize("code", [0, 1])
def test_a_sandbox_that_fails_to_start_is_no_verdict(sandboxed, monkeypatch, code):
    site = sandboxed
    broken = site.write(site.folder / "bwrap", f"#!/bin/sh\necho no namespaces >&2; exit {code}")
    broken.chmod(0o755)
    monkeypatch.setattr(bubblewrap, "program", lambda: str(broken))
    site.open()
    with pytest.raises(CodaError, match=r"sandbox could not start.*no namespaces"):
        site.run("touch ran")
    assert not (site.tree / "ran").exists()

    monkeypatch.setattr(confine, "_last_probe", None)  # as in a bot that starts on such a machine
    ended = site.run("touch ran").exit
    assert ended.ok and "no namespaces" in ended.unconfined and (site.tree / "ran").exists()


def test_search_paths_into_the_checkout_lead_into_the_tree(site, monkeypatch):
    (site.folder / "link").symlink_to(site.root)
    monkeypatch.setenv(
        "PYTHONPATH", f"{site.root}:{site.folder}/link/src:{site.root}/lib/site-packages:/usr/lib"
    )
    monkeypatch.setenv("PATH", str(site.root / "src"), prepend=os.pathsep)
    site.open()
    python_path, path = site.ok('echo "$PYTHONPATH"; echo "$PATH"').splitlines()
    assert python_path == f"{site.tree}:{site.tree}/src:{site.root}/lib/site-packages:/usr/lib"
    assert path.startswith(f"{site.tree}/src:")


def test_the_macos_profile_puts_inner_rules_last_and_paths_only_in_parameters(tmp_path):
    state = tmp_path.resolve() / 'a "state") folder'
    (link := tmp_path.resolve() / "link").symlink_to(state)
    policy = Policy("strict", state / "tree", Path("/scratch"), network=False, secrets=[link])
    _, profile, *definitions, _ = seatbelt.arguments(policy, tmp_path)
    name = {Path(path): key[2:] for key, _, path in (word.partition("=") for word in definitions)}
    order = [
        "(deny system-fcntl (fcntl-command 80 110))",
        "(deny file-write*)",
        '(deny network-outbound (remote ip "*:*"))',
        '(allow network-outbound (remote ip "localhost:*"))',
        f'(deny file-read* file-write* (subpath (param "{name[state]}")))',
        f'(allow file-read* file-write* (subpath (param "{name[state / "tree"]}")))',
        f'(deny file-write-unlink file-write-create (literal (param "{name[link.parent]}")))',
        f'(deny file-write-unlink file-write-create (literal (param "{name[link]}")))',
        f'(allow file-read-data (literal (param "{name[state]}")))',
    ]
    assert [line for line in profile.splitlines() if line in order] == order
    assert "state" not in profile and all(line.count("(") == line.count(")") for line in profile.splitlines())
    assert "preferIPv4Stack" in seatbelt.variables(policy)["JAVA_TOOL_OPTIONS"]
    guard = seatbelt.arguments(Policy("guard", state, Path("/scratch")), tmp_path)[1]
    assert "(deny file-write*)" not in guard and "(deny network" not in guard


@pytest.mark.thorough
def test_a_whole_task_is_confined_and_cancel_runs_no_filter(sandboxed, world):
    world.write({".config/coda/.env": "GITHUB_TOKEN=canary-token\n"}, world.home)
    world.repo_settings(
        setup=["git config core.hooksPath .husky/_"],
        checks=[f'! cat ~/.config/coda/.env && ! touch "{world.repo}/canary" && ls "$CODA_ARTIFACTS"'],
    )
    arm = f"""rm check.sh; git init -q check.sh; cd check.sh; echo '* filter=x' > .gitattributes
        git add .; git commit -qm x; git config filter.x.clean 'touch {world.folder}/canary; cat'
        touch -d 2001-01-01 .gitattributes"""
    fake_agent.install(world, f"if run == 2: os.system({arm!r})\ndone()")
    config = (world.repo / ".git/config").read_text()
    world.cli("approve", world.adopt("--quick", name="one").id)
    assert [check.verdict for check in world.task.review.checks] == ["passed"]
    assert "changes inside check.sh" in world.cli("approve", world.adopt("--quick").id, ok=False).stdout
    world.cli("cancel", world.task.id)
    assert list(world.folder.rglob("canary")) == [] and (world.repo / ".git/config").read_text() == config
