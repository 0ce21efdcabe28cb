"""`codabot start`."""

import os
import sys

import click

from codabot.cli import terminal
from codabot.config import paths
from codabot.tasks.errors import CodaError


@click.command()
@terminal.repo_option
@click.option("--stop-agents", is_flag=True, help="On Ctrl-C, stop running agents instead of leaving them.")
@click.pass_context
def start(ctx: click.Context, stop_agents: bool) -> None:
    """Run the bot, which serves Slack and the page, and carries out tasks.

    It serves this repo and those under `repos:` in your settings, to Slack, the terminal and the page.
    """
    from codabot import app
    from codabot.cli.wiring import build_service
    from codabot.config import logs, secrets
    from codabot.git.repository import Repository
    from codabot.service import bot_status, wording
    from codabot.state import identity

    first_run = not (paths.user_settings_file().exists() or "SLACK_BOT_TOKEN" in secrets.load())
    if (
        first_run
        and sys.stdin.isatty()
        and click.confirm("Slack isn't set up yet. Do that now?", default=True)
    ):
        from codabot.cli.setup import setup

        ctx.invoke(setup)
    with bot_status.as_the_bot():
        logs.log_to(paths.state_dir() / "bot.log")
        folder = terminal.chosen_folder()
        if not folder.exists():  # an installed service goes on naming a repo's old path
            folder = identity.moved_to(folder) or folder
        try:
            service = build_service(Repository.around(folder), listed=True)
        except CodaError:
            if not (service := build_service(None, listed=True)).settings.repos or folder.name:
                raise

        def ready() -> None:
            if not service.secrets.get("SLACK_BOT_TOKEN"):
                terminal.say("There are no Slack tokens, so Slack is off. `codabot setup` connects it.")
            names = ", ".join(repo.name for repo in service.repos) or "no repo yet"
            terminal.say(f"Serving {names}. Ctrl-C stops the bot.")

        if not (busy := app.run(service, stop_agents=stop_agents, ready=ready)):
            terminal.say("Stopped.")
        elif stop_agents:
            terminal.say(
                f"Stopped, with the agents of {wording.count(busy, 'task')}. `codabot start` resumes them."
            )
        else:
            terminal.say(
                f"Stopped. The agents of {wording.count(busy, 'task')} are left running, and `codabot start`"
                " picks them up. `codabot cancel ID` stops one."
            )
        sys.stdout.flush()
        os._exit(0)  # a step may be deep in a git call, and every step is safe to cut short
