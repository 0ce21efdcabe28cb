"""`codabot service`: keeps the bot up under systemd or launchd."""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from codabot.cli import terminal
from codabot.cli.doctor import repo_if_any, show
from codabot.config import paths, secrets
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.deploy.service_managers import Manager
    from codabot.doctor.diagnosis import Diagnosis

RECORDED = ("LANG", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME")
"""The variables that are taken from the shell, besides PATH. No secret goes in the service's definition."""
CODABOT = [sys.executable, "-P", "-m", "codabot"]
START_SECONDS = 60


def _variables_file() -> Path:
    return paths.config_dir() / "service.env"


def _report_file() -> Path:
    return paths.state_dir() / "service.json"


@click.group()
def service() -> None:
    """Keep the bot running in the background, under systemd or launchd."""


@service.command()
@click.option("--print", "only_print", is_flag=True, help="Print the unit or plist, and install nothing.")
@terminal.repo_option
def install(only_print: bool) -> None:
    """Install the service and start it, serving this repo and those under `repos:`.

    It records your PATH. Run it again when that changes, or after an upgrade: agents keep running.
    """
    from codabot.config import files
    from codabot.config.settings import UserSettings
    from codabot.deploy.service_managers import for_this_system
    from codabot.service import bot_status
    from codabot.state.disk import private_dir, write_whole

    manager, repo = for_this_system(), repo_if_any()
    served = [listed.path for listed in files.load(paths.user_settings_file(), UserSettings).repos]
    if repo:
        served.append(repo.root)
    if not served:
        raise CodaError("There is no repo to serve.", "Run this in one, or list some under `repos:`.")
    folders = [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
    variables = {"PATH": os.pathsep.join(dict.fromkeys(folders))}
    variables |= {name: os.environ[name] for name in RECORDED if os.environ.get(name)}
    argv = [*CODABOT, "service", "run", *(["--repo", str(repo.root)] if repo else [])]
    warnings = list(manager.access_warnings(served))
    if only_print:
        for warning in warnings:
            terminal.say(f"{warning.detail} {warning.fix}", stderr=True, fg="yellow")
        click.echo(manager.describe(argv, variables), nl=False)
        return
    if any(part.startswith("archive-v") for part in Path(sys.prefix).parts):
        raise CodaError("This codabot is in uvx's cache, which gets cleared.", "Use `uv tool install` first.")
    lost, before = list(_only_in_the_shell()), manager.pid()
    if (bot := bot_status.running()) and bot.pid != before:
        raise CodaError(
            f"codabot is already running as process {bot.pid}.", "Stop it; its agents will go on."
        )
    private_dir(paths.state_dir())
    _report_file().unlink(missing_ok=True)
    write_whole(manager.file, manager.describe(argv, variables).encode())
    manager.start()
    terminal.say(f"Wrote {manager.file}. Waiting for the service…")
    _wait_until_settled(manager)
    found = show([*_examine(manager), *lost, *warnings])
    terminal.say(f"\nRestart it with `{manager.restart_command}`. Agents keep running meanwhile.")
    sys.exit(any(diagnosis.status == "failed" for diagnosis in found))


@service.command()
@terminal.json_option
def status(as_json: bool) -> None:
    """Say whether the service is up, and whether the agents were signed in when it started."""
    from codabot.deploy.service_managers import for_this_system

    found = list(_examine(for_this_system()))
    if as_json:
        terminal.print_json([vars(diagnosis) for diagnosis in found])
    else:
        show(found)
    sys.exit(any(diagnosis.status == "failed" for diagnosis in found))


@service.command()
def uninstall() -> None:
    """Stop the service and remove it. Tasks, settings and running agents are left alone."""
    from codabot.deploy.service_managers import for_this_system

    if not (manager := for_this_system()).file.exists():
        terminal.say("The service isn't installed.")
        return
    manager.remove()
    _report_file().unlink(missing_ok=True)
    terminal.say("Removed the service. Running agents go on, and `codabot start` picks them up.")


@service.command(hidden=True)
@terminal.repo_option
def run() -> None:
    """What the service runs: it notes how the agents fare in here, and then becomes the bot."""
    from dotenv import load_dotenv

    from codabot.doctor import agents
    from codabot.doctor.diagnosis import load_context
    from codabot.state.disk import write_whole

    load_dotenv(_variables_file(), override=True, encoding="utf-8-sig")
    os.environ["PYTHONUNBUFFERED"] = "1"
    context, _ = load_context(None)
    found = [vars(diagnosis) for diagnosis in agents.examine(context)]
    write_whole(_report_file(), json.dumps(found).encode())
    os.execv(sys.executable, [*CODABOT, "start", f"--repo={terminal.chosen_folder()}"])


def _wait_until_settled(manager: "Manager") -> None:
    """Wait until the bot is serving, or the process that was started has ended."""
    from codabot.service import bot_status

    deadline, first = time.monotonic() + START_SECONDS, None
    while time.monotonic() < deadline:
        pid, bot = manager.pid(), bot_status.running()
        if (first := first or pid) != pid or (bot and bot.pid == pid and bot.repos):
            return
        time.sleep(0.2)


def _examine(manager: "Manager") -> Iterator["Diagnosis"]:
    from codabot.doctor.diagnosis import Diagnosis
    from codabot.service import bot_status

    if not manager.file.exists():
        yield Diagnosis("service", "failed", "It isn't installed.", "Run `codabot service install`.")
        return
    pid, bot = manager.pid(), bot_status.running()
    if bot and bot.pid == pid:
        yield Diagnosis("service", "ok", f"running as process {pid}")
        yield from (
            Diagnosis("bot", "failed", said, "Run `codabot doctor`.") for said in bot.troubles.values()
        )
    elif bot:
        detail = f"Another codabot, process {bot.pid}, is in its way."
        yield Diagnosis("service", "failed", detail, "Stop that one, and the service takes over.")
    else:
        detail = "It is still starting." if pid else "It isn't running."
        yield Diagnosis("service", "failed", detail, f"`{manager.logs}` says why.")
    yield from manager.persistence()
    for row in json.loads(_report_file().read_bytes()) if _report_file().exists() else []:
        if row["status"] != "ok" and "sandbox" not in row["subject"]:
            row["fix"] += (
                f" The service doesn't have your shell's variables: a key goes in {_variables_file()}."
                " Then run `codabot service install` again."
            )
        yield Diagnosis(**row)


def _only_in_the_shell() -> Iterator["Diagnosis"]:
    from codabot.doctor.diagnosis import Diagnosis

    kept = secrets.read_env_file(paths.env_file()) | secrets.read_env_file(_variables_file())
    if lost := [name for name in secrets.OWN_VARIABLES if os.environ.get(name) and name not in kept]:
        detail = f"Only your shell has {', '.join(lost)}, so the service won't have that."
        yield Diagnosis("secrets", "warning", detail, f"Put them in {paths.env_file()}, and install again.")
