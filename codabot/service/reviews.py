"""Starts the review of a branch or a pull request."""

import re
from dataclasses import replace

from codabot.git.repository import Base, Repository
from codabot.loop import changes
from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.loop.task_files import one_line
from codabot.service import access, links, requests
from codabot.service.branch_trust import UNTRUSTED_REFS, why_untrusted
from codabot.service.service import Service
from codabot.service.task_request import Request
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError, NotFound, Stale
from codabot.tasks.records import Change
from codabot.tasks.reviews import Found, Subject
from codabot.tasks.task import Task

MOST_FILES, MOST_LINES = 300, 20_000
"""Past these, GitHub shows no diff either."""
LONGEST_DESCRIPTION = 20_000
TRUSTED_REFS = "refs/coda/reviewed/"
"""Each reviewed commit has a ref under this or UNTRUSTED_REFS, so that git keeps it."""
USAGE = "Name a branch or a pull request, as in `review feature/login` or `review 12`."
_NUMBER = re.compile(r"[#!]?\d{1,9}")


def start(service: Service, actor: Actor, repo: Repo, request: Request, base: str | None = None) -> Task:
    """The request's text names the change, and may go on to say what to look for."""
    access.require(service, actor)
    text = requests.require_text(request.text, USAGE)
    requests.require_room(repo)
    if base and not repo.git.is_branch_name(base):
        raise CodaError(f"`{base[:100]}` is not a branch name.", "Give one like `--base release/2`.")
    name, wishes = _split(repo.git, text)
    found = _find(service, repo, name, base)
    subject, git = found.subject, repo.git
    fork = git.git("merge-base", found.base_tip, subject.head, ok=(0, 1))
    if not fork:
        raise CodaError(
            f"{_sentence(subject)} shares no history with `{found.base_branch}`.",
            "Name its base with `--base`. In a shallow clone, run `git fetch --unshallow` first.",
        )
    change = _measure(git, found, fork)
    kept = f"{UNTRUSTED_REFS if subject.untrusted else TRUSTED_REFS}{subject.head}"
    git.git("update-ref", git.possible_ref(kept), subject.head)
    fields = {
        "kind": "review",
        "title": one_line(clean(f"Review {subject.name}: {found.title}"), 100),
        "request": f"Review {subject.label}.\n\n{wishes}".strip(),
        "context": clean(request.context[-requests.LONGEST_CONTEXT :]),
        "attachments": requests.keep_attachments(repo, request.attachments),
        "place": request.place,
        "subject": replace(subject, description=clean(found.description[:LONGEST_DESCRIPTION])),
        "base_branch": found.base_branch,
        "base_sha": fork,
        "offline": found.offline,
        "change": change,
    }
    with locked(repo.folder / "intake.lock"):
        for task in queries.open_tasks(repo.tasks):
            if task.subject and (task.subject.head, task.base_sha) == (subject.head, fork):
                raise Stale(f"{task.id} is reviewing that already.", "Go on with that, or cancel it first.")
        about = f"review {subject.number} {found.title}" if subject.number else f"review {subject.name}"
        return requests.create(repo, actor, requests.name_for(about), fields)


def refuse_if_huge(label: str, files: int, lines: int) -> None:
    if files > MOST_FILES or lines > MOST_LINES:
        raise CodaError(
            f"{label} changes {lines:,} lines in {files:,} files, and a review takes at most "
            f"{MOST_LINES:,} lines in {MOST_FILES} files.",
            "Have it split up, or review a part of it as a branch, with `--base`.",
        )


def guidance(repo: Repo, seconds: float) -> Base:
    """The repo's base. The checkout's settings name it, and the checkout may be on a stranger's change."""
    git = repo.git
    base = git.fresh_base(repo.settings.base_branch, seconds)
    if repo.settings.base_branch and git.remote and (why := why_untrusted(git, base.branch, base.sha)):
        raise CodaError(
            f"The base branch `{base.branch}` is untrusted. {why}",
            "Switch your checkout to a branch of your own, and see `base_branch` in .coda/config.yaml.",
        )
    return base


