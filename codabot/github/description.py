"""A pull request's title and body: the repo's template, with one marked part that is codabot's."""

import re

from codabot.git.repository import Repository
from codabot.loop.answers import clean
from codabot.loop.task_files import bullets, closing_nothing, one_line
from codabot.service import wording
from codabot.tasks.task import Task

BEGIN, END = "<!-- codabot: rewritten after each follow-up -->", "<!-- /codabot -->"
LONGEST_TEMPLATE, LONGEST_PLAN, LONGEST_PART = 15_000, 20_000, 6_000
"""Together they stay under GitHub's 65,536 characters."""
_SUMMARY = re.compile(r"^#+ +\W*(summary|description|overview|what|changes)\b.*\n", re.I | re.M)
_LIVE = re.compile(r"@(?=\S)|&(?=#|commat;|num;)|<(?=!--|/?details)", re.I)


def inert(text: str) -> str:
    """Text that notifies nobody, closes no issue, and can't hide what follows it."""
    return _LIVE.sub("\\g<0>\u200b", closing_nothing(clean(text)))


def title(task: Task) -> str:
    key = task.tracker.issue.key if task.tracker.issue else ""
    named = not key or re.search(rf"\b{re.escape(key)}\b", task.title, re.I)
    return inert(one_line(task.title if named else f"{key}: {task.title}", 120))


def body(task: Task, template: str) -> str:
    """Under the template's heading for a summary, or else ahead of the template."""
    template = f"{template[:LONGEST_TEMPLATE].strip()}\n"
    comments = [comment.span() for comment in re.finditer(r"<!--.*?-->", template, re.S)]
    ends = (m.end() for m in _SUMMARY.finditer(template) if not any(a < m.start() < b for a, b in comments))
    at = next(ends, 0)
    return f"{template[:at]}\n{_own_part(task)}\n\n{template[at:]}".strip()


def refreshed(task: Task, present: str) -> str:
    """What people wrote around codabot's part stays. If they removed the marks, all of it does."""
    before, begun, rest = present.partition(BEGIN)
    _, ended, after = rest.partition(END)
    return f"{before}{_own_part(task)}{after}" if begun and ended else present


def template(git: Repository, commit: str) -> str:
    """From where GitHub looks for one. `commit` is the base, so an agent can't have written it."""
    for folder in (".github/", "./", "docs/"):
        for path in git.git.names("ls-tree", "-z", "--name-only", commit, "--", folder):
            if re.fullmatch(r"(.*/)?pull_request_template(\.md|\.txt)?", path, re.I) and (
                text := git.read(commit, path)
            ):
                return text.replace("\r\n", "\n")
    return ""


def _own_part(task: Task) -> str:
    assert task.change is not None
    assert task.plan is not None
    checks = [f"`{one_line(c.command, 200)}`: {wording.VERDICTS[c.verdict]}" for c in task.review.checks]
    findings = [
        f"**{f.severity}** {f.title}{f' (`{f.location}`)' * bool(f.location)}: {one_line(f.detail, 400)}"
        for f in task.review.findings
        if f.state == "open"
    ]
    note = task.lesson.note if task.lesson else None
    sensitive = ", ".join(f"`{path}`" for path in task.change.sensitive[:20])
    parts = [
        task.plan.summary,
        f"**{'Latest change' if task.follow_ups else 'Change'}:** {task.change.summary}",
        f"**Edits test or CI configuration:** {sensitive}" if sensitive else "",
        f"**Checks:** {wording.checks(task.review.checks)}\n{bullets(checks)}",
        f"**Review:** {wording.findings(task)}\n{bullets(findings)}",
        f"**Solution note:** {note.title} (`{note.path}`)" if note else "",
    ]
    approver = inert(one_line(task.decision.by.name, 60)).replace("<", "&lt;") if task.decision else ""
    links = [f"[{task.tracker.issue.key}]({task.tracker.issue.url})"] if task.tracker.issue else []
    links += [f"[Slack thread]({task.card.url})"] if task.card and task.card.url else []
    return "\n\n".join(
        [
            BEGIN,
            *(_fitted(part, LONGEST_PART) for part in parts if part),
            f"<details><summary>The plan, approved by {approver}</summary>",
            _fitted(task.plan.body, LONGEST_PLAN),
            "</details>",
            " · ".join([f"Written by agents, through codabot: `{task.id}`", *links]),
            END,
        ]
    )


def _fitted(text: str, limit: int) -> str:
    text = inert(text)
    if len(text) <= limit:
        return text
    cut = f"{text[:limit]}…"
    return cut + "\n```" * (len(re.findall(r"^ *```", cut, re.M)) % 2)
