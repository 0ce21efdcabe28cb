"""Prepare: between approval and Work, bring the branch up to date and make its worktree run."""

from dataclasses import replace

from codabot.git.repository import Base
from codabot.loop import paperwork, workspace
from codabot.loop.turn import Turn


def prepare(turn: Turn) -> None:
    task = turn.task
    if not turn.worktree.reached("prepared"):
        turn.worktree.remove()
        base, tip = workspace.choose_base(turn), turn.branch.tip
        if task.follow_ups or task.change or (tip and _holds_code(turn, tip, base)):
            _catch_up(turn, base)
        else:
            workspace.record_base(turn, base)
            _commit_approval(turn, base.sha)
            workspace.open_on_branch(turn)
        turn.worktree.mark("prepared")
    message = None
    if turn.worktree.merging:
        files = ", ".join(turn.worktree.conflict_markers()) or "see `git status`"
        message = f"A merge is under way. Settle its conflicts, keeping both sides' intent: {files}"
    else:  # with conflict markers in its manifests, setup would fail; the checks will run it
        workspace.set_up(turn, turn.worktree)
    turn.record("work_prepared", message=message)


def _holds_code(turn: Turn, tip: str, base: Base) -> bool:
    """Whether someone has committed more than the plan to the branch."""
    own = turn.repo.paperwork(turn.task)
    forks = (turn.git.fork_point(tip, sha) for sha in (turn.task.base_sha, base.sha) if sha)
    return all(any(file.path not in own for file in turn.git.changes(fork, tip)) for fork in forks)


def _commit_approval(turn: Turn, parent: str) -> None:
    """On a fresh base, this one commit takes the place of the plan's revisions."""
    message = paperwork.docs_message(turn, "Plan")
    turn.branch.commit_files(parent, paperwork.plan_files(turn, "approved"), message)


def _catch_up(turn: Turn, base: Base) -> None:
    """Keep every commit on the branch, here or on the remote, and merge the base if that was asked for."""
    task, git = turn.task, turn.git
    git.fetch(task.branch, turn.seconds("git"))
    pushed = git.remote_tip(task.branch)
    tip = turn.branch.tip or pushed or (task.change.head if task.change else base.sha)
    turn.branch.move(tip := pushed if pushed and git.contains(pushed, tip) else tip)
    if not task.follow_ups:
        _commit_approval(turn, tip)
    workspace.open_on_branch(turn)
    for name, sha in ((task.branch, pushed), (base.branch, base.sha if task.merge_base else None)):
        if sha and not git.contains(turn.worktree.head, sha):
            if turn.worktree.merge(sha, turn.branch.identity()):
                turn.worktree.snapshot()
                break
            workspace.commit_work(turn, f"Merge {name}")
    merged = turn.worktree.merging == base.sha
    workspace.record_base(
        turn, base if merged else replace(base, sha=git.fork_point(turn.worktree.head, base.sha))
    )
