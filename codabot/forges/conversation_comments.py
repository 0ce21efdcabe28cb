"""Which comments in a pull request's Conversation tab ask something of its author."""

import re
from collections.abc import Collection
from datetime import datetime

from codabot.forges.conversation import Comment
from codabot.forges.forge import Forge
from codabot.forges.site import conversation_of

_PRAISE = re.compile(
    r"\b(?:lgtm|sgtm|looks? (?:good|great|fine)(?: to me)?|thanks?(?: you)?|thx|nice|great|good|work|job"
    r"|ship it|approved?|ok(?:ay)?|merging|merged|done|now|all|this|a lot)\b|\+1|:\w+:|@[\w/-]+|\bcc\b",
    re.IGNORECASE,
)
_COMMAND = re.compile(r"/[a-z][\w-]*(?: \S+)?(?: @\S+)*")
"""For a bot, such as `/retest` or `/test e2e`. With more words, it may be a sentence about a path."""


def asking(forge: Forge, repo: str, number: int, handled: Collection[str]) -> list[Comment]:
    """Those by people who may write, which are not dealt with. An approval withdraws its author's earlier."""
    conversation = conversation_of(forge, repo)
    with forge.api.remembering_refusals():
        comments = [c for c in conversation.comments(number) if key(c) not in handled and _may_ask(c)]
    approvals = conversation.approvals(number) if comments else {}
    with forge.api.reading():
        standing = [c for c in comments if not _is_withdrawn(c, approvals.get(c.author))]
    writers = {name for name in {comment.author for comment in standing} if forge.may_write(repo, name)}
    return [comment for comment in standing if comment.author in writers]


def key(comment: Comment) -> str:
    return f"comment:{comment.id}"


def _may_ask(comment: Comment) -> bool:
    text = comment.body.strip()
    says_more = re.search(r"\w", _PRAISE.sub("", text)) is not None
    return bool(comment.author) and says_more and not (comment.by_bot or _COMMAND.fullmatch(text))


def _is_withdrawn(comment: Comment, approved_at: str | None) -> bool:
    return approved_at is not None and datetime.fromisoformat(comment.at) < datetime.fromisoformat(
        approved_at
    )
