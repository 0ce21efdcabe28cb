"""One run of the checks on a commit, as in a fresh clone: check out, `setup`, then each check in order."""

import hashlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from codabot.git.worktree import Worktree
from codabot.loop import artifacts, environments, git_hooks, shell, trees
from codabot.loop.context import StepContext
from codabot.loop.shell import Outcome
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError

RESTARTS = 3


@dataclass(frozen=True)
class CleanRun:
    """The result of one run. If `setup_failure` is set, no check was run."""

    outcomes: list[Outcome] = field(default_factory=list)
    setup_failure: Outcome | None = None
    edits: dict[str, str] = field(default_factory=dict)
    """The tracked files that the checks edited, each with its mode and new blob."""
    setup_edits: dict[str, str] = field(default_factory=dict)
    """Likewise for `setup`."""
    rewritten: list[str] = field(default_factory=list)
    """Those of the `watched` files that a check wrote to."""
    doubts: list[str] = field(default_factory=list)


def run(
    context: StepContext,
    label: str,
    commit: str,
    commands: Sequence[str],
    *,
    alone: bool = False,
    watched: Sequence[str] = (),
) -> CleanRun:
    """Within a step, a label and a commit's files stand for one run, whose result is remembered."""
    settings = context.settings
    key = msgspec.json.encode([context.git.resolve(f"{commit}^{{tree}}"), settings.setup, commands])
    name = f"{context.task.step_position:03}-{label}-{hashlib.sha256(key).hexdigest()[:12]}"
    file = context.repo.runs_of(context.task.id) / f"{name}.json"
    if file.exists():
        return msgspec.json.decode(file.read_bytes(), type=CleanRun)
    for restart in itertools.count():
        attempt = file.with_name(f"{name}.{restart}.cut-short")
        if attempt.exists():
            continue
        result = _run(context, label, f"{name} {restart}", commit, commands, alone, watched)
        if not any(outcome.repeated for outcome in result.outcomes):
            break
        if restart >= RESTARTS:
            raise CodaError("The checks were cut short again and again.", "See what ends them, then retry.")
        attempt.touch()
    write_whole(file, msgspec.json.encode(result))
    return result


def on_base(context: StepContext, commands: Sequence[str], failures: Sequence[Outcome] = ()) -> CleanRun:
    """The run on the task's base, which tasks share.

    Another task's red result stands only if it is the very same failure, as a database may have been down.
    A red check is run twice, since one flake here would excuse every later failure.
    """
    task, sha = context.task, context.task.base_sha
    key = hashlib.sha256(msgspec.json.encode([context.settings.setup, commands])).hexdigest()[:12]
    folder = context.repo.folder / "baselines"
    if task.is_untrusted:  # its runs have no network and no ignored files, so they tell others nothing
        folder = context.repo.runs_of(task.id) / "baselines"
    file = folder / f"{sha}-{key}.v2.json"
    if file.exists():
        by, known = msgspec.json.decode(file.read_bytes(), type=tuple[str, CleanRun])
        outputs = {failure.command: failure.output for failure in failures}
        red = [outcome for outcome in known.outcomes if not outcome.ok and outcome.command in outputs]
        if by == task.id or not any(new_lines(outputs[o.command], o.output) for o in red):
            return known
    result = run(context, "base", sha, commands, alone=True)
    if result.setup_failure or any(outcome.ended == "failed" for outcome in result.outcomes):
        again = run(context, "base-again", sha, commands, alone=True)
        pairs = zip(result.outcomes or again.outcomes, again.outcomes, strict=False)
        result = replace(again, outcomes=[first if first.ok else second for first, second in pairs])
    if not result.setup_failure and all(o.ended in ("passed", "failed") for o in result.outcomes):
        kept = [artifacts.keep_for_base(context, file.with_suffix(""), o) for o in result.outcomes]
        result = replace(result, outcomes=kept)
        write_whole(file, msgspec.json.encode((task.id, result)))
    return result


def new_lines(output: str, on_base: str) -> set[str]:
    """The lines that a check prints with a change and not without it, numbers aside."""

    def lines(text: str) -> set[str]:
        return {re.sub(r"0x[0-9a-f]+|\d+", "0", line).strip() for line in text.splitlines()}

    return lines(output) - lines(on_base)


def _run(
    context: StepContext,
    label: str,
    purpose: str,
    commit: str,
    commands: Sequence[str],
    alone: bool,
    watched: Sequence[str],
) -> CleanRun:
    tree = trees.borrow(context, "checks", purpose, commit)
    if tree.failure:
        return CleanRun(setup_failure=tree.failure)
    worktree, runs = tree.worktree, context.repo.runs_of(context.task.id)
    noted = runs / f"{context.task.step_position:03}-{tree.nonce}.setup-edits"
    if not noted.exists():
        write_whole(noted, msgspec.json.encode(_edits(worktree) if context.settings.setup else {}))
    setup_edits = msgspec.json.decode(noted.read_bytes(), type=dict[str, str])
    outcomes = [
        shell.run_check(context, worktree, f"{label}-{tree.nonce}-{number}", command, alone=alone)
        for number, command in enumerate(commands, 1)
    ]
    if not worktree.exists:
        return CleanRun(outcomes)
    edits = {path: blob for path, blob in _edits(worktree).items() if setup_edits.get(path) != blob}
    started = noted.stat().st_mtime_ns
    files = ((path, worktree.path / path) for path in watched)
    rewritten = [path for path, file in files if file.is_file() and file.lstat().st_ctime_ns > started]
    here = context.engine.host.runs_here
    doubts = (
        environments.doubts(context.repo, worktree.path, [c for c in commands if not git_hooks.is_hook(c)])
        if here
        else []
    )
    return CleanRun(outcomes, None, edits, setup_edits, rewritten, doubts)


def _edits(worktree: Worktree) -> dict[str, str]:
    """Store the tracked files whose content is no longer the commit's."""
    git = worktree.git
    rows = git.names("diff-index", "-z", "--ignore-submodules", "--diff-filter=M", "HEAD")
    old = {
        path: row.split() for row, path in zip(rows[::2], rows[1::2], strict=True) if row.startswith(":100")
    }
    if not (paths := [path for path in old if "\n" not in path and not path.startswith('"')]):
        return {}
    blobs = git("hash-object", "-w", "--stdin-paths", stdin="\n".join(paths)).split()
    edited = {path: blob for path, blob in zip(paths, blobs, strict=True) if blob != old[path][2]}
    if unchanged := [path for path in paths if path not in edited]:  # so that git needn't read them again
        git("update-index", "-z", "--stdin", stdin="\0".join(unchanged))
    return {path: f"{old[path][1]} {blob}" for path, blob in edited.items()}
