"""What every surface lists of a review, and of the links in a request."""

from collections.abc import Iterator

from codabot.service import wording
from codabot.service.facts import Fact, Value
from codabot.tasks.task import Task

UNTRUSTED = "Its code runs only in the strict sandbox, with no network and no ignored files."


def of(task: Task) -> list[Fact]:
    return [fact for fact in (*_review(task), *_links(task)) if fact.values]


def as_markdown(task: Task) -> str:
    """The reviewer's summary, and each open finding in full."""
    parts = [task.change.summary if task.change else ""]
    for finding in task.review.findings:
        if finding.state == "open":
            where = f" (`{finding.location}`)" if finding.location else ""
            parts += [f"**{finding.severity} {finding.title}**{where}", finding.detail]
    return "\n\n".join(filter(None, parts))


def _review(task: Task) -> Iterator[Fact]:
    if (subject := task.subject) is None:
        return
    feedback = task.feedback
    by = f" by {subject.author}" if subject.author else ""
    named = _link(f"#{subject.number}{by}", subject.url) if subject.number else Value(subject.name, True)
    yield Fact("Reviews", [named, Value(f"`{subject.head[:10]}`, against `{task.base_branch}`")])
    if subject.untrusted:
        yield Fact("Untrusted", [Value(f"{subject.untrusted} {UNTRUSTED}")], "warning")
    if feedback.posted:
        yield Fact("Posted", [_link(wording.count(len(feedback.posted), "finding"), feedback.posted_url)])
    if feedback.problem:
        yield Fact(
            "Not posted yet" if feedback.posting else "Not posted", [Value(feedback.problem)], "warning"
        )
    yield Fact(
        "Fix", [Value(made, literal=True, task=made) for made in dict.fromkeys(feedback.fixes.values())]
    )


def _links(task: Task) -> Iterator[Fact]:
    yield Fact("Closes", [_link(link.name, link.url) for link in task.links if link.closes])
    read = [link for link in task.links if not (link.problem or link.closes)]
    yield Fact("Read", [_link(link.name, link.url) for link in read])
    unread = [Value(f"{link.name}. {link.problem}") for link in task.links if link.problem]
    yield Fact("Not read", unread, "warning")


def _link(text: str, url: str) -> Value:
    return Value(text, url=url if url.startswith(("https://", "http://")) else "")
