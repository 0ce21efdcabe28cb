"""What follows a run that gave no usable answer: a wait, another try, or a block."""

import html
import json
from datetime import timedelta

import msgspec

from codabot.agents import registry
from codabot.agents.agent import AgentOutput
from codabot.agents.registry import AGENTS
from codabot.config.secrets import redact
from codabot.loop import budget, routing
from codabot.loop.answers import clean
from codabot.loop.context import StepContext
from codabot.runner import process
from codabot.runner.process import Exit
from codabot.tasks import events
from codabot.tasks.basics import Usage
from codabot.tasks.records import Block, Question, Run, Wait

RETRIES = 2
SHOWN_BYTES = 6000
"""Of a command, escaped. More would not fit on a Slack card beside the rest."""
UNKNOWN_RESET = timedelta(minutes=15)


def recover(context: StepContext, run: Run, ended: Exit, report: AgentOutput) -> None:
    agent, folder = registry.get(run.agent, context.user.agents), context.repo.run_folder(run.id)
    said = clean(report.error or process.tail(folder / "stderr", 1500) or report.text)[:1500]
    if (folder / "question.json").exists():
        _wait_for_answer(context, run, json.loads((folder / "question.json").read_bytes()))
    elif report.trouble == "sign_in":
        registry.forget_sign_in(run.agent)
        worker = process.tail(folder / "worker")
        fix = f"Sign it in on the worker {worker}, then retry." if worker else agent.sign_in
        _block(context, f"{agent.label} is not signed in, or its key was refused.", fix, said)
    elif report.trouble == "billing":
        reason = f"{agent.label}'s account is out of credit, or its plan doesn't allow this."
        _block(context, reason, "Add credit or check the account, then retry.", said)
    elif report.trouble == "usage_limit":
        _wait_for_reset(context, run, report)
    elif report.trouble == "lost_session" and run.resumed:
        why = said if report.fix else f"{agent.label}'s earlier session is gone"
        start_over(context, f"{why}, so it starts afresh from the plan. {report.fix}".strip())
    elif report.trouble == "unfit" and ended.ended in ("exited", "lingered"):
        _block(context, said, report.fix, clean(process.tail(folder / "stderr", 1500)))
    elif report.trouble == "budget":
        wait = budget.reached(budget.allowances(context), Usage())
        context.record(events.TaskWaiting(wait=wait or Wait("budget", "The budget is used up.")))
    elif ended.ended == "stopped":
        context.record(events.AgentRetried(counts=False))
    elif ended.ended in ("timeout", "stalled", "flooded"):
        _block(context, *_overran(context, run, ended))
    elif report.trouble == "invalid" or (ended.code in (0, None) and report.text and not report.error):
        ask_again(context, run, "there was no JSON object")
    else:
        _try_again(context, run, ended, said, exited_early=report.trouble == "died")


def start_over(context: StepContext, why: str) -> None:
    if context.task.tries >= RETRIES:
        _block(context, f"The step had to start over {RETRIES + 1} times.", "See why below, then retry.", why)
    else:
        context.record(events.AgentRetried(fresh=True, notice=why))


def ask_again(context: StepContext, run: Run, fault: str) -> None:
    if context.task.tries >= RETRIES:
        reason = f"{AGENTS[run.agent].label} gave no valid answer in {RETRIES + 1} tries."
        _block(context, reason, "Retry, perhaps with another agent.", clean(fault))
    else:
        context.record(
            events.AgentRetried(message=f"Your answer could not be used: {clean(fault)}. Answer again.")
        )


def _try_again(context: StepContext, run: Run, ended: Exit, said: str, *, exited_early: bool) -> None:
    label, tries = AGENTS[run.agent].label, context.task.tries
    died = ended.code is None or ended.code < 0
    if tries >= RETRIES:
        how = "failed" if not died else "lost its worker" if ended.undone else "was killed"
        _block(
            context,
            f"{label} {how} {RETRIES + 1} times in a row.",
            f"See `logs {context.task.id}`, then retry.",
            said,
        )
    elif died and ended.undone:
        context.record(
            events.AgentRetried(notice=f"{said} {label}'s step starts again on the next that is free.")
        )
    elif died or exited_early:
        context.record(
            events.AgentRetried(notice=f"{label}'s process was lost, so it is being started again.")
        )
    else:
        until = context.engine.clock() + context.user.agents.retry_delay * (1 + 3 * tries)
        wait = Wait("backoff", f"{label} hit an error, and will be tried again.", until)
        # The session itself may be what fails, as when it has grown too long.
        context.record(events.AgentRetried(wait=wait, error=said, fresh=run.resumed and tries == RETRIES - 1))


def _wait_for_answer(context: StepContext, run: Run, asked: object) -> None:
    raw = msgspec.convert(asked, Question)
    if raw.command is not None and not can_be_shown(raw.command):
        _refuse_unseen(context, run)
        return
    question = Question(clean(raw.text), [clean(option) for option in raw.options], raw.tool, raw.command)
    wants = "asks for permission" if question.tool else "has a question"
    context.record(
        events.TaskWaiting(wait=Wait("question", f"{AGENTS[run.agent].label} {wants}.", None, question))
    )


def can_be_shown(command: str) -> bool:
    """Whether a person would see exactly what they allow: nothing redacted, invisible, changed or cut."""
    visible = command.replace("\n", " ").replace("\t", " ").isprintable() and "```" not in command
    return (
        visible and redact(command) == command and len(json.dumps(html.escape(command, False))) <= SHOWN_BYTES
    )


def _refuse_unseen(context: StepContext, run: Run) -> None:
    if context.task.tries >= RETRIES:
        reason = f"{AGENTS[run.agent].label} keeps asking for commands that can't be shown exactly."
        _block(context, reason, f"See `logs {context.task.id}`, then retry with a note.")
        return
    message = (
        "Your last command was denied, because it can't be shown to a person exactly: it is very long, or "
        "holds a code fence, an invisible character or what looks like a secret. Use a plainer one."
    )
    context.record(events.AgentRetried(message=message))


def _wait_for_reset(context: StepContext, run: Run, report: AgentOutput) -> None:
    label, now = AGENTS[run.agent].label, context.engine.clock()
    resets_at = report.resets_at or now + UNKNOWN_RESET
    may_move = context.user.agents.on_usage_limit != "wait"
    if may_move and (others := routing.successors(context, routing.usable_for(context), run.agent)):
        notice = f"{label} reached its usage limit, so {AGENTS[others[0]].label} takes over."
        context.record(
            events.AgentRetried(counts=False, exhausted=run.agent, resets_at=resets_at, notice=notice)
        )
        return
    earliest = min([resets_at, *context.task.at_limit.values()])
    until = max(earliest, now + context.user.agents.retry_delay)
    context.record(events.TaskWaiting(wait=Wait("usage_limit", f"{label} reached its usage limit.", until)))


def _overran(context: StepContext, run: Run, ended: Exit) -> tuple[str, str]:
    label = AGENTS[run.agent].label
    if ended.ended == "flooded":
        return f"{label} printed over a gigabyte, and was stopped.", "Retry to go on from there."
    if ended.ended == "stalled":
        fix = "Retry to go on from there, or raise `time_limits.silence`."
        return f"{label} stalled: it printed nothing for too long, and was stopped.", fix
    return (
        f"{label} ran out of time.",
        "Retry to go on from there, or raise the step's entry in `time_limits`.",
    )


def _block(context: StepContext, reason: str, fix: str, detail: str = "") -> None:
    skippable = context.step.optional and context.task.workflow.changes_code
    context.block(Block(reason, fix, detail, skippable=skippable))
