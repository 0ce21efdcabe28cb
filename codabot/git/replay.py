"""Makes a branch's commits anew on another base, with no worktree. No ref is moved."""

from collections.abc import Callable, Sequence

from codabot.git.branch import Branch
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError


class Clash(CodaError):
    """The commits can't be replayed without a person. Its cause is the end of a sentence."""

    def __init__(self, cause: str, files: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.files = [path.encode(errors="replace").decode() for path in files]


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


def merge(git: Repository, *sides: str) -> str:
    """The tree that a merge of two commits has."""
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    if not (output := git.git("merge-tree", *options, *sides, ok=(0, 1, 128, 129))):
        raise Clash("git can't move its commits. That takes git 2.38 or later")
    tree, *clashing = filter(None, output.split("\0"))
    if clashing:
        raise Clash(f"its commits clash with the new history in {', '.join(clashing[:5])}", clashing)
    return tree
