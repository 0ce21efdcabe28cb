"""Makes tasks of the plans that a repo holds but this device has no journal for."""

import logging
from collections.abc import Iterator
from pathlib import PurePosixPath

from codabot.knowledge import document
from codabot.loop.answers import clean
from codabot.loop.issue_branch import KEY_SUFFIX
from codabot.loop.repo import Repo
from codabot.loop.task_files import one_line, plan_from_markdown
from codabot.service.task_request import LARGEST_PLAN_BYTES
from codabot.state.disk import private_dir
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError
from codabot.tasks.issues import Issue
from codabot.tasks.records import Adopted
from codabot.tasks.workflows import Status

log = logging.getLogger(__name__)
Found = tuple[str, str, str | None]
"""A plan's path and text, and the commit that its branch is at."""


def find_plans(repo: Repo) -> int:
    """Returns how many tasks were made. An unfinished plan waits for approval, whatever its file says."""
    found = 0
    try:
        for path, text, tip in (
            *_in_checkout(repo, "completed"),
            *_on_branches(repo),
            *_in_checkout(repo, "active"),
        ):
            task_id = document.slug(PurePosixPath(path).stem, 100)
            if task_id and not repo.tasks.path(task_id).exists():
                opening = _opening(repo, task_id, path, clean(text) + "\n", tip)
                if repo.tasks.create_once(task_id, CODABOT, opening):
                    found += 1
    except CodaError as error:
        log.warning("could not look for plans in %s: %s", repo.name, error)
        return found
    private_dir(repo.tasks.journals)
    return found


def _in_checkout(repo: Repo, state: str) -> Iterator[Found]:
    for file in sorted((repo.root / repo.settings.knowledge.plans / state).glob("*.md")):
        path = file.relative_to(repo.root).as_posix()
        if file.resolve().is_relative_to(repo.root) and file.stem.lower() not in (
            "readme",
            "template",
            "index",
        ):
            try:
                yield path, document.read_text(file, path, LARGEST_PLAN_BYTES).removeprefix("\ufeff"), None
            except CodaError as error:
                log.warning("%s", error)


def _on_branches(repo: Repo) -> Iterator[Found]:
    before, _, after = repo.git.possible_branch(repo.settings.branch).partition("{id}")
    for branch, tip in repo.git.branches().items():
        if (name := KEY_SUFFIX.sub("", branch)).startswith(before) and name.endswith(after):
            task_id = name.removeprefix(before).removesuffix(after)
            for path in (repo.plan_path(task_id, completed=True), repo.plan_path(task_id)):
                if (text := repo.git.read(tip, path)) and len(text) <= LARGEST_PLAN_BYTES:
                    yield path, text, tip


def _opening(repo: Repo, task_id: str, path: str, text: str, tip: str | None) -> events.TaskCreated:
    written = document.parse(path, text)
    status = Status.COMPLETED if PurePosixPath(path).parent.name == "completed" else Status.REVIEW
    if written.status in (Status.COMPLETED, Status.REJECTED, Status.CANCELLED):
        status = Status(written.status)
    title, link = one_line(written.title, 100), written.meta.get("tracker")
    branch = repo.git.possible_branch(repo.settings.branch.format(id=task_id))
    if tip and not repo.git.tip(branch):
        branch = next((name for name in repo.git.branches() if KEY_SUFFIX.sub("", name) == branch), branch)
    issue = None
    if isinstance(link, dict) and link.get("tracker") in ("jira", "linear"):
        issue = Issue(link["tracker"], *(str(link.get(key, "")) for key in ("id", "key", "url")))
    return events.TaskCreated(
        kind="change",
        title=title,
        request=title,
        branch=branch,
        status=status,
        found=True,
        merged=status is Status.COMPLETED and tip is None,
        adopted=Adopted(path, text),
        plan=plan_from_markdown(written.body, 1),
        issue=issue,
    )
