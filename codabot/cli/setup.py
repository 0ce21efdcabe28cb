"""`codabot setup`."""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import click

from codabot.cli import terminal
from codabot.cli.doctor import show
from codabot.config import paths, secrets
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.slack.tokens import Installation

T = TypeVar("T")
TRIES = 3
LONGEST_NAME = 35


@click.command()
def setup() -> None:
    """Connect Slack: create the app, take its two tokens, and learn who the owner is.

    It is safe to run again: what works is offered as it is, and the rest of your files is kept.
    """
    from codabot.config import editing, files
    from codabot.config.settings import UserSettings
    from codabot.doctor.slack import scopes as check_scopes
    from codabot.service import bot_status
    from codabot.slack import tokens
    from codabot.state.disk import write_whole

    def save_setting(key: str, value: str) -> None:
        if getattr(files.load(settings_file, UserSettings).slack, key) != value:
            write_whole(settings_file, editing.with_settings(settings_file, {("slack", key): value}).encode())

    settings_file, env_file = paths.user_settings_file(), paths.env_file()
    slack = files.load(settings_file, UserSettings).slack
    variables = {name: value for name, value in secrets.load().items() if name.startswith("SLACK_")}
    command = slack.command
    if (installation := _keep_tokens(variables)) is None:
        command = _create_app(command)
        installation = _take_tokens(variables)
    saved = {name: variables[name] for name in (tokens.BOT, tokens.APP, tokens.URL) if name in variables}
    write_whole(env_file, editing.with_variables(editing.read(env_file), saved).encode())
    save_setting("command", command)
    terminal.say(f"The tokens are saved in {env_file}, which only you can read.")
    for name in saved:
        if os.environ.get(name, "") not in ("", saved[name]):
            terminal.say(f"Your environment has another {name}, which wins. Unset it.", fg="yellow")
    if (scopes := check_scopes(installation)).status != "ok":
        show([scopes])

    owner, command = _learn_owner(variables, slack.owner, command)
    save_setting("owner", owner)
    save_setting("command", command)
    terminal.say(f"\nSlack is set up, and the settings are in {settings_file}. Next:", bold=True)
    terminal.say("  codabot init     in a repo, to find its checks")
    terminal.say(
        f"  codabot start    {'again, if the tokens changed' if bot_status.running() else 'to run the bot'}"
    )
    terminal.say(f"Then, in a channel: /invite @{installation.bot_name}, and {command} plan WHAT YOU WANT")


def _ask(question: str, accept: Callable[[str], T], default: str = "", *, hidden: bool = False) -> T:
    """Ask until `accept` takes the answer."""
    from codabot.slack.tokens import Unreachable

    for tries_left in reversed(range(TRIES)):
        typed = sys.stdin.isatty()  # hiding would read the terminal, and not the pipe
        try:
            answer = click.prompt(question, default, show_default=bool(default), hide_input=hidden and typed)
        except click.Abort:
            click.echo()
            raise CodaError(
                "Setup was left unfinished.", "`codabot setup` goes on from what is saved."
            ) from None
        if not typed:
            click.echo()
        try:
            return accept(answer.strip().lstrip("\ufeff") or default)
        except CodaError as error:
            if not tries_left or isinstance(error, Unreachable):
                raise
            terminal.say(str(error), fg="yellow")
    raise AssertionError


def _agree(question: str) -> bool:
    def accept(answer: str) -> bool:
        if answer.lower() not in ("y", "yes", "n", "no"):
            raise CodaError("That is neither yes nor no.", "Type y or n.")
        return answer.lower().startswith("y")

    return _ask(f"{question} (y/n)", accept, "y")


def _keep_tokens(variables: dict[str, str]) -> "Installation | None":
    from codabot.slack import tokens

    if not (variables.get(tokens.BOT) or variables.get(tokens.APP)):
        return None
    if tokens.kind_of(variables.get(tokens.BOT, "")) == tokens.APP and tokens.APP in variables:
        terminal.say("Your two tokens are swapped. They go in their right places.")
        variables[tokens.BOT], variables[tokens.APP] = variables[tokens.APP], variables[tokens.BOT]
    try:
        installation = tokens.verify_bot_token(variables)
        tokens.verify_app_token(variables, installation)
    except tokens.Unreachable:
        raise
    except CodaError as error:
        terminal.say(f"The tokens that you have don't work. {error.cause}", fg="yellow")
        return None
    keep = _agree(f"Your tokens work, as @{installation.bot_name} in {installation.team}. Keep them?")
    return installation if keep else None


