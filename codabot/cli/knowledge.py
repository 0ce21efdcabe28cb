"""`recall`, `lint` and `mcp`."""

import sys

import click

from codabot.cli import terminal
from codabot.cli.search_output import show_indexing
from codabot.config import paths, secrets
from codabot.tasks.errors import CodaError


@click.command("recall", context_settings={"ignore_unknown_options": True})
@click.argument("text", nargs=-1, metavar="TEXT")
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="A file that the work touches. Repeatable."
)
@click.option("--limit", type=terminal.Count(), help="How many notes to list in all.")
@click.option("--full", is_flag=True, help="Print the best notes' text too, as an agent gets it.")
@terminal.json_option
@terminal.repo_option
def recall(
    text: tuple[str, ...], files: tuple[str, ...], limit: int | None, full: bool, as_json: bool
) -> None:
    """List the notes that an agent would be given for a piece of work, best first."""
    from codabot.cli.verbs import open_service
    from codabot.knowledge import recall as recalling
    from codabot.service.verbs.knowledge import left_out

    if not "".join(text + files).strip():
        raise CodaError("There is nothing to recall for.", 'Describe the work: `codabot recall "Add VAT"`.')
    index = open_service().repo().index
    index.refresh(show_indexing)
    found = recalling.recall(index, " ".join(text), files, limit)
    rows = [
        {"path": note.path, "title": note.title, "unmerged": note.unmerged, "given": given}
        | ({"text": note.text} if full else {})
        for notes, given in ((found.notes, "in full"), (found.more, "as a title"))
        for note in notes
    ]
    if as_json:
        terminal.print_json(rows)
    elif full or not rows:
        terminal.say(found.as_text())
    else:
        shown = [row | {"title": f"{row['title']}{' (unmerged)' if row['unmerged'] else ''}"} for row in rows]
        terminal.print_table(shown, ("given", "path", "title"))
    if warning := left_out(index.warnings()):
        terminal.say(warning, stderr=True, fg="yellow")


@click.command("lint")
@click.option("--fix", is_flag=True, help="Correct the problems that have only one right answer.")
@terminal.json_option
@terminal.repo_option
def lint(fix: bool, as_json: bool) -> None:
    """Check the repo's docs for bad frontmatter, broken links and stale notes.

    Exits with 1 if any problem is left, so it can run in CI.
    """
    from codabot.config.files import load
    from codabot.config.settings import RepoSettings
    from codabot.git.repository import Repository
    from codabot.knowledge import lint as linting
    from codabot.service.wording import count

    secrets.load()
    checkout = Repository.checkout_around(terminal.chosen_folder())
    settings = load(paths.repo_settings_file(checkout.root), RepoSettings).knowledge
    problems = list(linting.lint(checkout.root, settings, fix=fix, deleted=checkout.deleted_paths))
    left = [problem for problem in problems if not problem.fixed]
    if as_json:
        terminal.print_json(
            [
                {"path": p.path, "line": p.line, "rule": p.rule, "message": p.message}
                | {"fixable": bool(p.mend), "fixed": p.fixed}
                for p in problems
            ]
        )
    else:
        for p in problems:
            terminal.say(
                f"{p.path}:{p.line}: {'fixed: ' if p.fixed else ''}{p.message} [{p.rule}]", dim=p.fixed
            )
        summary = [f"Fixed {len(problems) - len(left):,}."] if fix else []
        summary.append(f"{count(len(left), 'problem')}{' left' if fix else ''}." if left else "No problems.")
        if fixable := sum(bool(problem.mend) for problem in left):
            summary.append(f"`codabot lint --fix` fixes {fixable:,}.")
        terminal.say(" ".join(summary), bold=True)
    sys.exit(bool(left))


@click.command("mcp")
@terminal.repo_option
def mcp() -> None:
    """Serve the repo's knowledge and tasks to Claude Code or Codex, read-only, over stdio.

    Add it with `claude mcp add codabot -- codabot mcp`, or the same with `codex`.
    """
    from codabot.mcp.server import build

    secrets.load()
    build(terminal.chosen_folder()).run("stdio")
