"""The task's change: committed from its worktree, and measured against the base."""

import re

from codabot.loop import task_files
from codabot.loop.answers import clean
from codabot.loop.context import StepContext
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Change

SENSITIVE = re.compile(
    r"""(^|/)(
      \.github/(workflows|actions)/ | \.(circleci|buildkite|ci|husky|coda|claude|codex)/
    | (conftest\.py|pytest\.ini|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml|\.?ruff\.toml|\.?mypy\.ini
      |\.coveragerc|package\.json|Makefile|justfile|Jenkinsfile|phpunit\.xml|\.rspec|\.mcp\.json)$
    | (\.gitlab-ci|\.travis|\.golangci|\.pre-commit-config
      |azure-pipelines|bitbucket-pipelines|\.?codecov)\.ya?ml$
    | (jest|vitest|playwright|cypress|eslint|karma)\.conf(ig)?\.\w+$ | \.(mocharc|eslintrc|nycrc)[\w.]*$
    )""",
    re.VERBOSE,
)
"""Files that decide what the checks and CI test, or what an agent may do."""


def commit_work(context: StepContext, message: str | None, parent: str | None = None) -> str:
    """Commit the worktree. An unpushed work commit of this task is replaced, which keeps history short.

    With no `message`, the replaced commit's is kept. Commits made since `parent` are folded in.
    """
    task, worktree, git = context.task, context.worktree, context.git
    worktree.attach(task.branch)
    tree, parent, merging = worktree.snapshot(), parent or worktree.head, worktree.merging
    if merging is None and tree == git.resolve(f"{parent}^{{tree}}"):
        context.branch.move(parent)
        return parent
    parents, text = [parent, *filter(None, [merging])], message and task_files.commit_message(task, message)
    if merging is None and _is_amendable(context, parent):
        parents = git.git("rev-parse", f"{parent}^@").split()
        text = text or git.git("log", "-1", "--format=%B", parent)
    sha = context.branch.commit(tree, parents, text or task_files.commit_message(task, task.title))
    if merging:
        worktree.end_merge()
    return sha


def _is_amendable(context: StepContext, sha: str) -> bool:
    """This task's latest work commit, if no other branch, here or on the remote, has it."""
    task, git = context.task, context.git
    if task.change is None or task.change.head != sha:
        return False
    refs = ("refs/heads", "refs/remotes", "refs/tags")
    holders = git.git("for-each-ref", "--format=%(refname)", "--contains", sha, *refs).split()
    own = context.repo.generated_paths(task)
    return holders == [context.branch.ref] and any(
        file.path not in own for file in git.changes(f"{sha}^", sha)
    )


def refuse_inner_changes(context: StepContext) -> None:
    if inner := context.worktree.inner_changes():
        raise CodaError(
            f"There are changes inside {', '.join(inner)}, a repo of its own, which this branch can't hold.",
            f"They are still in {context.worktree.path}. Push them and retry, or retry with a note.",
        )


def measure(context: StepContext, head: str, summary: str) -> Change:
    """The change itself, without codabot's own files."""
    own = context.repo.generated_paths(context.task)
    files = [file for file in context.git.changes(context.task.base_sha, head) if file.path not in own]
    return Change(
        summary=summary,
        head=head,
        files=len(files),
        added=sum(file.added for file in files),
        removed=sum(file.removed for file in files),
        sensitive=[clean(file.path) for file in files if SENSITIVE.search(file.path)],
    )


def diff(context: StepContext) -> str:
    return clean(
        context.git.diff(
            context.task.base_sha, context.worktree.head, context.repo.generated_paths(context.task)
        )
    )
