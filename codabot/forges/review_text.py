"""A review as it is posted: a comment on each finding's line, and a body for the verdict and the rest."""

import hashlib
import re
from collections.abc import Sequence

from codabot.forges.conversation import NewComment
from codabot.forges.description import PROOFS, fitted, inert
from codabot.git.repository import Repository
from codabot.loop.task_files import one_line
from codabot.loop.verdict import Judgement
from codabot.tasks.records import Finding
from codabot.tasks.task import Task

MARK = "<!-- codabot finding "
"""How the hidden mark of a posted finding begins."""
LONGEST_COMMENT, LONGEST_BODY = 8000, 50_000
VERDICTS = {
    "verified": "Every check passed on a clean checkout.",
    "failed": "A check fails with this change, and not without it.",
    "unverified": "The checks could not show that it works.",
    "stale": "The checks have changed since they ran.",
}
_LOCATION = re.compile(r"(.+?)(?::L?|#L|,? lines? )(\d{1,7})(?:\s*[-–]\s*L?(\d{1,7}))?(?:\D.*)?")
_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def mark(finding: Finding) -> str:
    """By this a finding is known to be posted. A second review that finds the same gives the same."""
    digest = hashlib.sha256(f"{finding.title}\n{finding.location}".encode()).hexdigest()[:20]
    return f"{MARK}{digest} -->"


def line_comments(git: Repository, task: Task, findings: Sequence[Finding]) -> dict[str, NewComment]:
    """By id, a comment for each finding whose line the diff shows. A forge takes one on no other line."""
    assert task.subject is not None
    files = _changed_files(git, task.base_sha, task.subject.head)
    comments = {}
    for finding in findings:
        if (where := _LOCATION.fullmatch(finding.location.strip("` "))) is None:
            continue
        if (path := _changed_path(where[1].strip("`"), files)) is None:
            continue
        first, last = int(where[2]), int(where[3] or where[2])
        hunks = _hunks(git, task.base_sha, task.subject.head, files[path])
        if line := next((max(first, h.start) for h in hunks if h and h.start <= last and first < h.stop), 0):
            text = f"{_heading(finding)}\n\n{fitted(finding.detail, LONGEST_COMMENT)}\n\n{mark(finding)}"
            comments[finding.id] = NewComment(path, line, text)
    return comments


def body(task: Task, judgement: Judgement, findings: Sequence[Finding], on_lines: Sequence[str]) -> str:
    """It has every finding's mark, and the text of those that are on no line.

    The verdict's own reason is left out, since that may name paths on this machine.
    """
    assert task.change is not None
    parts = ["".join(map(mark, findings))]
    if not task.feedback.posted:
        parts.append(fitted(task.change.summary, 4000))
        offline = " The checks had no network." if task.is_untrusted and task.review.checks else ""
        parts.append(f"**Verdict: {judgement.verdict}.** {VERDICTS[judgement.verdict]}{offline}")
        parts.append(f"**Proof:** {PROOFS[judgement.proof]}" if judgement.proof else "")
    rest = [finding for finding in findings if finding.id not in on_lines]
    for finding in rest:
        where = f" (`{inert(finding.location.replace('`', ''))}`)" if finding.location else ""
        room = min(LONGEST_COMMENT, LONGEST_BODY // len(rest) - 700)
        parts += [f"{_heading(finding)}{where}", fitted(finding.detail, room)]
    parts.append(f"An agent's review of {task.change.head[:10]}, through codabot. It is not an approval.")
    return "\n\n".join(filter(None, parts))


def _heading(finding: Finding) -> str:
    return f"**{finding.severity}: {inert(one_line(finding.title, 300))}**"


def _changed_files(git: Repository, old: str, new: str) -> dict[str, list[str]]:
    """Each changed file's new path, with all its paths: a renamed file has two."""
    fields = iter(git.git.names("diff-tree", "-r", "-z", "-M", "--name-status", old, new))
    files = {}
    for status in fields:
        paths = [next(fields) for _ in range(2 if status[0] in "RC" else 1)]
        files[paths[-1]] = paths
    return files


def _changed_path(written: str, files: dict[str, list[str]]) -> str | None:
    """An agent may write a path as the diff does, or with `./` before it."""
    spellings = (written, written.removeprefix("./"), written.removeprefix("b/"))
    return next((path for path in spellings if path in files), None)


def _hunks(git: Repository, old: str, new: str, paths: list[str]) -> list[range]:
    """The lines of the new file that a forge's diff shows."""
    options = ("-r", "-p", "-M", "-U3", "--no-ext-diff", "--no-textconv")
    patch = git.git("--literal-pathspecs", "diff-tree", *options, old, new, "--", *paths)
    return [range(int(start), int(start) + int(count or 1)) for start, count in _HUNK.findall(patch)]
