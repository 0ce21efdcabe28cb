"""Whether a branch is trusted. Only people with write access can push, but a local one may be anyone's."""

import re

from codabot.git.repository import Repository

UNTRUSTED_REFS = "refs/coda/untrusted/"
_PULL_REQUEST_REF = re.compile(r"\b(?:pull|merge-requests)/\d+/(?:head|merge)\b")
_OTHER_THAN_BRANCHES = re.compile(r"\+?refs/(?!heads/|tags/)[^:]+:refs/remotes/(.+)")
"""A refspec such as `+refs/pull/*/head:refs/remotes/origin/pr/*`, which fetches what anyone has proposed."""


def why_untrusted(git: Repository, branch: str, head: str, *trusted: str) -> str:
    """Nothing, if it is trusted. `branch` is empty for one on another remote than the repo's own."""
    own = [remote for remote in (git.remote, git.parent) if remote]
    refspecs = git.git("config", "--get-regexp", r"^remote\..*\.fetch$", ok=(0, 1)).split()
    proposed = [found[1] for found in map(_OTHER_THAN_BRANCHES.fullmatch, refspecs) if found]
    pushed = list(trusted)
    for remote in own:
        pushed += [*(f"--exclude={pattern}" for pattern in proposed), f"--remotes={remote}"]

    def unpushed(*revisions: str) -> set[str]:
        return set(git.git("rev-list", *revisions, "--not", *pushed, "--").split())

    if not (commits := unpushed(head)):
        return ""
    if not branch:
        return "It is on another remote."
    if branch in (foreign := _foreign_branches(git, own)):
        return "It was checked out from a pull request or another remote."
    others = [f"{remote}/*" for remote in git.git("remote").split() if remote not in own]
    globs = [f"{UNTRUSTED_REFS}*", *(f"refs/remotes/{pattern}" for pattern in (*proposed, *others))]
    tips = filter(None, map(git.tip, foreign))
    if commits.isdisjoint(unpushed(*tips, *(f"--glob={pattern}" for pattern in globs))):
        return ""
    return "It contains commits from a pull request or another remote."


def _foreign_branches(git: Repository, own: list[str]) -> set[str]:
    """The local branches that track a pull request or another repo, or were ever fetched from one."""
    foreign = set()
    for row in git.git("config", "--get-regexp", r"^branch\..*\.(remote|merge)$", ok=(0, 1)).splitlines():
        key, _, value = row.partition(" ")
        name, _, setting = key.removeprefix("branch.").rpartition(".")
        if _PULL_REQUEST_REF.search(value) or (setting == "remote" and value not in (".", *own)):
            foreign.add(name)
    reflogs = git.git("log", "--walk-reflogs", "--format=%gD %gs", "--branches", "--", ok=(0, 128))
    for row in reflogs.splitlines():
        selector, _, entry = row.partition(" ")
        if _is_from_elsewhere(entry, own):
            foreign.add(selector.rpartition("@{")[0].removeprefix("refs/heads/"))
    return foreign


def _is_from_elsewhere(entry: str, own: list[str]) -> bool:
    """A reflog entry quotes its command, as in `pull --rebase URL BRANCH (finish): ...`."""
    command, _, result = entry.partition(": ")
    if not command.startswith(("fetch", "pull")):
        return result in ("Created from FETCH_HEAD", "Reset to FETCH_HEAD", "moving to FETCH_HEAD")
    arguments = [
        word for word in command.split()[1:] if not (word.startswith(("-", "(")) or word.isdecimal())
    ]
    return bool(_PULL_REQUEST_REF.search(command) or (arguments and arguments[0] not in (".", *own)))
