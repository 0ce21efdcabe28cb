"""A pull request's title and body: the repo's template, with one marked part that is codabot's."""

import re

from codabot.git.repository import Repository
from codabot.loop.answers import clean
from codabot.loop.task_files import bullets, closing_nothing, one_line
from codabot.loop.verdict import Judgement
from codabot.service import wording
from codabot.tasks.records import Finding
from codabot.tasks.task import Task

BEGIN, END = "<!-- codabot: rewritten after each follow-up -->", "<!-- /codabot -->"
VERDICT_BEGIN, VERDICT_END = "<!-- codabot's verdict: kept up to date -->", "<!-- /verdict -->"
PROOFS = {
    "red_green": "Its tests fail without the rest of the change.",
    "passes_without": "None: its tests don't fail without the rest of the change.",
    "no_tests": "None: it changes no test.",
}
LONGEST_TEMPLATE, LONGEST_PLAN, LONGEST_PART = 15_000, 20_000, 4_500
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


def body(task: Task, judgement: Judgement, template: str) -> str:
    """The template, with codabot's part under its heading for a summary, or else ahead of it."""
    template = f"{template[:LONGEST_TEMPLATE].strip()}\n"
    comments = [comment.span() for comment in re.finditer(r"<!--.*?-->", template, re.S)]
    ends = (m.end() for m in _SUMMARY.finditer(template) if not any(a < m.start() < b for a, b in comments))
    at = next(ends, 0)
    return f"{template[:at]}\n{_own_part(task, judgement)}\n\n{template[at:]}".strip()


def refreshed(task: Task, judgement: Judgement, present: str) -> str:
    """The body with codabot's part written anew. If people removed its marks, nothing changes."""
    before, begun, rest = present.partition(BEGIN)
    _, ended, after = rest.partition(END)
    return f"{before}{_own_part(task, judgement)}{after}" if begun and ended else present


def with_verdict(task: Task, judgement: Judgement, present: str) -> str:
    """The body with only its verdict brought up to date. One from an earlier release is given a verdict."""
    before, begun, rest = present.partition(VERDICT_BEGIN)
    shown, ended, after = rest.partition(VERDICT_END)
    wanted = _verdict_part(task, judgement)
    if not (begun and ended):
        return present.replace(BEGIN, f"{BEGIN}\n\n{wanted}", 1)
    if f"{begun}{shown}{ended}".split() == wanted.split():  # a browser saves other line endings
        return present
    return f"{before}{wanted}{after}"


def template(git: Repository, commit: str) -> str:
    """The repo's pull request template. `commit` is the base, so an agent can't have written it."""
    for folder in (".github/", "./", "docs/"):
        for path in git.git.names("ls-tree", "-z", "--name-only", commit, "--", folder):
            if re.fullmatch(r"(.*/)?pull_request_template(\.md|\.txt)?", path, re.I) and (
                text := git.read(commit, path)
            ):
                return text.replace("\r\n", "\n")
    return ""


def _own_part(task: Task, judgement: Judgement) -> str:
    assert task.change is not None
    assert task.plan is not None
    findings = [_finding(f) for f in task.review.findings if f.state == "open"]
    note = task.lesson.note if task.lesson else None
    sensitive = ", ".join(f"`{path}`" for path in task.change.sensitive[:20])
    parts = [
        task.plan.summary,
        f"**{'Latest change' if task.follow_ups else 'Change'}:** {task.change.summary}",
        f"**Edits test or CI configuration:** {sensitive}" if sensitive else "",
        f"**Review:** {wording.findings(task)}\n{bullets(findings)}",
        f"**Solution note:** {note.title} (`{note.path}`)" if note else "",
    ]
    approver = inert(one_line(task.decision.by.name, 60)).replace("<", "&lt;") if task.decision else ""
    links = [f"[{task.tracker.issue.key}]({task.tracker.issue.url})"] if task.tracker.issue else []
    links += [f"[Slack thread]({task.card.url})"] if task.card and task.card.url else []
    return "\n\n".join(
        [
            BEGIN,
            _verdict_part(task, judgement),
            *(fitted(part, LONGEST_PART) for part in parts if part),
            *(f"Closes #{link.closes}" for link in task.links if link.closes),
            f"<details><summary>The plan, approved by {approver}</summary>",
            fitted(task.plan.body, LONGEST_PLAN),
            "</details>",
            " · ".join([f"Written by agents, through codabot: `{task.id}`", *links]),
            END,
        ]
    )


def _verdict_part(task: Task, judgement: Judgement) -> str:
    """A check's success is shown only where the verdict stands behind it."""
    results = dict(wording.VERDICTS)
    if judgement.verdict in ("unverified", "stale"):
        results |= {"passed": "not verified", "flaky": "not verified"}
    checks = [f"`{one_line(check.command, 200)}`: {results[check.verdict]}" for check in task.review.checks]
    parts = [f"**Verdict: {judgement.verdict}.** {judgement.reason}\n{bullets(checks)}"]
    if judgement.proof:
        parts.append(f"**Proof:** {PROOFS[judgement.proof]}")
    return "\n\n".join([VERDICT_BEGIN, *(fitted(part, LONGEST_PART) for part in parts), VERDICT_END])


def _finding(finding: Finding) -> str:
    location = f" (`{finding.location}`)" if finding.location else ""
    return f"**{finding.severity}** {finding.title}{location}: {one_line(finding.detail, 400)}"


def fitted(text: str, limit: int) -> str:
    """Inert text, cut to a limit. A code block is always closed, or it would take in what follows."""
    text = inert(text)
    cut = text if len(text) <= limit else f"{text[:limit]}…"
    return f"{cut}\n```" if len(re.findall(r"^ *```", cut, re.MULTILINE)) % 2 else cut
