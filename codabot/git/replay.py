"""Makes a branch's commits anew on another base, with no worktree. No ref is moved."""

import contextlib
from collections.abc import Callable, Sequence

from codabot.git.branch import Branch
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError


class Clash(CodaError):
    """The commits can't be replayed without a person. Its cause is the end of a sentence."""

    def __init__(self, cause: str, files: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.files = [path.encode(errors="replace").decode() for path in files]

    @property
    def where(self) -> str:
        """The first of its files, for the end of a sentence."""
        return f" in {', '.join(f'`{path}`' for path in self.files[:3])}" if self.files else ""


class GitTooOld(Clash):
    """This git can't merge without a worktree."""


def replay(branch: Branch, tip: str, old: str, new: str, may_fold: Callable[[str], bool], rest: str) -> str:
    """The commits from `old` to `tip`, on top of `new`, each with its author and message. Returns the last.

    Merge commits are left out, and so is a commit that doesn't apply by itself if `may_fold` allows that.
    What those changed goes into one more commit, whose message is `rest`.
    """
    git = branch.repository
    whole, head = apply(git, old, tip, new), new
    commits = git.git("rev-list", "--reverse", "--topo-order", "--no-merges", tip, "--not", old, new)
    for commit in commits.split():
        try:
            tree = apply(git, f"{commit}^", commit, head)
        except Clash:
            if may_fold(commit):
                continue
            raise
        shown = git.git("log", "-1", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B", commit, "--")
        name, email, date, message = shown.split("\0", 3)
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
        head = branch.new_commit(tree, [head], message, author)
    return head if whole == git.resolve(f"{head}^{{tree}}") else branch.new_commit(whole, [head], rest)


def apply(git: Repository, before: str, after: str, onto: str) -> str:
    """The tree of `onto`, with the change from `before` to `after` merged in."""
    return merge(git, *(git.commit_aside(f"{commit}^{{tree}}", [before]) for commit in (onto, after)))


def with_merged_in(git: Repository, start: str, tip: str, base: str) -> str:
    """`start`, with whatever of `base` has been merged into the branch since. The rest is its own."""
    if not git.git("rev-list", "--merges", "-1", tip, "--not", start):
        return start
    for fork in git.git("merge-base", "--all", tip, base, ok=(0, 1)).split():
        if fork != tip and not git.contains(start, fork):
            with contextlib.suppress(Clash):  # then how the branch settled that counts as its own
                start = git.commit_aside(merge(git, start, fork), [start, fork])
    return start


def merge(git: Repository, *sides: str) -> str:
    """The tree that a merge of two commits has."""
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    if not (output := git.git("merge-tree", *options, *sides, ok=(0, 1, 128, 129))):
        raise GitTooOld("git can't move its commits. That takes git 2.38 or later")
    tree, *clashing = filter(None, output.split("\0"))
    if clashing:
        raise Clash(f"its commits clash with the new history in {', '.join(clashing[:5])}", clashing)
    return tree
