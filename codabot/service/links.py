"""Finds the issues and pull requests that a text names. It asks no forge."""

import re
from dataclasses import dataclass

ADDRESS = re.compile(
    r"https?://(?P<site>[\w.-]+(?::\d+)?)/(?P<path>[\w.~%-]+(?:/[\w.~%-]+)+?)"
    r"/(?P<kind>issues|pulls?|merge_requests)/(?P<number>\d{1,9})\b(?:[/?#][^\s<>()|]*[\w/=])?/?",
    re.ASCII | re.IGNORECASE,
)
_SHORT = re.compile(r"(?<![\w/&#.-])(?P<path>[\w.-]+/[\w.-]+)?#(?P<number>[1-9]\d{0,8})\b", re.ASCII)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_RESOLVE = re.compile(
    r"(?:please\s+)?(?:(?:fix(?:es)?|closes?|resolves?|implement|do|solve)\s+)?(?:issue\s+)?", re.IGNORECASE
)
_COURTESIES = re.compile(
    r"\b(?:hey|hi|hello|please|pls|plz|thanks|thank you|kindly|(?:can|could|would|will) you|for me"
    r"|this|it|that|the|my|here|is|ready|for|pr|pull request)\b|[^\w\s-]",
    re.IGNORECASE,
)
_REVIEW = re.compile(
    r"(?:(?:do a |give a |code |re-)*review|(?:(?:take|have) a )?look (?:at|over)|(?:take|have) a look"
    r"|ptal|what do you think|thoughts)\b|check$",
    re.IGNORECASE,
)
_LABEL = re.compile(r"(\S+) \((https?://(?:www\.)?\1/?)\)")
"""Slack gives a link that was typed without its scheme as a label and an address."""


@dataclass(frozen=True)
class Mention:
    """`#12`, `acme/shop#12` or an address. What the text leaves out is empty."""

    text: str
    number: int
    site: str = ""
    path: str = ""
    is_pull_request: bool = False
    is_subject: bool = False
    """The text begins with it, or with words such as `fix`, and so asks for what it describes."""


def mentions(text: str, *, addresses_only: bool = False) -> list[Mention]:
    """In the order of the text. `#12` in code is no mention."""
    text = _LABEL.sub(r"\2", text.strip())
    matches = list(ADDRESS.finditer(text))
    if not addresses_only:
        prose = re.sub(r"https?://\S+", lambda found: " " * len(found[0]), text)
        matches += _SHORT.finditer(_CODE.sub(lambda found: " " * len(found[0]), prose))
    return [
        Mention(
            match[0],
            int(match["number"]),
            match.groupdict().get("site", "").lower().removeprefix("www."),
            (match["path"] or "").removesuffix("/-"),
            match.groupdict().get("kind", "issues").lower() != "issues",
            not addresses_only and _RESOLVE.fullmatch(text[: match.start()]) is not None,
        )
        for match in sorted(matches, key=lambda match: match.start())
    ]


def review_asked_for(text: str, thread: str = "") -> str | None:
    """What `review` is to be given, if these words ask for the review of one pull request.

    A link alone does, and so do words such as "can you review this?" with a link in them or in their thread.
    """
    text = _LABEL.sub(r"\2", text)
    own = [mention for mention in mentions(text) if mention.site]
    rest = ADDRESS.sub(" ", text)
    words = " ".join(_COURTESIES.sub(" ", rest).split())
    asks = _REVIEW.match(words)
    if own:
        pulls = {mention.number: mention for mention in own if mention.is_pull_request}
        return text if len(pulls) == 1 and own[0].is_pull_request and (asks or not words) else None
    pulls = {m.number: m for m in mentions(thread, addresses_only=True) if m.is_pull_request}
    return next(iter(pulls.values())).text if len(pulls) == 1 and asks and asks[0] == words else None
