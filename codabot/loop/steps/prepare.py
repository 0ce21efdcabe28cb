"""Prepare: between approval and Work, bring the branch up to date and make its worktree run."""

from dataclasses import replace

from codabot.git.repository import Base
from codabot.knowledge import document
from codabot.loop import changes, paperwork, shell, workspace
from codabot.loop.answers import clean
from codabot.loop.turn import Turn


def prepare(turn: Turn) -> None:
    task = turn.task
    if not turn.worktree.reached("prepared"):
        turn.worktree.remove()
        base, tip = workspace.choose_base(turn), turn.branch.tip or turn.git.remote_tip(task.branch)
        if tip and task.change is None and _offer_edited_plan(turn, tip):
            return
        if task.follow_ups or task.change or (tip and _holds_work(turn, tip, base)):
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
        shell.set_up(turn, turn.worktree)
    turn.record("work_prepared", message=message)


def _offer_edited_plan(turn: Turn, tip: str) -> bool:
    """A plan edited on its branch is not the one that was approved, so it goes back for a decision."""
    task, path = turn.task, turn.repo.plan_path(turn.task.id)
    assert task.plan is not None
    body = clean(document.parse(path, turn.git.read(tip, path) or "").body)
    if edited := bool(body) and body.split() != clean(task.plan.body).split():
        turn.notice("The plan was edited on its branch, so that version needs approval before Work starts.")
        turn.record(
            "plan_created", plan=paperwork.plan_from_markdown(body, task.plan.revision + 1), title=task.title
        )
    return edited


def _holds_work(turn: Turn, tip: str, base: Base) -> bool:
    """Whether the branch has anything but codabot's own commits of the plan."""
    own, git = turn.repo.paperwork(turn.task), turn.git
    trailer = f"--format=%H %(trailers:key={paperwork.TRAILER},valueonly,separator=%x20)"
    for row in git.git("log", trailer, tip, "--not", base.sha, turn.task.base_sha or base.sha).splitlines():
        sha, *tasks = row.split()
        if tasks != [turn.task.id] or any(file.path not in own for file in git.changes(f"{sha}^", sha)):
            return True
    return False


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
    refresh = task.merge_base or not task.follow_ups
    for name, sha in ((task.branch, pushed), (base.branch, base.sha if refresh else None)):
        if sha and not git.contains(turn.worktree.head, sha):
            if turn.worktree.merge(sha, turn.branch.identity()):
                turn.worktree.snapshot()
                break
            changes.commit_work(turn, f"Merge {name}")
    merged = turn.worktree.merging == base.sha
    workspace.record_base(
        turn, base if merged else replace(base, sha=git.fork_point(turn.worktree.head, base.sha))
    )
