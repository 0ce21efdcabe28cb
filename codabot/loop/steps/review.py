"""Review: the other agent reads the diff against the plan. P1 findings go back to Work."""

from codabot.agents.agent import AgentOutput
from codabot.loop import changes, prompting, workspace
from codabot.loop.agent_step import AgentStep
from codabot.loop.answers import ReviewAnswer
from codabot.loop.context import StepContext
from codabot.loop.steps.checks import rounds
from codabot.tasks.records import Block, Finding

DIFF_CHARACTERS = 120_000
MOST_FINDINGS = 30


class ReviewStep(AgentStep[ReviewAnswer]):
    role = "review"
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
        dismissed = [finding for finding in task.findings if finding.state == "dismissed"]
        ranked = sorted(answer.findings, key=lambda finding: finding.severity)[:MOST_FINDINGS]
        findings = [
            Finding(f"{task.step_position}-{n}", found.severity, found.title, found.detail, found.location)
            for n, found in enumerate(ranked, 1)
            if found.severity == "P1" or found.title not in {finding.title for finding in dismissed}
        ]
        results = {"findings": findings + dismissed, "summary": answer.summary}
        if not (serious := [finding for finding in findings if finding.severity == "P1"]):
            context.record("review_done", **results)
            return
        message = prompting.fill("fix_findings", findings=serious)
        if task.rounds < context.settings.fix_rounds:
            context.record("fix_requested", message=message, **results)
        else:
            reason = f"Review still finds a P1 after {rounds(task.rounds)}: {serious[0].title}"
            block = Block(
                reason,
                "Retry with a note, or continue anyway.",
                serious[0].detail,
                skippable=True,
                for_work=True,
            )
            context.block(block, message=message, **results)


def _said_since_approval(context: StepContext) -> list[str]:
    said: list[str] = []
    for entry in context.repo.tasks.entries(context.task.id):
        if entry.type == "plan_approved":
            said = []
        elif "causes" in entry.data:  # what CI and reviewers wrote is no part of the plan
            said += [
                f"See to this on the pull request: {entry.data[key]}"
                for key in ("summary", "note")
                if entry.data.get(key)
            ]
        elif entry.by.source != "orchestrator":
            said += filter(None, (entry.data.get(key) for key in ("text", "note", "message")))
    return said
