"""Review: the other agent reads the diff against the plan. P1 findings go back to Work.

For someone else's change there is no plan and no Work, so the task ends with the findings.
"""

from dataclasses import replace

from codabot.agents.agent import AgentOutput
from codabot.loop import artifacts, changes, prompting, to_queue
from codabot.loop.agent_step import ReadingStep
from codabot.loop.answers import ReviewAnswer
from codabot.loop.context import StepContext
from codabot.loop.steps.checks import rounds
from codabot.tasks import events
from codabot.tasks.records import Block, Finding

DIFF_CHARACTERS = 120_000
MOST_FINDINGS = 30


class ReviewStep(ReadingStep[ReviewAnswer]):
    shape = ReviewAnswer

    def commit(self, context: StepContext) -> str:
        """A worker is never given an untrusted change. Its agent has the base, and the diff in its prompt."""
        stays_here = context.task.is_untrusted and not context.engine.host.runs_here
        return context.task.base_sha if stays_here else super().commit(context)

    def prompt(self, context: StepContext) -> str:
        task, head = context.task, super().commit(context)
        diff, changed = changes.diff(context, head), list(changes.changed_files(context, head))
        return prompting.prompt(
            context,
            diff=diff[:DIFF_CHARACTERS],
            changed=changed,
            has_change=self.commit(context) == head,
            artifacts=self._artifacts(context),
            cut=len(diff) > DIFF_CHARACTERS,
            instructions=_said_since_approval(context),
            recall=prompting.recalled(context, [*(task.plan.files if task.plan else []), *changed]),
        )

    def files(self, context: StepContext) -> list[str]:
        return [path for _, path in self._artifacts(context)]

    def _artifacts(self, context: StepContext) -> list[tuple[str, str]]:
        """Each kept file's description and path."""
        folder, found = context.repo.artifacts_of(context.task.id), []
        for artifact in context.task.artifacts:
            if artifact.before:
                found.append((f"{artifact.name}, before the change", str(folder / artifact.before)))
            saver = "the author" if artifact.source == "work" else "a check"
            found.append((f"{artifact.name}, saved by {saver}", str(folder / artifact.file)))
        return found

    def conclude(self, context: StepContext, answer: ReviewAnswer, report: AgentOutput) -> None:
        task = context.task
        dismissed = [finding for finding in task.review.findings if finding.state == "dismissed"]
        ranked = sorted(answer.findings, key=lambda finding: finding.severity)[:MOST_FINDINGS]
        findings = [
            Finding(f"{task.step_position}-{n}", found.severity, found.title, found.detail, found.location)
            for n, found in enumerate(ranked, 1)
            if found.severity == "P1" or found.title not in {finding.title for finding in dismissed}
        ]
        findings += dismissed
        if task.subject:
            _complete(context, findings, answer.summary)
            return
        if not (
            serious := [
                finding for finding in findings if finding.severity == "P1" and finding.state == "open"
            ]
        ):
            context.record(events.ReviewDone(findings=findings, summary=answer.summary))
            return
        message = prompting.fill("fix_findings", findings=serious)
        if task.review.rounds < context.settings.fix_rounds:
            context.record(events.FixRequested(message=message, findings=findings, summary=answer.summary))
        else:
            reason = f"Review still finds a P1 after {rounds(task.review.rounds)}: {serious[0].title}"
            block = Block(
                reason,
                "Retry with a note, or continue anyway.",
                serious[0].detail,
                skippable=True,
                for_work=True,
            )
            to_queue.give_up(
                context, events.TaskBlocked(block, message=message, findings=findings, summary=answer.summary)
            )


def _complete(context: StepContext, findings: list[Finding], summary: str) -> None:
    """A finding that a person has posted, or has had fixed, stays as it was. It isn't reported twice."""
    task, feedback = context.task, context.task.feedback
    assert task.change is not None
    taken = {*feedback.posted, *feedback.posting, *feedback.fixes}
    kept = [finding for finding in task.review.findings if finding.id in taken]
    titles = {finding.title for finding in kept}
    tree = f"{context.repo.folder.resolve() / task.run.folder}/" if task.run and task.run.folder else ""
    new = [replace(f, location=f.location.removeprefix(tree)) for f in findings if f.title not in titles]
    artifacts.remove_unused(context)
    context.record(
        events.TaskCompleted(
            change=replace(task.change, summary=summary),
            findings=sorted([*kept, *new], key=lambda finding: finding.severity),
            summary=summary,
        )
    )


def _said_since_approval(context: StepContext) -> list[str]:
    said: list[str] = []
    for entry in context.repo.tasks.entries(context.task.id):
        match entry.event:
            case events.PlanApproved():
                said = []
            case events.FollowUpRequested(text=text) if entry.event.by_queue or entry.event.to_move:
                said += [
                    text,
                    "Review above all what was done for this, in the latest commits of the branch.",
                ]
            case events.FollowUpRequested(causes=[_, *_], summary=summary, note=note):
                # What CI and reviewers wrote is no part of the plan.
                said += [f"See to this on the pull request: {text}" for text in (summary, note) if text]
            case (
                events.Steered(text=text)
                | events.FollowUpRequested(text=text)
                | events.TaskRetried(note=text)
                | events.TaskResumed(message=text)
            ) if text and entry.by.source != "orchestrator":
                said.append(text)
    return said
