"""The messages of a task's commits: Work's with its trailers, and codabot's own in the repo's form."""

import hashlib
import os
import re
import textwrap
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec

from codabot.git.repository import Repository
from codabot.loop import commit_style, git_hooks
from codabot.loop.commit_style import History, Subject
from codabot.loop.context import StepContext
from codabot.loop.task_files import TRAILER, closing_nothing, one_line
from codabot.state.disk import private_dir, write_whole

LONGEST_SUBJECT = 72
SAFE_SUBJECT = 50
"""A length that commit-msg hooks allow."""


@dataclass(frozen=True)
class Purpose:
    """What one of codabot's own commits does. `type` is as in Conventional Commits."""

    type: Literal["docs", "chore"]
    action: str
    title: str = ""


@dataclass
class Written:
    """The messages that codabot has made for a task. Any other is a person's, and is never reworded."""

    latest_from_work: str = ""
    purposes: dict[str, Purpose | None] = field(default_factory=dict)
    """By a hash of the message. It is None for one of Work's."""
    refused: list[str] = field(default_factory=list)
    """The subjects that the commit-msg hook last refused."""

    def has(self, message: str) -> bool:
        return _hash(message) in self.purposes

    def purpose(self, message: str) -> Purpose | None:
        return self.purposes.get(_hash(message))


def written(context: StepContext) -> Written:
    file = _file(context)
    return msgspec.json.decode(file.read_bytes(), type=Written) if file.exists() else Written()


def from_work(context: StepContext, message: str) -> str:
    """Work's message, with its trailers and codabot's as one block. Later messages take its form."""
    text, trailers = commit_style.split_trailers(closing_nothing(message))
    trailers = [line for line in trailers if not line.lower().startswith((TRAILER.lower(), "requested-by"))]
    hook = _hook(context)
    full = commit_style.with_trailers(text, trailers + _own_trailers(context, hook, message))
    return _note(context, full, None, message)


def for_documents(context: StepContext, action: str, title: str = "") -> str:
    """For a commit of a plan, a note or a brainstorm."""
    return own(context, Purpose("docs", action, title or context.task.title))


def for_upkeep(context: StepContext, action: str, title: str = "") -> str:
    """For a commit that Work wrote no message for, such as a merge."""
    return own(context, Purpose("chore", action, title))


def own(context: StepContext, purpose: Purpose) -> str:
    """A commit-msg hook may refuse anything, so with one, the message keeps as close to Work's as it can."""
    history, hook, model = _history(context), _hook(context), written(context).latest_from_work
    if not (hook or history.has_convention):
        model = ""
    limit = LONGEST_SUBJECT
    if hook:
        lengths = [len(str(subject)) for subject in history.subjects]
        limit = min(limit, max(SAFE_SUBJECT, len(commit_style.subject_of(model)), *lengths))
    subject, body = _subject(context, purpose, model, hook), ""
    if len(subject) > limit and (hook or history.has_convention or context.settings.commits.subject):
        subject, body = _subject(context, replace(purpose, title=""), model, hook), purpose.title
    else:
        subject = one_line(subject, limit)
    text, trailers = commit_style.split_trailers(model)
    if hook and "\n" in text:
        body = f"codabot made this commit for the task: {purpose.title or context.task.title}"
    trailers = [line for line in trailers if re.search(commit_style.REFERENCE, line)]
    footers = re.findall(rf"(?<=\n)\w+ (?:{commit_style.REFERENCE})$", text, re.MULTILINE)  # as `Refs #12`
    paragraphs = [subject, textwrap.fill(body, LONGEST_SUBJECT), "\n".join(footers)]
    text = closing_nothing("\n\n".join(filter(None, paragraphs)))
    full = commit_style.with_trailers(text, trailers + _own_trailers(context, hook, model))
    return _note(context, full, purpose)


def note_refused(context: StepContext, hook_output: str) -> None:
    subjects = re.findall(rf"^{git_hooks.REFUSED} (.*)$", hook_output, re.MULTILINE)
    _save(context, replace(written(context), refused=subjects))


def issue_key(context: StepContext) -> str:
    """The key of the task's issue, or one that its request names, or else the repo's key for such tasks."""
    task = context.task
    if task.tracker.issue:
        return task.tracker.issue.key
    asked = "\n".join([task.request, task.title, task.plan.body if task.plan else ""])
    return _history(context).issue_in(asked) or context.settings.commits.issue


