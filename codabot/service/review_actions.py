"""What a person can do with a finished review: post its findings, have them fixed, or review it again."""

from collections.abc import Sequence

from codabot.loop import reviewed
from codabot.loop.repo import Repo
from codabot.service import access, requests, reviews
from codabot.service.service import Service
from codabot.service.task_request import Request
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import Finding, SlackLocation
from codabot.tasks.reviews import Subject
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

FIX = "Fix the review findings that are quoted below. Confirm each in the code first, and leave the rest."


def to_post(task: Task, ids: str) -> list[str]:
    """The named findings, or else all that are open, without those that are posted."""
    if _finished(task).number is None:
        raise CodaError(f"{task.id} reviewed a branch, so there is no pull request to post to.")
    wanted = [finding.id for finding in _chosen(task, ids) if finding.id not in task.feedback.posted]
    if not wanted:
        raise Stale("That is posted already.", task.feedback.posted_url)
    return wanted


def fix(service: Service, actor: Actor, repo: Repo, task: Task, ids: str = "") -> Task:
    """Plan a task on top of the reviewed change. Like any other, it waits for its plan's approval.

    The task is made before that is recorded. After a crash between the two, the next press finds it.
    """
    access.require(service, actor, "approve")
    with locked(repo.folder / "plan-this.lock"):
        task = repo.tasks.get(task.id)
        subject = _finished(task)
        if subject.untrusted:
            raise CodaError(
                f"The change is untrusted, and a fix would run its code. {subject.untrusted}",
                "Post the findings for its author. If you trust it, push it to a branch of this repo, "
                "and review that.",
            )
        findings = _without_a_fix(repo, task, _chosen(task, ids))
        request = Request(
            f"{FIX} They are about {subject.url or subject.label}.",
            title=f"Fix: {findings[0].title}" if len(findings) == 1 else f"Fix the review of {subject.name}",
            context=f"Findings of {task.id}:\n\n" + "\n\n".join(map(_quoted, findings)),
            from_branch=_branch_to_build_on(service, repo, task, subject),
            place=task.place and SlackLocation(task.place.channel),
        )
        made = requests.task_made_from(repo, request, task.created_at)
        if made is None or made.id in task.feedback.fixes.values():
            made = requests.submit(service, actor, repo, request)
        repo.tasks.append(task.id, events.FixPlanned([f.id for f in findings], made.id), actor)
        return made


def again(service: Service, actor: Actor, repo: Repo, task: Task) -> Task:
    """A new review of the same branch or pull request, as it is now."""
    if task.subject is None:
        raise CodaError(f"{task.id} is not a review.", f"To run its checks again, use `verify {task.id}`.")
    wishes = task.request.partition("\n\n")[2]
    request = Request(f"{task.subject.name} {wishes}", context=task.context, place=task.place)
    base = None if task.subject.number else task.base_branch
    is_default = base == (repo.settings.base_branch or repo.git.default_branch())
    return reviews.start(service, actor, repo, request, None if is_default else base)


def _finished(task: Task) -> Subject:
    if task.subject is None:
        raise CodaError(f"{task.id} is not a review.", "Start one with `review PULL_REQUEST_OR_BRANCH`.")
    if task.status is not Status.COMPLETED:
        raise Stale(f"{task.id} is not a finished review.", f"See `status {task.id}`.")
    return task.subject


def _chosen(task: Task, ids: str) -> list[Finding]:
    still_open = {finding.id: finding for finding in task.review.findings if finding.state == "open"}
    if not still_open:
        raise Stale(f"{task.id} has no open finding.")
    named = list(dict.fromkeys(ids.replace(",", " ").split())) or list(still_open)
    if unknown := [name for name in named if name not in still_open]:
        raise Stale(f"`{unknown[0][:40]}` is not an open finding.", f"They are: {', '.join(still_open)}.")
    return [still_open[name] for name in named]


def _without_a_fix(repo: Repo, task: Task, findings: Sequence[Finding]) -> list[Finding]:
    """A finding whose fix was rejected or cancelled may get another."""
    fixes = {
        finding: made
        for finding, made in task.feedback.fixes.items()
        if repo.tasks.get(made).status not in (Status.REJECTED, Status.CANCELLED)
    }
    if not (free := [finding for finding in findings if finding.id not in fixes]):
        raise Stale(f"{fixes[findings[0].id]} was made to fix that.", "Go on with it, or cancel it first.")
    return free


def _branch_to_build_on(service: Service, repo: Repo, task: Task, subject: Subject) -> str:
    """The change's own branch if it still holds the reviewed commit, or else a new one at that commit."""
    git = repo.git
    if subject.branch:
        git.fetch(subject.branch, service.settings.time_limits.git.total_seconds())
        if (tip := git.base_tip(subject.branch, is_local=True)) and git.contains(tip, subject.head):
            return subject.branch
    if why := reviewed.why_outdated(git, task):
        raise Stale(why, f"Review it again, with `review-again {task.id}`.")
    name = git.possible_branch(f"reviewed/{subject.number or 'commit'}-{subject.head[:8]}")
    if git.tip(name) is None:
        git.git("update-ref", f"refs/heads/{name}", subject.head, "")
    return name


def _quoted(finding: Finding) -> str:
    where = f" ({finding.location})" if finding.location else ""
    return f"{finding.severity}: {finding.title}{where}\n{finding.detail[:2500]}"
