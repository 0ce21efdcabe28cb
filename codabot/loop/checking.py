"""Judges a commit by the repo's checks, and tells a new failure from a flaky or an old one."""

from dataclasses import dataclass

from codabot.loop import artifacts, clean_run, proof, verdict
from codabot.loop.clean_run import CleanRun
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed, Outcome
from codabot.tasks.records import Artifact, Check, Verification


@dataclass(frozen=True)
class Checked:
    """All that the checks had to say about one commit."""

    checks: list[Check]
    verification: Verification
    artifacts: list[Artifact]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.verdict == "failed"]


def first_run(context: StepContext, commit: str, watched: list[str] | None = None) -> CleanRun:
    """With no check to run, `setup` isn't either."""
    if not context.settings.checks:
        return CleanRun()
    return clean_run.run(context, "check", commit, context.settings.checks, watched=watched or [])


def judge(context: StepContext, commit: str) -> Checked:
    """Raises CommandFailed if a command can't be run on the base either."""
    result = first_run(context, commit)
    if result.setup_failure:  # a registry may have had a bad moment
        result = clean_run.run(context, "check-anew", commit, context.settings.checks, alone=True)
    if failure := result.setup_failure:
        _require_setup(clean_run.on_base(context, []))
        checks, outcomes = [Check(failure.command, "failed", failure.output)], [failure]
    else:
        checks, outcomes = _classify(context, commit, result.outcomes)
    passed = not any(check.verdict == "failed" for check in checks)
    shown, detail = proof.prove(context, commit, checks) if passed else (None, "")
    unconfined = next((outcome.unconfined for outcome in outcomes if outcome.unconfined), "")
    recipe = verdict.recipe(context.settings)
    verification = Verification(commit, recipe, shown, detail, result.doubts, unconfined)
    return Checked(checks, verification, _artifacts(context, outcomes))


def _classify(context: StepContext, commit: str, first: list[Outcome]) -> tuple[list[Check], list[Outcome]]:
    """Each check's result, and the run that it rests on. One that ran out of time gets no second run."""
    last = list(first)
    if commands := _up_to_last(first, [o for o in first if o.ended in ("failed", "not_found")]):
        again = clean_run.run(context, "check-again", commit, commands, alone=True)
        for index, outcome in enumerate(again.outcomes):
            last[index] = first[index] if first[index].ok else outcome
    red = [outcome for outcome in last if not outcome.ok]
    base = _require_setup(clean_run.on_base(context, _up_to_last(last, red), red)).outcomes if red else []
    checks = []
    for index, (before, outcome) in enumerate(zip(first, last, strict=True)):
        if outcome.ok:
            checks.append(
                Check(outcome.command, "passed" if before.ok else "flaky", "" if before.ok else before.output)
            )
        elif base[index].ok or (base[index].ended == "not_found" and outcome.ended == "failed"):
            checks.append(Check(outcome.command, "failed", outcome.output))
        elif base[index].ended == "failed":
            checks.append(Check(outcome.command, "already_red", outcome.output, base[index].output))
        else:
            raise CommandFailed(f"`{outcome.command}` could not run to its end.", base[index].output)
    return checks, last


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
    commands = _up_to_last(outcomes, [o for o in with_images if o.command in context.settings.checks])
    base = clean_run.on_base(context, commands).outcomes if commands else []
    return artifacts.from_checks(context, outcomes, base)