def _create_app(command: str) -> str:
    """Guide the user through creating the Slack app. Returns its slash command."""
    from codabot.slack import manifest

    terminal.say("1. Create the Slack app", bold=True)
    app = manifest.load()
    name = _ask("The app's name", _app_name, app["display_information"]["name"])
    terminal.say(
        "Slack gives a command to the newest app that has it. If a colleague runs codabot, pick your own."
    )
    command = _ask("Its slash command", _slash_command, command)
    app["display_information"]["name"] = name
    handle = "".join(c if c.isascii() and c.isalnum() else "-" for c in name.lower()).strip("-")
    app["features"]["bot_user"]["display_name"] = handle or "codabot"
    app["features"]["slash_commands"][0]["command"] = command
    encoded = quote(json.dumps(app, separators=(",", ":")), safe="")
    terminal.say(
        "\nOpen this link, pick your workspace and press Create. If you have the app already, skip it.\n"
    )
    terminal.say(f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}\n")
    return command


def _app_name(typed: str) -> str:
    if len(typed) > LONGEST_NAME or not typed.isprintable():
        raise CodaError(f"An app's name is up to {LONGEST_NAME} printable characters.", "Type another.")
    return typed


def _slash_command(typed: str) -> str:
    from pydantic import ValidationError

    from codabot.config.settings import SlackSettings

    try:
        return SlackSettings(command=typed).command
    except ValidationError:
        raise CodaError(
            "A command is a slash and up to 31 letters, digits, `-` or `_`.", "Type another."
        ) from None


def _take_tokens(variables: dict[str, str]) -> "Installation":
    """Ask for the tokens. Each is recognised by its form, so they may be pasted in either order."""
    from codabot.slack import tokens

    terminal.say("2. Paste its two tokens. They won't show as you type.", bold=True)
    taken = {name: value for name, value in variables.items() if name == tokens.URL}
    installation: Installation | None = None

    def accept(typed: str) -> None:
        nonlocal installation
        token = typed.rpartition("=")[2].strip("'\" ")
        kind = tokens.kind_of(token) or wanted
        if kind in taken:
            raise CodaError(f"That is the {tokens.NAMES[kind]} again.", tokens.WHERE[wanted])
        if not token:
            raise CodaError("Nothing was pasted.", tokens.WHERE[wanted])
        trying = taken | {kind: token}
        found = tokens.verify_bot_token(trying) if kind == tokens.BOT else installation
        if tokens.APP in trying:
            tokens.verify_app_token(trying, found)
        if kind != wanted:
            terminal.say(f"That is the {tokens.NAMES[kind]}, and it is kept as such.")
        taken[kind], installation = token, found

    while wanted := next((name for name in (tokens.BOT, tokens.APP) if name not in taken), ""):
        terminal.say(tokens.WHERE[wanted])
        _ask(tokens.NAMES[wanted].capitalize(), accept, hidden=True)
    assert installation is not None
    variables.update(taken)
    terminal.say(f"Both work, as @{installation.bot_name} in {installation.team}.", fg="green")
    return installation


def _learn_owner(variables: dict[str, str], present: str | None, command: str) -> tuple[str, str]:
    """Returns the owner's ID, and the slash command as Slack has it."""
    from codabot.service import bot_status
    from codabot.slack import api, owner

    client, known = api.web_client(variables), None
    with contextlib.suppress(CodaError):
        known = owner.member(client, present) if present else None
    if known and _agree(f"The owner is {known.name} ({known.id}). Keep that?"):
        return known.id, command

    terminal.say("\n3. Say who you are. Only you may use the bot, until you allow others.", bold=True)
    # Slack would deal commands out between this socket and a running bot's.
    with contextlib.nullcontext() if bot_status.running() else owner.listening(variables) as claim:

        def accept(typed: str) -> owner.Member:
            if typed:
                return owner.find(client, typed)
            if claim and claim.user:
                return owner.member(client, claim.user)
            cause = "The code hasn't arrived from Slack." if claim else "Nothing was typed."
            raise CodaError(cause, owner.COPY_THE_ID)

        if claim:
            terminal.say(
                f"Send this in any Slack channel, where only you will see it:\n\n    {command} {claim.code}\n"
            )
        question = "Then press Enter, or type your member ID or name" if claim else "Your member ID or name"
        member = _ask(question, accept)
    terminal.say(f"The owner is {member.name} ({member.id}).", fg="green")
    return member.id, _slash_command(claim.command) if claim and claim.command else command
