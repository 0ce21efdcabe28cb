"""What the checks do to a change's files: a formatter's edits go on the branch, and a report comes off it."""

from pathlib import PurePosixPath

from codabot.loop import changes, checking, task_files, workspace
from codabot.loop.answers import clean
from codabot.loop.context import StepContext


def commit(context: StepContext, head: str) -> str:
    """Returns the commit to judge. It is done once in a step, so a check that always edits can't loop."""
    done = context.repo.runs_of(context.task.id) / f"{context.task.step_position:03}-tidied"
    if done.exists():
        return head
    added = changes.unexplained_additions(context, head)
    siblings = _siblings(context, added)
    result = checking.first_run(
        context, head, [*added, *(path for group in siblings.values() for path in group)]
    )
    edits: dict[str, str | None] = dict(result.edits)
    if any(map(workspace.is_manifest, changes.changed_files(context, head))):
        edits = {**result.setup_edits, **edits}
    rewritten = set(result.rewritten)
    # If a check also writes the committed files beside it, this repo commits such generated files.
    suspects = [path for path in added if path in rewritten and rewritten.isdisjoint(siblings[path])]
    output = _made_from_nothing(context, head, [path for path in suspects if _is_works(context, head, path)])
    if edits := edits | dict.fromkeys(output):
        head = changes.commit_edits(context, head, edits)
    done.touch()
    if output:
        names = ", ".join(f"`{clean(path)}`" for path in output[:5])
        context.notice(f"The checks write {names} themselves, so that is left out of the branch.")
    return head


def _siblings(context: StepContext, added: list[str]) -> dict[str, list[str]]:
    """For each new file, a few of the base's that are in its folder and have its suffix."""
    groups: dict[tuple[PurePosixPath, str], list[str]] = {}
    if added:
        for name in context.git.git.names("ls-tree", "-r", "-z", "--name-only", context.task.base_sha):
            groups.setdefault(((path := PurePosixPath(name)).parent, path.suffix), []).append(name)
    return {
        name: groups.get((PurePosixPath(name).parent, PurePosixPath(name).suffix), [])[:5] for name in added
    }


def _is_works(context: StepContext, head: str, path: str) -> bool:
    """Whether no commit of a person's has touched the file."""
    trailer = f"--format=%(trailers:key={task_files.TRAILER},valueonly,separator=%x20)."
    span = (head, "--not", context.task.base_sha, "--", path)
    rows = context.git.git("--literal-pathspecs", "log", trailer, *span).splitlines()
    return all(row == f"{context.task.id}." for row in rows)


def _made_from_nothing(context: StepContext, head: str, suspects: list[str]) -> list[str]:
    """Those that a check writes even where they don't exist. A formatter doesn't."""
    if not suspects:
        return []
    git = context.git
    without = git.commit_aside(git.tree_with(head, dict.fromkeys(suspects)), [head])
    return checking.first_run(context, without, suspects).rewritten
