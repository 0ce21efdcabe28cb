"""The task's change: committed from its worktree, and measured against the base."""

import re
from collections.abc import Mapping, Sequence

from codabot.loop import base, commit_messages, kept_work, workspace
from codabot.loop.answers import clean
from codabot.loop.context import StepContext
from codabot.loop.repo import Repo
from codabot.loop.verdict import same_change
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Change
from codabot.tasks.task import Task
from codabot.tasks.workflows import Step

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
MOST_RESTARTS = 2
DIFF_BYTES = 400_000
"""How much of a diff is read. No prompt holds more."""


def commit_work(context: StepContext, message: str | None, *, amend: bool = True) -> str:
    """Commit the worktree on top of the branch, whoever has moved that meanwhile. Returns the tip.

    With `amend`, this task's own last work commit is replaced if it is unpushed, which keeps history
    short. The `message` is one from `commit_messages`. With none, the replaced commit's is kept.
    """
    task, worktree, git = context.task, context.worktree, context.git
    tip = workspace.follow_branch(context)
    tree, merging = worktree.snapshot(), worktree.merging
    if merging is None and tree == git.resolve(f"{tip}^{{tree}}"):
        return tip
    parents, text = [tip, *filter(None, [merging])], message
    if amend and merging is None and _is_amendable(context, tip):
        parents = git.git("rev-parse", f"{tip}^@").split()
        text = text or git.git("log", "-1", "--format=%B", tip)
        kept_work.remember(context, tip)
    text = text or commit_messages.for_upkeep(context, task.title)
    sha = context.branch.commit(tree, parents, text, replacing=tip)
    workspace.note_commit(context, sha, amendable=amend)
    if merging:
        worktree.end_merge()
    return sha


def commit_edits(context: StepContext, head: str, edits: Mapping[str, str | None]) -> str:
    """Commit edits that were made to `head` in another tree. A file that is given as None is left out."""
    workspace.open_on_branch(context)
    git, worktree = context.git, context.worktree
    workspace.follow_branch(context)
    workspace.merge_into_worktree(context, head, git.commit_aside(git.tree_with(head, edits), [head]))
    worktree.exclude(path for path, entry in edits.items() if entry is None)
    if workspace.conflicts(context):  # with edits that a person made just now; Work is given them
        return head
    return commit_work(context, None)


def take_in_outside_changes(context: StepContext) -> bool:
    """After Work: if a person has edited the worktree or moved the branch, go back and check that too.

    Returns whether the task was moved on.
    """
    task = context.task
    assert task.change is not None
    tip = context.branch.tip or task.change.head
    if context.worktree.reached("branch"):
        workspace.follow_branch(context)
        if conflicts := workspace.conflicts(context):
            context.record(events.FixRequested(conflicts, free=True))
            return True
        tip = commit_work(
            context, commit_messages.for_upkeep(context, "Keep edits made by hand"), amend=False
        )
    verification = task.review.verification
    checked = verification.commit if verification else task.change.head
    if same_change(context.repo, task, checked, tip):
        return False
    base.record(context, base.after_outside_change(context.repo, task, tip))
    if task.step is task.workflow.after(Step.WORK)[0]:
        return False
    if _restarts(context) >= MOST_RESTARTS:
        raise CodaError(
            f"The branch or its worktree changed {MOST_RESTARTS + 1} times after Work.",
            f"Stop whatever writes in {context.worktree.path} or to the branch, then retry.",
        )
    context.record(events.BranchChanged(change=measure(context, tip, task.change.summary)))
    return True


def _restarts(context: StepContext) -> int:
    """How often outside changes have sent the task back to its checks, since Work or a person's retry."""
    count = 0
    for entry in context.repo.tasks.entries(context.task.id):
        if isinstance(entry.event, events.WorkDone | events.TaskRetried | events.StepSkipped):
            count = 0
        elif isinstance(entry.event, events.BranchChanged):
            count += 1
    return count


def refuse_inner_changes(context: StepContext) -> None:
    if inner := context.worktree.inner_changes():
        raise CodaError(
            f"There are changes inside {', '.join(inner)}, a repo of its own, which this branch can't hold.",
            f"They are still in {context.worktree.path}. Push them and retry, or retry with a note.",
        )


def measure(context: StepContext, head: str, summary: str) -> Change:
    return measure_in(context.repo, context.task, head, summary)


def measure_in(repo: Repo, task: Task, head: str, summary: str) -> Change:
    """The change itself, without codabot's own files."""
    own = repo.generated_paths(task)
    files = [file for file in repo.git.changes(task.base_sha, head) if file.path not in own]
    return Change(
        summary=summary,
        head=head,
        files=len(files),
        added=sum(file.added for file in files),
        removed=sum(file.removed for file in files),
        sensitive=[clean(file.path) for file in files if SENSITIVE.search(file.path)],
    )


def changed_files(context: StepContext, head: str) -> dict[str, str | None]:
    """Each file of the change, with its mode and blob, or None if it is deleted."""
    own = context.repo.generated_paths(context.task)
    entries = context.git.entries_changed(context.task.base_sha, head)
    return {path: entry for path, entry in entries.items() if path not in own}


def unexplained_additions(context: StepContext, head: str) -> list[str]:
    """New files that the plan doesn't name, and that no agent wrote with its editing tools."""
    task = context.task
    meant = {*context.repo.generated_paths(task), *(task.plan.files if task.plan else ())}
    meant |= set(workspace.written(context))
    options = ("-r", "-z", "--name-only", "--no-renames", "--diff-filter=A")
    return [
        path
        for path in context.git.git.names("diff-tree", *options, task.base_sha, head)
        if path not in meant
    ]


def diff(context: StepContext, head: str, without: Sequence[str] = ()) -> str:
    own = context.repo.generated_paths(context.task)
    return clean(context.git.diff(context.task.base_sha, head, [*own, *without], DIFF_BYTES))


def _is_amendable(context: StepContext, sha: str) -> bool:
    """Whether it is codabot's own work commit, and no other branch, here or on the remote, has it."""
    if workspace.amendable(context) != sha:
        return False
    refs = ("refs/heads", "refs/remotes", "refs/tags")
    holders = context.git.git("for-each-ref", "--format=%(refname)", "--contains", sha, *refs).split()
    return holders == [context.branch.ref]
