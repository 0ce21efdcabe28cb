"""What git says now of the change that a review is about. `status` loads this, so it imports little."""

from functools import lru_cache

from codabot.git.repository import Repository
from codabot.tasks.task import Task


def why_outdated(git: Repository, task: Task) -> str:
    """Why the review no longer describes its subject, or nothing. For a pull request, the forge tells."""
    subject = task.subject
    assert subject is not None
    if subject.number:
        return task.feedback.outdated
    tip = git.resolve(subject.ref) if subject.ref else git.base_tip(subject.branch, is_local=True)
    if tip is None:
        return f"The branch {subject.name} is gone."
    return "" if tip == subject.head else "The branch has changed since it was reviewed."


def files_in_checkout(git: Repository, task: Task) -> frozenset[str]:
    """The files that the user's checkout has from the reviewed change, because it is on that branch.

    Settings, prompts and notes are read from the checkout, and a change must not instruct its own review.
    """
    if task.subject is None or (checkout := git.resolve(git.checked_out())) is None:
        return frozenset()
    return _shared_files(git, checkout, task.subject.head, task.subject.guidance)


@lru_cache(64)
def _shared_files(git: Repository, checkout: str, head: str, base: str) -> frozenset[str]:
    shared = git.git("merge-base", checkout, head, ok=(0, 1, 128))
    if not shared or git.contains(base, shared):
        return frozenset()
    fork = git.git("merge-base", base, checkout, ok=(0, 1, 128))
    return frozenset(git.entries_changed(fork or base, checkout))