def _split(git: Repository, text: str) -> tuple[str, str]:
    """The change's name, and the other words. Unless the first names a change, a link may stand anywhere."""
    first, *rest = re.sub(r"^(?:PR|pull request)\s*(?=#?\d+\b)", "", text, flags=re.IGNORECASE).split(
        maxsplit=1
    )
    name = first.strip("`").rstrip(",:")
    is_change = _NUMBER.fullmatch(name) or (git.is_branch_name(name) and _is_known_branch(git, name))
    link = links.ADDRESS.search(text)
    if link and not is_change and (link["kind"].lower() != "issues" or link[0] in first):
        return link[0], " ".join(text.replace(link[0], " ").split())
    return name, "".join(rest)


def _is_known_branch(git: Repository, name: str) -> bool:
    return bool(git.base_tip(name, is_local=True) or git.resolve(f"refs/remotes/{name}"))


def _find(service: Service, repo: Repo, name: str, base: str | None) -> Found:
    is_number = _NUMBER.fullmatch(name) and not (name.isdecimal() and repo.git.tip(name))
    if not (is_number or "://" in name):
        return _branch(repo, name, base, service.settings.time_limits.git.total_seconds())
    if base:
        raise CodaError("A pull request has a base of its own.", "Leave out `--base`.")
    return service.discussions.fetch_pull_request(repo, name)


def _branch(repo: Repo, name: str, base_name: str | None, seconds: float) -> Found:
    git = repo.git
    if not git.is_branch_name(name):
        raise CodaError(f"`{name[:100]}` is not a branch name.", USAGE)
    remote, _, rest = name.partition("/")
    branch, ref, online = name, "", True
    if rest and not git.tip(name) and remote in git.git("remote").split():
        branch, ref = rest if remote in (git.remote, git.parent) else "", f"refs/remotes/{name}"
    if branch:
        online = git.fetch(branch, seconds)
    head = git.resolve(ref) if ref else git.base_tip(branch, is_local=True)
    if head is None:
        reach = "" if online else f" {git.remote} could not be reached."
        fix = "Check the name. To ask for a change, start with `plan`."
        raise NotFound(f"There is no branch `{name[:100]}`.{reach}", fix)
    default = guidance(repo, seconds)
    base = git.fresh_branch(base_name, seconds) if base_name else default
    subject = Subject(
        name, head, default.sha, branch, ref, untrusted=why_untrusted(git, branch, head, default.sha)
    )
    log = git.git("log", "--no-merges", "-30", "--reverse", "--format=%s%n%b", head, f"^{base.sha}", "--")
    return Found(subject, log.partition("\n")[0], log, base.branch, base.sha, base.offline or not online)


def _measure(git: Repository, found: Found, fork: str) -> Change:
    subject = found.subject
    if not (entries := git.entries_changed(fork, subject.head)):
        raise CodaError(
            f"{_sentence(subject)} changes nothing that `{found.base_branch}` lacks.",
            "If it has another base, name that with `--base`." if subject.number is None else "",
        )
    if len(entries) > MOST_FILES:  # counting its lines would take long
        raise CodaError(
            f"{_sentence(subject)} changes {len(entries):,} files, and a review takes at most {MOST_FILES}.",
            "Have it split up, or review a part of it as a branch, with `--base`.",
        )
    files = git.changes(fork, subject.head)
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    refuse_if_huge(_sentence(subject), len(files), added + removed)
    sensitive = [clean(file.path) for file in files if changes.SENSITIVE.search(file.path)]
    return Change("", subject.head, len(files), added, removed, sensitive)


def _sentence(subject: Subject) -> str:
    """Its label, at the start of a sentence."""
    return subject.label.capitalize() if subject.number else subject.label
