"""Undoes a landed task, as a new task that is complete at once and goes through the same queue."""

from codabot.git import replay
from codabot.git.branch import Branch
from codabot.knowledge import document
from codabot.landing import order
from codabot.landing.combining import Combiner, Conflict
from codabot.loop import changes, commit_messages, task_files
from codabot.loop.context import LoopContext, StepContext
from codabot.loop.family import Family, head_of
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.landing import Landing
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


def revert(engine: LoopContext, repo: Repo, task: Task, by: Actor) -> Task:
    """The task's own plan and note stay, since they tell what was tried."""
    if not task.delivery.merged or task.change is None:
        raise Stale(f"{task.id} has not landed from here, so there is nothing to revert.")
    with locked(repo.folder / "landing" / "revert.lock"):
        if (earlier := revert_of(repo, task)) is not None:
            raise Stale(f"{task.id} is reverted already, by {earlier.id}.", f"See `status {earlier.id}`.")
        context = StepContext(engine, repo, task)
        base = repo.git.fresh_base(context.settings.base_branch, context.seconds("git"))
        landed_in = _landed_in(context, base.sha)
        tree = _without_change(context, landed_in)
        name = f"{utcnow().astimezone():%Y-%m-%d}-revert-{document.slug(task.title, 33)}".rstrip("-")

        def opening(task_id: str) -> events.TaskCreated | None:
            branch = repo.git.possible_branch(context.settings.branch.format(id=task_id))
            if repo.git.tip(branch) or repo.git.remote_tip(branch):
                return None
            return _opening(context, task_id, branch, base.branch, landed_in, tree, by)

        return repo.tasks.create(name, by, opening)


def revert_of(repo: Repo, task: Task) -> Task | None:
    """The task that undoes this one, unless it was cancelled or taken out of the queue."""
    for other in queries.reverting(repo.tasks, task.id):
        if other.delivery.landing is not None or other.delivery.merged:
            return other
    return None


def _landed_in(context: StepContext, base: str) -> str:
    """The commit on the base with which its completed plan arrived. By then, all of its change had."""
    path = context.repo.plan_paths(context.task)[1]
    options = ("--first-parent", "--diff-filter=A", "--no-renames", "--format=%H", "--no-patch", "-1")
    landing = context.task.delivery.landing
    if landing and landing.landed_as and context.git.contains(base, landing.landed_as):
        return landing.landed_as
    if not (commit := context.git.git("--literal-pathspecs", "log", *options, base, "--", path)):
        raise CodaError(
            f"The base doesn't contain {context.task.id} any more.", "There is nothing to revert."
        )
    return commit


def _without_change(context: StepContext, landed_in: str) -> str:
    """That commit's files without the change, whichever way it was merged."""
    git, task, repo = context.git, context.task, context.repo
    own = repo.generated_paths(task)
    parts = [part for part in Family(repo.tasks).parts(task) if revert_of(repo, part) is None]
    top: str | None = landed_in
    for one in (task, *reversed(order.parents_first(parts))):
        top = top and _undone(context, one, top, landed_in)
    if top:
        return str(git.resolve(f"{top}^{{tree}}"))
    if parts:
        raise CodaError(f"The parts of {task.id} can't be undone together.", "Revert each, the last first.")
    # Its branch is gone, or it was changed while it was merged. Then that one commit is the change.
    inverse = {p: e for p, e in git.entries_changed(landed_in, f"{landed_in}^").items() if p not in own}
    if not inverse:
        raise CodaError(f"codabot can't tell which commits of the base are {task.id}.", "Use `git revert`.")
    return git.tree_with(landed_in, inverse)


def _undone(context: StepContext, task: Task, top: str, landed_in: str) -> str | None:
    """A commit with the files of `top`, less the task's own change. None if that can't be worked out."""
    git, head = context.git, head_of(task)
    if not (head and git.resolve(f"{head}^{{commit}}") and git.resolve(f"{task.start_commit}^{{commit}}")):
        return None
    start, own = task.start_commit, context.repo.generated_paths(task)
    if task.stack.on:
        arrival = (task.delivery.landing and task.delivery.landing.landed_as) or landed_in
        start = replay.with_merged_in(git, start, head, f"{arrival}^")
    inverse = {path: entry for path, entry in git.entries_changed(head, start).items() if path not in own}
    undone = git.commit_aside(git.tree_with(head, inverse), [head])
    tree = Combiner(context, "reverts").merged_tree(head, top, undone, task)
    return None if isinstance(tree, Conflict) else git.commit_aside(tree, [top])


def _opening(
    original: StepContext, task_id: str, name: str, base_branch: str, parent: str, tree: str, by: Actor
) -> events.TaskCreated:
    """Make the new task's branch, and return the entry that starts its journal."""
    repo, undone, now = original.repo, original.task, utcnow()
    assert undone.plan is not None
    title = task_files.one_line(f"Revert: {undone.title}", 100)
    goal = f"Undo the change that {undone.id} made, and keep all that has landed since."
    body = task_files.markdown(title, {"Goal": goal, "What is undone": undone.plan.summary})
    plan = task_files.plan_of(body, 1, goal, [], [])
    task = Task(task_id, repo.key, "change", title, goal, by, now, now, name, plan=plan, base_sha=parent)
    task.settings = undone.settings
    context = StepContext(original.engine, repo, task)
    branch: Branch = context.branch
    message = commit_messages.for_upkeep(context, "Revert", undone.title)
    commit = branch.commit(tree, [parent], message, replacing=None)
    files = task_files.plan_files(context, "completed")
    head = branch.commit_files(commit, files, commit_messages.for_documents(context, "Complete the plan"))
    return events.TaskCreated(
        "change",
        title,
        goal,
        name,
        quick=True,
        place=undone.place,
        named_base=undone.named_base,
        status=Status.COMPLETED,
        plan=plan,
        reverts=undone.id,
        base_branch=base_branch,
        base_sha=parent,
        change=changes.measure(context, head, goal),
        landing=Landing("queued", now, head, head, confirmed=True),
    )
