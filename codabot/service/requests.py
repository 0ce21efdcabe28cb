"""New tasks: from words, or from a plan that someone wrote."""

import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from codabot.knowledge import document
from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.loop.task_files import one_line
from codabot.service import access, links, parents
from codabot.service.service import Service
from codabot.service.task_request import LARGEST_PLAN_BYTES, Request
from codabot.state import queries
from codabot.state.disk import write_whole
from codabot.tasks import events
from codabot.tasks.agent_choice import AgentChoice
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Adopted, SlackLocation
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

__all__ = ["Request", "adopt", "create", "keep_attachments", "require_room", "require_text", "submit"]

LONGEST_REQUEST = 20_000
LONGEST_CONTEXT = 100_000
LONGEST_QUEUE = 200
NO_REQUEST = "Say what you want, as in `plan add retries to the uploader`. In a shell, put `#123` in quotes."


def require_text(text: str, missing: str) -> str:
    """What a person typed, checked. `missing` says what to do if they typed nothing."""
    if len(text) > LONGEST_REQUEST:
        raise CodaError(
            f"That is {len(text):,} characters, and the limit is {LONGEST_REQUEST:,}.",
            "Shorten it, or put the detail in a file in the repo and name the file.",
        )
    if not (text := clean(text)):
        raise CodaError("There is nothing to go on.", missing)
    return text


def submit(service: Service, actor: Actor, repo: Repo, request: Request) -> Task:
    access.require(service, actor)
    if request.kind == "review":
        raise CodaError("A review is started with `review PULL_REQUEST_OR_BRANCH`.")
    text = require_text(request.text, NO_REQUEST)
    require_room(repo)
    worker = worker_for(service, repo, request)
    may_name_issue = repo.settings.tracker and not request.title
    if may_name_issue and service.plan_issue and (task := service.plan_issue(service, actor, repo, request)):
        return task
    if service.has_forges and (links.mentions(text) or links.mentions(request.context, addresses_only=True)):
        request = service.discussions.read_links(repo, request)
    about = clean(request.title[:1000]) or text
    attached = keep_attachments(repo, request.attachments)
    fields = {
        "kind": request.kind,
        "title": one_line(about.partition("\n")[0], 100),
        "request": text,
        "context": clean(request.context[-LONGEST_CONTEXT:]),
        "attachments": attached,
        "documents": dict(request.documents),
        "quick": request.quick,
        **vars(parents.footing(service, repo, request)),
        "place": request.place,
        "issue": request.issue,
        "sync": request.sync,
        "links": list(request.links),
        "about": request.about,
        "worker": worker,
    }
    if request.about:  # its words would make parts of the other task's id ambiguous
        return create(repo, actor, name_for("question"), fields)
    return create(repo, actor, name_for(f"{request.issue.key} {about}" if request.issue else about), fields)


def worker_for(service: Service, repo: Repo, request: Request) -> AgentChoice | None:
    if not (request.agent or request.model or request.effort):
        return None
    if request.kind != "change":
        raise CodaError("An agent, model or effort is chosen for Work, and this has none.", "Use `plan`.")
    from codabot.service.agent_choices import checked

    return checked(service, repo, request.agent, request.model, request.effort)


def task_made_from(repo: Repo, request: Request, since: datetime) -> Task | None:
    """A task that was made from a request of this kind and context, at or after `since`."""
    context = clean(request.context[-LONGEST_CONTEXT:])
    recent = (task for task in queries.changed_since(repo.tasks, since) if task.created_at >= since)
    alike = (task for task in recent if task.kind == request.kind)
    return next((task for task in alike if context and task.context.startswith(context)), None)


def adopt(
    service: Service,
    actor: Actor,
    repo: Repo,
    file: Path,
    place: SlackLocation | None,
    *,
    quick: bool,
    worker: AgentChoice | None = None,
) -> Task:
    """Make a task of a hand-written plan. Whatever its frontmatter says, it still needs approval."""
    access.require(service, actor)
    file = file.resolve()
    path = file.relative_to(repo.root).as_posix() if file.is_relative_to(repo.root) else None
    if file.suffix.lower() not in (".md", ".markdown", ".txt") or (path is None and actor.source != "cli"):
        raise CodaError("A plan must be a markdown file in the repo.", "Give its path, like docs/plans/x.md.")
    text = (
        clean(document.read_text(file, path or str(file), LARGEST_PLAN_BYTES).removeprefix("\ufeff")) + "\n"
    )
    written = document.parse(path or file.name, text)
    if written.problem:
        raise CodaError(
            f"{path or file}:{written.problem_line}: {written.problem}.", "Fix it, and try again."
        )
    if not written.body.strip():
        raise CodaError(f"{path or file} has no plan in it.", "Write the goal and the steps, and try again.")
    require_room(repo)
    adopted, title = Adopted(path, text), one_line(written.title, 100)
    for known in queries.with_status(repo.tasks, [Status.REVIEW]):
        if path and known.adopted and known.adopted.path == path:
            return repo.tasks.append(
                known.id, events.PlanAdopted(adopted=adopted, place=place, quick=quick, worker=worker), actor
            )
    fields = {"kind": "change", "title": title, "request": title, "adopted": adopted, "place": place}
    dated = re.match(r"\d{4}-\d\d-\d\d-", file.stem)
    return create(
        repo,
        actor,
        document.slug(file.stem, 70) if dated else name_for(title),
        fields | {"quick": quick, "worker": worker},
    )


def require_room(repo: Repo, new_tasks: int = 1) -> None:
    """Refuse now what would only block the task a moment later."""
    _ = repo.settings
    repo.git.require_commit()
    if (queued := queries.count_due(repo.tasks)) + new_tasks > LONGEST_QUEUE:
        raise CodaError(
            f"{queued} tasks are queued already, and the limit is {LONGEST_QUEUE}.",
            "Wait for some to finish, or cancel some.",
        )


def name_for(text: str) -> str:
    slug = document.slug(text[:500], 40) or f"task-{hashlib.sha256(text.encode()).hexdigest()[:6]}"
    return f"{utcnow().astimezone():%Y-%m-%d}-{slug}"


def create(repo: Repo, actor: Actor, name: str, fields: dict[str, Any]) -> Task:
    def if_free(task_id: str) -> events.TaskCreated | None:
        """An id that another device has used is taken too."""
        branch = repo.git.possible_branch(repo.settings.branch.format(id=task_id))
        completed = repo.root / repo.plan_path(task_id, completed=True)
        if repo.git.tip(branch) or repo.git.remote_tip(branch) or completed.exists():
            return None
        return events.TaskCreated(**fields, branch=branch)

    return repo.tasks.create(name, actor, if_free)


def keep_attachments(repo: Repo, attachments: Mapping[str, bytes]) -> list[str]:
    folder = repo.attachments / f"{utcnow():%Y%m%dT%H%M%S%f}"
    kept = []
    for number, (name, data) in enumerate(attachments.items(), 1):
        stem, suffix = (document.slug(part) for part in (Path(name).stem, Path(name).suffix))
        write_whole(path := folder / f"{number}-{stem or 'file'}.{suffix or 'bin'}", data)
        kept.append(str(path))
    return kept
