"""Whether a branch is trusted. Only people with write access can push, but a local one may be anyone's."""

import re

from codabot.git.repository import Repository

UNTRUSTED_REFS = "refs/coda/untrusted/"
_PULL_REQUEST_REF = re.compile(r"\b(?:pull|merge-requests)/\d+/(?:head|merge)\b")
_OTHER_THAN_BRANCHES = re.compile(r"\+?refs/(?!heads/|tags/)[^:]+:refs/remotes/(.+)")
"""A refspec such as `+refs/pull/*/head:refs/remotes/origin/pr/*`, which fetches what anyone has proposed."""


def why_untrusted(git: Repository, branch: str, head: str, base: str) -> str:
    """Nothing, if it is trusted. `branch` is empty for one on another remote than the repo's own."""
    own = [remote for remote in (git.remote, git.parent) if remote]
    refspecs = git.git("config", "--get-regexp", r"^remote\..*\.fetch$", ok=(0, 1)).split()
    proposed = [found[1] for found in map(_OTHER_THAN_BRANCHES.fullmatch, refspecs) if found]
    pushed = [base]
    for remote in own:
        pushed += [*(f"--exclude={pattern}" for pattern in proposed), f"--remotes={remote}"]

    def unpushed(*revisions: str) -> set[str]:
        return set(git.git("rev-list", *revisions, "--not", *pushed, "--").split())

    if not (commits := unpushed(head)):
        return ""
    if not branch:
        return "It is on another remote."
    source, merged = (git.setting(f"branch.{branch}.{key}") for key in ("remote", "merge"))
    history = git.git("log", "--walk-reflogs", "--format=%gs", f"refs/heads/{branch}", "--", ok=(0, 128))
    fetches = "\n".join(line for line in history.splitlines() if line.startswith(("fetch", "pull")))
    if _PULL_REQUEST_REF.search(f"{merged}\n{fetches}") or source not in ("", ".", *own):
        return "It was checked out from a pull request or another remote."
    others = [f"{remote}/*" for remote in git.git("remote").split() if remote not in own]
    globs = [f"{UNTRUSTED_REFS}*", *(f"refs/remotes/{pattern}" for pattern in (*proposed, *others))]
    if commits.isdisjoint(unpushed(*(f"--glob={pattern}" for pattern in globs))):
        return ""
    return "It contains commits from a pull request or another remote."
