"""Reads the issues and pull requests that a request names, and quotes them in its context."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from codabot.forges.conversation import Comment, Topic
from codabot.forges.site import Elsewhere, NoForge, Site
from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.service import links
from codabot.service.requests import LONGEST_CONTEXT
from codabot.service.task_request import Request
from codabot.state import queries
from codabot.tasks.errors import CodaError, NotFound, Stale
from codabot.tasks.reviews import Link
from codabot.tasks.workflows import WORKFLOWS

MOST_LINKS, MOST_MENTIONS = 5, 20
"""Of the first so many mentions, so many are read."""
LONGEST_QUOTES = 50_000
"""All the links of a request share this many characters."""
LONGEST_COMMENT = 4000
CUT = "\n[The rest is cut off.]"


def read_links(find_site: Callable[[], Site], repo: Repo, request: Request) -> Request:
    """A request is refused only if the issue that it is about can't be read. Other failures are listed."""
    own = links.mentions(request.text)
    named = [*own, *links.mentions(request.context, addresses_only=True)][:MOST_MENTIONS]
    is_bare = bool(own) and own[0].is_subject and request.text.strip().rstrip(".").endswith(own[0].text)
    has_nothing_else = is_bare and not (request.context or request.attachments)
    find_site, room = cache(find_site), LONGEST_QUOTES // min(len(named), MOST_LINKS)
    read: dict[int, tuple[Link, str]] = {}
    unread: dict[str, Link] = {}
    outage: ApiUnavailable | None = None
    for mention in named:
        try:
            (site := find_site()).require_own(mention)
            if mention.number in read or mention.text in unread:
                continue
            if len(read) == MOST_LINKS:
                raise CodaError(f"Only {MOST_LINKS} links are read.")
            if outage:  # so that the person doesn't wait for each link to time out
                raise outage
            topic = topic_of(site, mention.number)
            quote = quoted(topic, site.conversation.comments(topic.number), room)
        except CodaError as error:
            is_not_ours = isinstance(error, NoForge | Elsewhere | NotFound)
            if mention.is_subject and (has_nothing_else or not is_not_ours):
                raise CodaError(f"{mention.text} can't be read. {error.cause}", error.fix) from None
            is_plain_text = isinstance(error, NoForge) and not mention.site  # as in "#1 priority"
            if not is_plain_text and (mention in own or not is_not_ours):
                unread[mention.text] = Link(clean(mention.text[:200]), "", clean(str(error)))
            outage = error if isinstance(error, ApiUnavailable) else outage
            continue
        resolves = mention.is_subject and WORKFLOWS[request.kind].changes_code and not topic.is_pull_request
        if resolves:
            _require_open(repo, topic)
        if mention.is_subject and is_bare:
            request = replace(request, title=request.title or topic.title)
        read[topic.number] = (
            Link(f"#{topic.number}", topic.url, closes=topic.number if resolves else None),
            quote,
        )
    quotes = "".join(f"\n\n{quote}" for _, quote in read.values())
    context = request.context[len(quotes) - LONGEST_CONTEXT :] + quotes
    return replace(request, context=context, links=[*(link for link, _ in read.values()), *unread.values()])


def topic_of(site: Site, number: int) -> Topic:
    try:
        return site.conversation.topic(number)
    except ApiRefused as error:
        if error.status in (404, 410):
            fix = "Check the number, and that the token may read this repo's issues."
            raise NotFound(f"{site.remote.path} has no issue or pull request #{number}.", fix) from None
        if error.status == 403:
            raise CodaError(error.cause, "Let the token read this repo's issues.") from None
        raise


def quoted(topic: Topic, comments: Sequence[Comment], room: int) -> str:
    """Where the comments don't all fit, the latest are kept."""
    kind, state = "Pull request" if topic.is_pull_request else "Issue", "open" if topic.is_open else "closed"
    opening = (
        f"{kind} #{topic.number} ({state}), by {topic.author}: {topic.title}\n{topic.url}\n\n{topic.body}"
    )
    opening = _cut(opening, room * 2 // 3 if comments else room)
    room -= len(opening) + 100
    said: list[str] = []
    for comment in reversed(comments):
        text = _cut(f"{comment.author} commented:\n{comment.body}", LONGEST_COMMENT)
        if (room := room - len(text) - 2) < 0:
            said.append(f"[{len(comments) - len(said)} earlier comments are left out.]")
            break
        said.append(text)
    return "\n\n".join([opening, *reversed(said)])


def _require_open(repo: Repo, issue: Topic) -> None:
    if not issue.is_open:
        fix = f"Reopen it, or say what you want first, as in `plan redo #{issue.number}`."
        raise CodaError(f"Issue #{issue.number} is closed.", fix)
    for task in queries.open_tasks(repo.tasks):
        if any(link.closes == issue.number for link in task.links):
            raise Stale(f"#{issue.number} already has the task {task.id}.", "Go on with that, or cancel it.")


def _cut(text: str, limit: int) -> str:
    text = clean(text[: limit * 2])
    return text if len(text) <= limit else text[: limit - len(CUT)] + CUT
