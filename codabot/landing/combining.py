"""Puts a task's change on top of a commit, by squash, merge or rebase. No ref moves here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from codabot.git import replay, submodules
from codabot.git.unlisted_worktree import UnlistedWorktree
from codabot.knowledge import document
from codabot.loop import commit_style
from codabot.loop.context import StepContext
from codabot.loop.task_files import TRAILER
from codabot.tasks.task import Task

Method = Literal["squash", "merge", "rebase"]
HISTORY = 20


@dataclass(frozen=True)
class Conflict:
    files: list[str]


@dataclass(frozen=True)
class _Commit:
    sha: str
    parents: list[str]
    author: dict[str, str]
    message: str


def method_for(context: StepContext, base: str) -> Method:
    """The repo's setting, or else `merge` if a third of the latest commits are merges, or else `squash`."""
    if context.settings.landing.method:
        return context.settings.landing.method
    parents = context.git.git("log", "--first-parent", f"-{HISTORY}", "--format=%P", base, "--").splitlines()
    return "merge" if 3 * sum(" " in line for line in parents) >= max(len(parents), 1) else "squash"


class Combiner:
    """Merges in a tree of its own, so that the repo's attributes and merge drivers apply."""

    def __init__(self, context: StepContext, name: str = "merges") -> None:
        self._context = context
        self._git = context.git
        self._worktree = UnlistedWorktree(context.git, context.repo.folder / "landing" / name)
        self._files_are: str | None = None
        """The tree that the worktree's index and files are known to equal."""

    def combine(self, onto: str, task: Task, tip: str, method: Method) -> str | Conflict:
        """The new commit, or `onto` itself if it has all of the change already."""
        commits = self._commits(onto, tip, task.stack.starts)
        if self._has_history_only(onto, task, tip):
            commits, method = self._commits(task.start_commit, tip, task.stack.starts), "squash"
        if not commits:
            return onto
        tree = self.merged_tree(self.fork(onto, task, tip), onto, tip, task)
        if isinstance(tree, Conflict):
            return tree
        if tree == self._git.resolve(f"{onto}^{{tree}}"):
            return onto
        if method == "rebase" and (rebased := self._rebase(onto, task, commits, tree)):
            return rebased
        if method == "merge" and task.stack.starts and self._has_others_work(onto, tip, task):
            method = "squash"
        parents = [onto, tip] if method == "merge" else [onto]
        return self._context.branch.new_commit(tree, parents, self._message(task, commits, method))

    def fork(self, onto: str, task: Task, tip: str) -> str:
        """Where the task's own change begins. The work of its parents is theirs to land."""
        git, start = self._git, task.start_commit
        if task.stack.on and git.contains(tip, start):
            return replay.with_merged_in(git, start, tip, onto)
        return start if self._has_history_only(onto, task, tip) else git.fork_point(onto, tip)

    def _has_history_only(self, onto: str, task: Task, tip: str) -> bool:
        """Whether the base has the task's commits but not their files, as when a merge has dropped them."""
        git, plan = self._git, self._context.repo.plan_paths(task)[1]
        finished = task.delivery.finished_head
        if git.resolve(f"{onto}:{plan}") or not (task.follow_ups or git.contains(onto, finished or tip)):
            return False
        return git.resolve(f"{git.fork_point(onto, tip)}:{plan}") is not None

    def _has_others_work(self, onto: str, tip: str, task: Task) -> bool:
        """Whether a merge would bring in commits of a parent that was squashed, or that has not landed."""
        listing = ("rev-list", "--ignore-missing", "--no-merges", "--count", tip, "--not", onto)
        return self._git.git(*listing) != self._git.git(*listing, *task.stack.starts)

    def message(self, onto: str, task: Task, tip: str, method: Method) -> str:
        """What `combine` would say, for a forge that makes the commit."""
        commits = self._commits(onto, tip, task.stack.starts)
        return self._message(task, commits, method) if commits else task.title

    def merged_tree(self, old: str, ours: str, theirs: str, task: Task) -> str | Conflict:
        """The files of `ours`, with the difference from `old` to `theirs` applied."""
        git, worktree = self._git, self._worktree
        start = git.resolve(f"{ours}^{{tree}}")
        if start == git.resolve(f"{old}^{{tree}}"):
            return str(git.resolve(f"{theirs}^{{tree}}"))
        if not worktree.exists:
            worktree.open(ours)
        elif self._files_are != start:
            worktree.set_head(ours)
            worktree.git("read-tree", "--reset", "-u", ours)
        self._files_are = None
        with submodules.hidden(worktree.git):
            said = worktree.git("merge-recursive", old, "--", ours, theirs, ok=(0, 1))
        rows = worktree.git.names("ls-files", "-z", "--unmerged")
        clashing = sorted({row.partition("\t")[2] for row in rows})
        if code := [path for path in clashing if not self._is_note(path)]:
            return Conflict(code)
        if "CONFLICT" in said and not clashing:  # such as a folder that was renamed in two ways
            return Conflict([])
        for path in clashing:
            self._keep_both(path, (git.read(commit, path) for commit in (old, ours, theirs)), task)
        self._files_are = worktree.git("write-tree")
        return self._files_are

    def _is_note(self, path: str) -> bool:
        return path.startswith(f"{self._context.settings.knowledge.solutions}/") and path.endswith(".md")

    def _keep_both(self, path: str, versions: Iterable[str | None], task: Task) -> None:
        """Two tasks changed one solution note. The later one's text follows the earlier one's."""
        old, ours, theirs = versions
        text = ours or theirs or ""
        if ours and theirs:
            before, first, second = (document.parse(path, one or "") for one in (old, ours, theirs))
            keys = {
                key: value
                for key, value in second.meta.items()
                if value != before.meta.get(key) and first.meta.get(key) == before.meta.get(key)
            }
            keys["tags"] = list(dict.fromkeys(first.tags + second.tags))
            added = re.sub(r"\A\s*# (.*)", r"## \1", second.body)
            both = f"{first.body.strip()}\n\n---\n\nAlso learned in {task.id}:\n\n{added.strip()}"
            same = first.body.split() == second.body.split()
            text = document.with_keys(ours if same else document.with_body(ours, both), keys)
        blob = self._worktree.git("hash-object", "-w", "--stdin", f"--path={path}", stdin=text)
        self._worktree.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}")
        self._worktree.git("checkout-index", "--force", "-u", "--", path)

    def _rebase(self, onto: str, task: Task, commits: list[_Commit], tree: str) -> str | None:
        """None if its commits can't be replayed to the same files, as after a merge of the base."""
        if any(len(commit.parents) != 1 for commit in commits):
            return None
        if commits[0].parents == [onto]:
            return commits[-1].sha
        for commit in commits:
            step = self.merged_tree(commit.parents[0], onto, commit.sha, task)
            if isinstance(step, Conflict):
                return None
            onto = self._context.branch.new_commit(step, [onto], commit.message, commit.author)
        return onto if step == tree else None

    def _commits(self, onto: str, tip: str, starts: list[str]) -> list[_Commit]:
        """The branch's own commits, oldest first."""
        options = ("-z", "--reverse", "--topo-order", "--format=%H%n%P%n%an%n%ae%n%aI%n%B")
        commits = []
        for row in self._git.git.names(
            "log", "--ignore-missing", *options, tip, "--not", onto, *starts, "--"
        ):
            sha, parents, name, email, date, message = row.split("\n", 5)
            author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
            commits.append(_Commit(sha, parents.split(), author, message))
        return commits

    def _message(self, task: Task, commits: list[_Commit], method: Method) -> str:
        """The message of the task's first commit of code, which is in the repo's own style.

        A squash also has the text of each later one, and credits the people who wrote any.
        """
        without = [f":(top,literal,exclude){path}" for path in self._context.repo.generated_paths(task)]
        span = (commits[-1].sha, "--not", *{p for c in commits for p in c.parents} - {c.sha for c in commits})
        with_code = self._git.git(
            "rev-list", "--no-merges", "--full-history", *span, "--", ":/", *without
        ).split()
        chosen = [commit for commit in commits if commit.sha in with_code] or commits[-1:]
        if method == "merge":
            chosen = chosen[:1]
        texts, trailers = zip(
            *(commit_style.split_trailers(commit.message) for commit in chosen), strict=True
        )
        others = [commit.author for commit in chosen if f"{TRAILER}: {task.id}" not in commit.message]
        credits = [f"Co-authored-by: {a['GIT_AUTHOR_NAME']} <{a['GIT_AUTHOR_EMAIL']}>" for a in others]
        lines = [*credits, *(line for block in trailers for line in block), f"{TRAILER}: {task.id}"]
        return commit_style.with_trailers("\n\n".join(dict.fromkeys(texts)), list(dict.fromkeys(lines)))
