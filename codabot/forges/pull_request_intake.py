"""Finds the pull request that is to be reviewed, decides whether it is trusted, and fetches it."""

import contextlib
import re

from codabot.forges import quoting
from codabot.forges.conversation import Comment, Proposal, Topic
from codabot.forges.site import Elsewhere, Site
from codabot.git.command import GitError
from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.net.errors import ApiRefused
from codabot.service import links, reviews
from codabot.tasks.errors import CodaError, NotFound
from codabot.tasks.reviews import Found, Subject

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def fetch(site: Site, repo: Repo, name: str, seconds: float) -> Found:
    number, git = _number(site, name), repo.git
    proposal = _open_proposal(site, number)
    reviews.refuse_if_huge(f"Pull request #{number}", proposal.files, proposal.lines)
    if not (_COMMIT.fullmatch(proposal.head) and git.is_branch_name(proposal.base)):
        raise site.forge.api.strange_answer()
    _fetch_head(repo, number, proposal.head, seconds)
    default, base = reviews.guidance(repo, seconds), git.fresh_base(proposal.base, seconds)
    if base.offline:  # with an old base, other people's commits would be reviewed as part of it
        raise CodaError(
            f"`git fetch {git.parent or git.remote}` fails.", "See that it works here with no prompt."
        )
    subject = Subject(
        name=f"#{number}",
        head=proposal.head,
        guidance=default.sha,
        branch=proposal.branch if git.is_branch_name(proposal.branch) else "",
        number=number,
        url=proposal.url,
        author=clean(proposal.author),
        untrusted=clean(_distrust(site, proposal)),
    )
    comments: list[Comment] = []
    with contextlib.suppress(ApiRefused):  # a token that may not read them can still review
        comments = site.conversation.comments(number)
    topic = Topic(number, proposal.url, proposal.title, proposal.body, proposal.author, True, True)
    description = quoting.quoted(topic, comments, reviews.LONGEST_DESCRIPTION)
    return Found(subject, proposal.title, description, base.branch, base.sha)


def _number(site: Site, name: str) -> int:
    if "://" not in name:
        return int(name.lstrip("#!"))
    if not (found := links.mentions(name, addresses_only=True)):
        raise CodaError("That link is not to a pull request.", reviews.USAGE)
    try:
        site.require_own(found[0])
    except Elsewhere as error:
        fix = "Ask in a clone of that repo. From Slack, list it under `repos:` and add `--repo NAME`."
        raise Elsewhere(f"That pull request can't be reviewed here. {error.cause}", fix) from None
    return found[0].number


def _open_proposal(site: Site, number: int) -> Proposal:
    try:
        proposal = site.conversation.proposal(number)
    except ApiRefused as error:
        if error.status != 404:
            raise
        fix = f"Check the number, and that the token may read this repo. For an issue, use `plan #{number}`."
        raise NotFound(f"{site.remote.path} has no pull request #{number}.", fix) from None
    if proposal.state != "open":
        fix = "Reopen it first." if proposal.state == "closed" else "To have something changed, use `plan`."
        raise CodaError(f"Pull request #{number} is {proposal.state}.", fix)
    return proposal


def _fetch_head(repo: Repo, number: int, head: str, seconds: float) -> None:
    """From this repo's own remote, and into no branch. A fork's address is never used."""
    git, remote = repo.git, str(repo.git.parent or repo.git.remote)
    if git.resolve(f"{head}^{{commit}}"):
        return
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
    try:
        git.git("fetch", *options, remote, f"refs/pull/{number}/head", seconds=seconds)
    except GitError as error:
        raise CodaError(error.cause, f"See that `git fetch {remote}` works with no prompt.") from None
    if not git.git.succeeds("cat-file", "-e", f"{head}^{{commit}}"):
        raise CodaError(f"Pull request #{number} is being pushed to.", "Ask again in a moment.")


def _distrust(site: Site, proposal: Proposal) -> str:
    """Whoever owns a fork can push to the pull request, even if someone else opened that.

    Only people with write access can push to a branch of this repo, so there a guess at the author will do.
    """
    if not proposal.author or (proposal.from_fork and not proposal.owner):
        return "Its author's account, or the fork that it comes from, is gone."
    for person in dict.fromkeys(filter(None, (proposal.author, proposal.owner))):
        try:
            if not site.forge.may_write(site.remote.path, person, for_certain=not proposal.branch):
                role = "" if person == proposal.author else ", who owns the fork that it comes from,"
                return f"{person}{role} has no write access."
        except ApiRefused:
            return f"The token may not see whether {person} has write access."
    return ""
