"""Review: the other agent reads the diff against the plan. P1 findings go back to Work."""

from codabot.agents.agent import AgentOutput
from codabot.loop import changes, prompting, workspace
from codabot.loop.agent_step import AgentStep
from codabot.loop.answers import ReviewAnswer
from codabot.loop.context import StepContext
from codabot.loop.steps.checks import rounds
from codabot.tasks import events
from codabot.tasks.records import Block, Finding

DIFF_CHARACTERS = 120_000
MOST_FINDINGS = 30


class ReviewStep(AgentStep[ReviewAnswer]):
    shape = ReviewAnswer

    def enter(self, context: StepContext) -> None:
        workspace.open_on_branch(context)

    def prompt(self, context: StepContext) -> str:
        task, diff = context.task, changes.diff(context)
        changed = [file.path for file in context.git.changes(task.base_sha, context.worktree.head)]
        return prompting.prompt(
            context,
            diff=diff[:DIFF_CHARACTERS],
            changed=changed,
            cut=len(diff) > DIFF_CHARACTERS,
            instructions=_said_since_approval(context),
            recall=prompting.recalled(context, [*(task.plan.files if task.plan else []), *changed]),
        )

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
            context.record(
                events.TaskBlocked(block, message=message, findings=findings, summary=answer.summary)
            )


def _said_since_approval(context: StepContext) -> list[str]:
    said: list[str] = []
    for entry in context.repo.tasks.entries(context.task.id):
        match entry.event:
            case events.PlanApproved():
                said = []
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
