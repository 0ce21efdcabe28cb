"""`codabot doctor`."""

import itertools
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from codabot.cli import terminal
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.doctor.diagnosis import Diagnosis
    from codabot.git.repository import Repository

MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}
WIDTH = 15


@click.command()
@terminal.json_option
@terminal.repo_option
def doctor(as_json: bool) -> None:
    """Check git, the agents, Slack, the settings and this repo, and say how to fix what is wrong.

    It works outside a repo too. The exit code is 1 if anything failed; a warning doesn't count.
    """
    from codabot.doctor.checkups import examine
    from codabot.doctor.diagnosis import Diagnosis, load_context
    from codabot.service.wording import count

    repo, unusable = None, []
    try:
        repo = repo_if_any()
    except CodaError as error:
        unusable = [Diagnosis("repo", "failed", error.cause, error.fix or "Fix that, and try again.")]
    context, files = load_context(repo)
    diagnoses = itertools.chain(files, examine(context), unusable)
    found = list(diagnoses) if as_json else show(diagnoses)
    failed, warned = (sum(d.status == status for d in found) for status in ("failed", "warning"))
    if as_json:
        terminal.print_json([vars(diagnosis) for diagnosis in found])
    else:
        tally = f"{count(failed, 'failure')} and {count(warned, 'warning')}."
        terminal.say(f"\n{tally if failed or warned else 'All is well.'}")
    sys.exit(1 if failed else 0)


def repo_if_any() -> "Repository | None":
    """The chosen repo. Being outside one is an error only if `--repo` named the place."""
    from codabot.git.command import GitError
    from codabot.git.repository import Repository

    try:
        return Repository.around(folder := terminal.chosen_folder())
    except CodaError as error:
        if folder.name or isinstance(error, GitError):
            raise
        return None


def show(diagnoses: Iterable["Diagnosis"]) -> list["Diagnosis"]:
    """Print each diagnosis as it comes, and return them all."""
    shown, margin = [], "\n" + " " * (WIDTH + 3)
    for diagnosis in diagnoses:
        mark, colour = MARKS[diagnosis.status]
        terminal.say(f"{mark} {diagnosis.subject:<{WIDTH}} ", fg=colour, nl=False)
        text = diagnosis.detail + (f"\nFix: {diagnosis.fix}" if diagnosis.fix else "")
        terminal.say(text.replace("\n", margin))
        shown.append(diagnosis)
    return shown
