"""Rewords codabot's unshared commits, since the plan is committed before Work has shown the repo's form."""

from dataclasses import dataclass

from codabot.loop import commit_messages, commit_style, kept_work, task_files, workspace
from codabot.loop.context import StepContext


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: list[str]
    message: str
    is_own: bool


def reword(context: StepContext, tip: str) -> str:
    """Bring the messages at the end of the branch up to date, in one move. Returns the new tip.

    It stops at a commit that a person made or reworded, that is pushed or on another branch, or that was
    there before a follow-up. No commit's files change.
    """
    branch, written = context.branch, commit_messages.written(context)
    elsewhere = (f"--exclude={branch.name}", "--branches", "--remotes", "--tags")
    chain: list[Commit] = []
    for commit in _commits(context, tip, *elsewhere):
        if not (commit.is_own and written.has(commit.message)):
            break
        chain.insert(0, commit)
    by_work = [commit for commit in chain if written.purpose(commit.message) is None]
    replaced: dict[str, str] = {}
    for commit in chain:
        message = commit.message
        if purpose := written.purpose(message):
            message = commit_messages.own(context, purpose)
        elif commit == by_work[-1] or commit_style.subject_of(message) in written.refused:
            message = commit_messages.from_work(context, written.latest_from_work)
        parents = [replaced.get(parent, parent) for parent in commit.parents]
        if message.strip() != commit.message.strip() or parents != commit.parents:
            replaced[commit.sha] = branch.new_commit(f"{commit.sha}^{{tree}}", parents, message)
    if tip not in replaced:
        return tip
    has_worktree = context.worktree.reached("branch")
    is_followed = has_worktree and workspace.follow_branch(context) == tip
    kept_work.remember(context, tip)
    branch.move(replaced[tip], replacing=tip)
    if is_followed:
        workspace.note_commit(context, replaced[tip], amendable=workspace.amendable(context) == tip)
    return replaced[tip]


def messages(context: StepContext, tip: str) -> tuple[list[str], list[str]]:
    """The messages that codabot has committed in this task or follow-up: Work's, and its own."""
    written = commit_messages.written(context)
    made = [commit.message for commit in _commits(context, tip) if commit.is_own]
    return [m for m in made if not written.purpose(m)], [m for m in made if written.purpose(m)]


def _commits(context: StepContext, tip: str, *excluded: str) -> list[Commit]:
    """The commits since the base, or since the task last finished, newest first."""
    task, finished = context.task, context.task.before_follow_up
    since = [task.base_sha, *([finished.change.head] if finished and finished.change else [])]
    fields = f"--format=%H %P%n%(trailers:key={task_files.TRAILER},valueonly,separator=%x20)%n%B"
    rows = context.git.git.names("log", "-z", "--first-parent", fields, tip, "--not", *since, *excluded, "--")
    return [
        Commit(shas.split()[0], shas.split()[1:], message, tasks == task.id)
        for shas, tasks, message in (row.split("\n", 2) for row in rows)
    ]