def _subject(context: StepContext, purpose: Purpose, model: str, hook: git_hooks.Hook | None) -> str:
    action, title, history = purpose.action, one_line(purpose.title), _history(context)
    quoted = f'{action} "{title}"' if title else action
    if template := context.settings.commits.subject:
        named = re.search(commit_style.KEY, commit_style.subject_of(model))
        issue = named[0] if named and not context.task.tracker.issue else issue_key(context)
        if not issue:
            template = re.sub(r"[\[(]?\{issue\}[\])]?:?", "", template)
        lower = Subject(text="a").saying(quoted).text
        return " ".join(template.format(type=purpose.type, text=lower, Text=quoted, issue=issue).split())
    form = Subject.parse(commit_style.subject_of(model))
    if not (any(form.shape) or (model and hook)):
        form = history.usual.about(issue_key(context))
        if not (hook or re.search(commit_style.KEY, form.scope)):  # it is the scope of some other change
            form = replace(form, scope="")
    if not any(form.shape):
        return str(form.saying(f"{action}: {title}" if title else action))
    if form.type:
        safe = (name for name in (purpose.type, "chore") if not hook or _allows_type(context, hook, name))
        form = replace(form, type=next(safe, form.type))
    return str(form.saying(quoted))


def _allows_type(context: StepContext, hook: git_hooks.Hook, name: str) -> bool:
    """Whether the history has used a type, the hook lists it, or commitlint has no list that lacks it."""
    if any(subject.type == name for subject in _history(context).subjects):
        return True
    if "commitlint" not in hook.text:
        return re.search(rf"\|{name}\b|\b{name}\|", hook.text) is not None
    git, base = context.git, _base(context)
    top = git.git.names("ls-tree", "-z", "--name-only", base)
    rules = "".join(
        git.read(base, file) or "" for file in top if "commitlint" in file or file == "package.json"
    )
    return re.search(rf"\b{name}\b" if "type-enum" in rules else "config-conventional", rules) is not None


def _own_trailers(context: StepContext, hook: git_hooks.Hook | None, model: str) -> list[str]:
    task, signs_off = context.task, context.settings.commits.sign_off
    if signs_off is None:
        asked = hook and (commit_style.is_signed_off(model) or "signed-off-by" in hook.text.lower())
        signs_off = bool(asked) or _history(context).signs_off
    trailers = []
    if signs_off:
        committer = context.git.git("var", "GIT_COMMITTER_IDENT", variables=context.branch.identity())
        trailers.append(f"Signed-off-by: {committer.rsplit(' ', 2)[0]}")
    if task.requester.name:
        trailers.append(f"Requested-by: {one_line(task.requester.name)}")
    return [*trailers, f"{TRAILER}: {task.id}"]


def _hook(context: StepContext) -> git_hooks.Hook | None:
    """Whether or not `git_hooks` is set, since the same rules may be enforced in CI."""
    return next(iter(git_hooks.find(context.git, _base(context), [git_hooks.COMMIT_MSG])), None)


def _history(context: StepContext) -> History:
    return _history_at(context.git, _base(context))


def _base(context: StepContext) -> str:
    return context.task.base_sha or context.git.resolve("HEAD") or "HEAD"


@lru_cache(64)
def _history_at(repository: Repository, commit: str) -> History:
    return History(repository.git.names("log", "--no-merges", "-30", "-z", "--format=%B", commit, "--"))


def _note(context: StepContext, message: str, purpose: Purpose | None, from_work: str = "") -> str:
    known = written(context)
    latest, purposes = from_work or known.latest_from_work, known.purposes | {_hash(message): purpose}
    _save(context, replace(known, latest_from_work=latest, purposes=purposes))
    return message


def _save(context: StepContext, now: Written) -> None:
    if now != written(context):
        private_dir(_file(context).parent)
        write_whole(_file(context), msgspec.json.encode(now))


def _file(context: StepContext) -> Path:
    return context.repo.runs_of(context.task.id) / "commit-messages.json"


def _hash(message: str) -> str:
    return hashlib.sha256(os.fsencode(message.strip())).hexdigest()[:16]
