"""Pushes a task's branch, and finds the branch that its pull request is to be merged into."""

from codabot.loop import verdict
from codabot.loop.repo import Repo
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task


def target_of(repo: Repo, task: Task) -> str | None:
    """The base, or the branch of the unlanded task that it is stacked on. None while there can be neither.

    That is so with several such tasks, with one that isn't pushed, and in a fork, where a branch is no base.
    """
    below = [parent for parent in map(repo.tasks.get, task.stack.on) if not parent.delivery.merged]
    if not below:
        return task.base_branch
    if len(below) > 1 or repo.git.parent:
        return None
    request = below[0].delivery.pull_request
    is_pushed = request and request.head and repo.git.contains(request.head, task.stack.on[below[0].id])
    return below[0].branch if request and request.state == "open" and is_pushed else None


def push(repo: Repo, task: Task, seconds: float) -> bool:
    """Push its finished commit, without force. False if the remote's branch has commits that it lacks."""
    git, head = repo.git, task.delivery.finished_head
    fetched = git.try_fetch(task.branch, seconds)
    if fetched == "offline":
        raise _cannot_fetch(git.remote)
    pushed = git.remote_tip(task.branch) if fetched == "fetched" else None
    if pushed and git.contains(pushed, head):
        return True
    if pushed and not git.contains(head, pushed):
        return False
    if git.remote:
        _require_public_base(repo, task, seconds)
    git.push(head, f"refs/heads/{task.branch}", seconds)
    return True


def _require_public_base(repo: Repo, task: Task, seconds: float) -> None:
    """A push must publish nothing of the base: neither unpushed commits, nor those that it has dropped."""
    git, base = repo.git, task.base_branch
    if not git.fetch(base, seconds):
        raise _cannot_fetch(git.remote_of(base))
    if rewritten := verdict.why_unmergeable(repo, task):
        raise CodaError(rewritten)
    own_branch = task.from_branch or git.remote_tip(base) is None
    remotes = (f"refs/remotes/{name}/" for name in (git.remote, git.parent) if name)
    if own_branch and not git.git("for-each-ref", "--count=1", "--contains", task.base_commit, *remotes):
        raise CodaError(f"It builds on commits of {base} that you haven't pushed.", f"Push {base} first.")


def _cannot_fetch(remote: str | None) -> CodaError:
    return CodaError(f"`git fetch {remote}` fails.", "See that it works here with no prompt.")
