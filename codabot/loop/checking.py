"""Judges a commit by the repo's checks, and tells a new failure from a flaky or an old one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from codabot.loop import (
    artifacts,
    check_selection,
    clean_run,
    commit_messages,
    git_hooks,
    proof,
    rewording,
    verdict,
)
from codabot.loop.check_selection import Selection
from codabot.loop.clean_run import CleanRun
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed, Outcome
from codabot.tasks.records import Artifact, Check, Verification
from codabot.tasks.workflows import Step


@dataclass(frozen=True)
class Checked:
    """The results of the checks on one commit."""

    checks: list[Check]
    verification: Verification
    artifacts: list[Artifact]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.verdict == "failed"]


class OwnMessageRefused(CommandFailed):
    """The commit-msg hook refuses only messages that codabot wrote, which Work can't fix."""


def first_run(context: StepContext, commit: str, watched: Sequence[str] = ()) -> CleanRun:
    """Run the checks that apply to the commit, or to the `watched` files."""
    return _first_run(context, commit, _select(context, commit, watched), watched)


def judge(context: StepContext, commit: str) -> Checked:
    """Raises CommandFailed if a command can't be run on the base either."""
    selection = _select(context, commit)
    result = _first_run(context, commit, selection)
    if result.setup_failure:  # a registry may have had a bad moment
        result = clean_run.run(context, "check-anew", commit, selection.commands, alone=True)
    if failure := result.setup_failure:
        _require_setup(clean_run.on_base(context, []))
        checks, outcomes = [Check(failure.command, "failed", failure.output)], [failure]
    else:
        checks, outcomes = _classify(context, commit, result.outcomes)
    passed = not any(check.verdict == "failed" for check in checks)
    tests = [check for check in checks if not git_hooks.is_hook(check.command)]
    shown, detail = proof.prove(context, commit, tests, selection.uncovered) if passed else (None, "")
    unconfined = next((outcome.unconfined for outcome in outcomes if outcome.unconfined), "")
    recipe = verdict.recipe(context.settings)
    doubts = [*result.doubts, *selection.doubts]
    verification = Verification(commit, recipe, shown, detail, doubts, unconfined)
    named = [replace(check, command=git_hooks.name_of(check.command)) for check in checks]
    checked = Checked(named, verification, _artifacts(context, outcomes))
    _note_refused_messages(context, checked.failed)
    return checked


def _select(context: StepContext, commit: str, also_changed: Sequence[str] = ()) -> Selection:
    """The note is committed after the checks, so its message is tried beforehand."""
    task = context.task
    by_work, own = rewording.messages(context, commit) if context.settings.git_hooks else ([], [])
    if context.settings.git_hooks and task.step is Step.CHECKS:
        own += [
            commit_messages.for_documents(context, a) for a in ("Record the solution", "Complete the plan")
        ]
    return check_selection.select(
        context.git,
        context.settings,
        task.base_sha,
        commit,
        own_files=context.repo.generated_paths(task),
        also_changed=also_changed,
        branch=task.branch,
        messages=by_work,
        own_messages=own,
    )


def _first_run(
    context: StepContext, commit: str, selection: Selection, watched: Sequence[str] = ()
) -> CleanRun:
    """If there is no check to run, `setup` is not run either."""
    if not selection.commands:
        return CleanRun()
    result = clean_run.run(context, "check", commit, selection.commands, watched=watched)
    if any(git_hooks.is_hook(o.command) and o.ended == "overran" for o in result.outcomes):
        return replace(result, edits={})  # it was killed before it put back the files that it hides
    return result


def _note_refused_messages(context: StepContext, failed: list[Check]) -> None:
    for check in failed:
        if check.command == f"{git_hooks.COMMIT_MSG} hook" and context.task.step is Step.CHECKS:
            if len(failed) == 1 and check.output.endswith(git_hooks.ONLY_OWN_REFUSED):
                raise OwnMessageRefused(
                    "The commit-msg hook refuses the messages of codabot's own commits.",
                    check.output,
                    "Give their form as `commits.subject` in .coda/config.yaml, then retry. "
                    "One that is pushed, or lies under a person's commit, must be reworded by hand.",
                )
            commit_messages.note_refused(context, check.output)


def _classify(context: StepContext, commit: str, first: list[Outcome]) -> tuple[list[Check], list[Outcome]]:
    """Each check's result, and the run that it rests on. One that ran out of time gets no second run."""
    last = list(first)
    if commands := _up_to_last(first, [o for o in first if o.ended in ("failed", "not_found")]):
        again = clean_run.run(context, "check-again", commit, commands, alone=True)
        for index, outcome in enumerate(again.outcomes):
            last[index] = first[index] if first[index].ok else outcome
    red = [outcome for outcome in last if not outcome.ok and not _is_refusal(outcome)]
    base = _require_setup(clean_run.on_base(context, _up_to_last(last, red), red)).outcomes if red else []
    checks = []
    for index, (before, outcome) in enumerate(zip(first, last, strict=True)):
        if outcome.ok:
            checks.append(
                Check(outcome.command, "passed" if before.ok else "flaky", "" if before.ok else before.output)
            )
        elif _is_refusal(outcome) or _passes_on_base(outcome, base[index]):
            checks.append(Check(outcome.command, "failed", outcome.output))
        elif base[index].ended == "failed":
            checks.append(Check(outcome.command, "already_red", outcome.output, base[index].output))
        else:
            raise CommandFailed(
                f"`{git_hooks.name_of(outcome.command)}` could not run to its end.", base[index].output
            )
    return checks, last


def _is_refusal(outcome: Outcome) -> bool:
    """Whether a hook ran and found fault. On the base it has nothing staged, so no run there excuses it."""
    return git_hooks.is_hook(outcome.command) and outcome.ended == "failed"


def _passes_on_base(outcome: Outcome, on_base: Outcome) -> bool:
    """Whether the base is free of this failure: the command passes there, is new, or at least starts."""
    is_new = on_base.ended == "not_found" and outcome.ended == "failed"
    return on_base.ok or is_new or _is_refusal(on_base)


def _up_to_last(outcomes: list[Outcome], wanted: list[Outcome]) -> list[str]:
    """The checks as far as the last wanted one, since a check may use what an earlier one built."""
    return [outcome.command for outcome in outcomes[: outcomes.index(wanted[-1]) + 1]] if wanted else []


def _require_setup(base: CleanRun) -> CleanRun:
    if failure := base.setup_failure:
        raise CommandFailed(f"Setup failed: `{failure.command}`.", failure.output)
    return base


def _artifacts(context: StepContext, outcomes: list[Outcome]) -> list[Artifact]:
    """A check that saved an image is run on the base too, for the picture of what was before."""
    with_images = [o for o in outcomes if any(map(artifacts.is_image, artifacts.saved_by(context, [o])))]
    commands = _up_to_last(outcomes, [o for o in with_images if o.command in context.settings.check_commands])
    base = clean_run.on_base(context, commands).outcomes if commands else []
    return artifacts.from_checks(context, outcomes, base)
