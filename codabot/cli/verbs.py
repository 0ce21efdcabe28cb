"""Makes terminal commands of the shared verbs."""

import sys
from pathlib import Path
from typing import Any

import click

from codabot.cli import terminal, typed_input
from codabot.cli.search_output import print_hits, show_indexing
from codabot.cli.wiring import build_service
from codabot.git.repository import Repository
from codabot.service.service import Service
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call, Param, Reply, Verb
from codabot.tasks.errors import CodaError

OVERVIEWS = ("runs", "events", "usage", "digest")
TAKE_FILES = ("plan", "brainstorm", "ask")


def open_service() -> Service:
    """The service for the repo that the command was run in, or that `--repo` names."""
    return build_service(Repository.around(terminal.chosen_folder()))


def _service_for(verb: Verb) -> Service:
    """Outside any repo, a verb that needs no one repo covers all that the settings list."""
    if not verb.needs_repo:
        return build_service(None, listed=True)
    try:
        return open_service()
    except CodaError:
        anywhere = verb.name in OVERVIEWS or any(param.name == "ID" for param in verb.params)
        unnamed = terminal.chosen_folder() == Path()
        if anywhere and unnamed and (service := build_service(None, listed=True)).repos:
            return service
        raise


def command_for(name: str) -> click.Command | None:
    if (verb := VERBS.get(name)) is None:
        return None

    def run(as_json: bool = False, attach: tuple[str, ...] = (), **values: Any) -> None:
        for param in verb.params:
            if param.positional:
                given = values[param.dest]
                values[param.dest] = " ".join(given) if isinstance(given, tuple) else given or ""
        service = _service_for(verb)
        if [*attach, values.get("text")].count(typed_input.STDIN) > 1:
            raise CodaError("Standard input can be read only once.", "Give `-` for the text or for one file.")
        if values.get("text") == typed_input.STDIN:
            values["text"] = typed_input.text_from_stdin()
        call = Call(
            service,
            service.local_actor(),
            folder=Path.cwd(),
            progress=show_indexing,
            as_json=as_json,
            attachments=typed_input.attached(attach) if attach else {},
            confirm=_confirm if sys.stdin and sys.stdin.isatty() else None,
        )
        reply = verb(call, **values)
        if not (reply.moved or reply.batch):
            for problem in service.settings_problems():
                terminal.say(problem, stderr=True, fg="yellow")
        if as_json:
            terminal.print_json(reply.rows)
            if reply.footer:
                terminal.say(reply.footer, stderr=True)
        else:
            present(service, reply)

    command = click.Command(
        name,
        callback=run,
        params=[_parameter(param) for param in verb.params],
        help=_help(verb),
        short_help=verb.summary,
        context_settings={"ignore_unknown_options": any(p.kind == "text" for p in verb.params)},
    )
    if name in TAKE_FILES:
        command.params.append(typed_input.attach_option())
        command.help = f"{command.help} With `-`, a terminal reads it from standard input."
    return terminal.repo_option(terminal.json_option(command) if verb.listing else command)


def _confirm(question: str) -> bool:
    return click.confirm(terminal.printable(question), err=True)


def present(service: Service, reply: Reply) -> None:
    if reply.text:
        terminal.say(reply.text)
    if reply.shown:
        from codabot.cli.task_view import print_task

        print_task(service.repo(reply.shown.task.repo), reply.shown)
    if reply.hits:
        print_hits(reply.hits)
    elif reply.markdown:
        terminal.print_markdown(("\n" if reply.shown else "") + reply.markdown)
    if reply.code:
        terminal.say(reply.code)
    if reply.rows and reply.columns:
        terminal.print_table(reply.rows, reply.columns)
    if reply.waiting:
        from codabot.cli.task_view import print_waiting

        print_waiting(reply.waiting)
    if reply.footer:
        terminal.say(f"\n{reply.footer}", fg="yellow")
    if reply.moved:
        from codabot.cli.foreground import run_in_foreground

        run_in_foreground(service, reply.moved)
    if reply.batch is not None:
        from codabot.cli.foreground import run_batch

        run_batch(service, reply.batch)
    if reply.failed:
        raise click.exceptions.Exit(1)


def _help(verb: Verb) -> str:
    return "\n\n".join([verb.help, *(f"{p.name}: {p.help}" for p in verb.params if p.positional)])


def _parameter(param: Param) -> click.Parameter:
    if param.positional:
        return click.Argument(
            [param.dest],
            nargs=1 if param.kind == "word" else -1,
            required=param.required and param.kind != "text",
            metavar=param.usage,
            shell_complete=complete_task if param.name == "ID" else None,
        )
    declared = [f"--{param.name}", param.dest]
    if param.kind == "flag":
        return click.Option(declared, is_flag=True, help=param.help)
    if param.kind == "options":
        return click.Option(
            declared, multiple=True, metavar="ID", help=param.help, shell_complete=complete_task
        )
    kind = terminal.Count() if param.kind == "number" else click.STRING
    metavar = param.usage.strip("[]").split()[1]
    return click.Option(
        declared, type=kind, default=param.default, show_default=True, metavar=metavar, help=param.help
    )


def complete_task(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from codabot.state import queries

    try:
        return queries.ids_containing(Service(Repository.around(Path())).repo().tasks, typed)[:50]
    except CodaError:
        return []
