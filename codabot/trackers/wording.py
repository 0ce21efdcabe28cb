"""The text that codabot writes to a tracker and reads from one, with secrets redacted both ways."""

import hashlib
import json
import re
from collections.abc import Sequence

from codabot.config.secrets import redact
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status
from codabot.trackers.adf_reader import to_markdown
from codabot.trackers.adf_writer import to_adf
from codabot.trackers.tracker import Comment, RemoteIssue

TITLE_UNITS = 255
BODY_BYTES = 30_000
"""The most bytes of a description. Jira's limit is 32,767, and includes the ADF around the words."""
CONTEXT_CHARACTERS = 40_000
_KEY = r"^(?:https?://\S*(?:/browse/|/issue/|selectedIssue=))?([A-Z0-9_]{1,30}-\d{1,9})(?:$|[/?#&])"


def title(text: str) -> str:
    """One line that fits Jira, which counts in UTF-16."""
    line = " ".join(redact(text).split()) or "Untitled"
    return line.encode("utf-16-le", "replace")[: 2 * TITLE_UNITS].decode("utf-16-le", "ignore").rstrip()


def description(task: Task) -> str:
    footer = f"Planned with codabot as `{task.id}`. Once a person edits this text, codabot leaves it alone."
    return _body(task.plan.body if task.plan else task.request, footer)


def outcome(task: Task) -> str:
    if task.status != Status.COMPLETED:
        why = task.decision.reason if task.decision and task.decision.verdict != "approved" else ""
        return _body(why, f"The codabot task `{task.id}` was {task.status.value}.")
    parts = [task.change.summary] if task.change else []
    if task.review.checks:
        parts.append("\n".join(f"- `{c.command}`: {c.verdict.replace('_', ' ')}" for c in task.review.checks))
    if findings := [finding for finding in task.review.findings if finding.state == "open"]:
        parts += ["Left open by the review:", "\n".join(f"- {f.severity}: {f.title}" for f in findings)]
    where = (task.delivery.pull_request and task.delivery.pull_request.url) or f"the branch `{task.branch}`"
    return _body("\n\n".join(parts), f"codabot completed `{task.id}`. The change is at {where}")


def landing(task: Task) -> str:
    """For a task that the queue has landed. If it is a revert, this goes to the issue of what it undoes."""
    commit = task.delivery.landing.landed_as[:12] if task.delivery.landing else ""
    did = f"reverted `{task.delivery.reverts}`" if task.delivery.reverts else f"landed `{task.id}`"
    return _body("", f"codabot {did} on `{task.base_branch}`{commit and f', in {commit}'}.")


def context(remote: RemoteIssue, comments: Sequence[Comment]) -> str:
    """An issue and its comments, for a task's quoted context. If that is too long, the oldest comments go."""
    text = f"{remote.issue.key}: {remote.title}\n{remote.issue.url}\n\n{remote.description}".strip()
    if len(text) > CONTEXT_CHARACTERS // 2:
        text = text[: CONTEXT_CHARACTERS // 2] + "\n(The rest of the description is left out.)"
    room, kept = CONTEXT_CHARACTERS - len(text), list[str]()
    for comment in reversed(comments):
        remark = f"Comment by {comment.author}:\n{comment.body}"
        if len(remark) > CONTEXT_CHARACTERS // 4:
            remark = remark[: CONTEXT_CHARACTERS // 4] + "\n(The rest of this comment is left out.)"
        if (room := room - len(remark)) < 0:
            kept.append(f"({len(comments) - len(kept)} earlier comments are left out.)")
            break
        kept.append(remark)
    return redact("\n\n".join([text, *reversed(kept)]))


def key_in(text: str) -> str | None:
    """The issue key in a text that is either a key, such as ENG-42, or an issue's address."""
    found = re.search(_KEY, text.strip(), re.I)
    return found[1].upper() if found else None


def fingerprint(markdown: str) -> str:
    """A hash of a text that ignores its formatting, since each tracker rewrites what it is given."""
    return hashlib.sha256(_plain(_plain(markdown)).encode(errors="replace")).hexdigest()[:32]


def _body(text: str, footer: str) -> str:
    """Markdown that is fit for a tracker: an open code fence is closed, and images become links."""
    text, note = redact(text).encode(errors="replace").decode(), ""
    while True:
        body = f"{_plain(text)}\n\n{note}{redact(footer)}".strip()
        if (size := len(json.dumps(to_adf(body)))) <= BODY_BYTES:
            return body
        text, note = text[: int(len(text) * 0.9 * BODY_BYTES / size)], "(Cut to fit.) "


def _plain(markdown: str) -> str:
    return to_markdown(to_adf(markdown))
