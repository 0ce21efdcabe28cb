"""How each action is carried out. Each is one journal entry, so the first to arrive wins."""

import contextlib
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from codabot.loop.family import Family
from codabot.loop.repo import Repo
from codabot.service import access, cleanup, quoting, wording
from codabot.service.access import Right
from codabot.service.requests import Request, require_text, submit, task_made_from
from codabot.service.service import Service
from codabot.state.disk import locked
from codabot.tasks import events, rules
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import Grant, PullRequest, Question, Wait
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status, Step

AFTER_TAKING = (
    "A person has worked in your worktree. Keep their edits, and finish whatever the plan still needs."
)
ABOUT_THE_WHOLE = "This was said about the whole feature. Act on it only where it concerns your part."


class _FollowUpChanged(Exception):
    """A follow-up began or ended between reading a task and appending to its journal."""


@dataclass(frozen=True)
class TaskActions:
    """One person acting on a task as they saw it. If it has moved on since, they are told so."""

    service: Service
    actor: Actor
    repo: Repo
    task: Task

    def approve(self, start_at: datetime | None = None, *, land: bool = False) -> Task:
        """Approve the very plan that was seen. With `start_at`, Work waits until then."""
        wait = Wait("tonight", "Approved to run tonight.", start_at) if start_at else None
        return self.record(
            events.PlanApproved(hash=self.task.plan.hash if self.task.plan else "", wait=wait, land=land),
            "approve",
        )

    def approve_tonight(self, *, land: bool = False) -> Task:
        """Approve, and start when quiet hours begin: one's own, or else those of whoever asked."""
        people, now = self.service.people, utcnow()
        for person in (people.user_for(self.actor), people.asker_of(self.task)):
            if start := people.get(person).quiet.tonight(now):
                return self.approve(start if start > now else None, land=land)
        raise CodaError("You have no quiet hours to start it in.", "Try `quiet 22:00-08:00`.")

    def revise(self, text: str) -> Task:
        text = require_text(text, "Say what should change in the plan.")
        return self.record(events.ChangesRequested(text=text, title=self.task.title), "use")

    def reject(self, reason: str = "") -> Task:
        reason = reason.strip() and require_text(reason, "")
        return self.record(events.PlanRejected(reason=reason, title=self.task.title), "use")

    def explain(self, reason: str) -> Task:
        """Add the reason to a rejection that was one click."""
        reason = require_text(reason, "Say why the plan was rejected.")
        return self.record(events.RejectionExplained(reason=reason, title=self.task.title), "use")

    def cancel(self) -> Task:
        """Take a completed task out of the landing queue, or cancel its follow-up, or else cancel the task.

        Whether a follow-up is under way is confirmed under the lock.
        """
        access.require(self.service, self.actor)
        if self._has_landing_at_rest:
            return self.withdraw()
        in_follow_up = self.task.before_follow_up is not None

        def as_assumed(now: Task) -> None:
            if (now.before_follow_up is not None) != in_follow_up:
                raise _FollowUpChanged

        while True:
            event = events.FollowUpCancelled() if in_follow_up else events.TaskCancelled()
            try:
                return self.repo.tasks.append(self.task.id, event, self.actor, as_assumed)
            except _FollowUpChanged:
                in_follow_up = not in_follow_up

    def land(self, commit: str = "", *, anyway: bool = False) -> Task:
        """Queue the commit that was shown. Without one, the tip of the branch."""
        from codabot.service import landing

        wish = landing.Wish(self.repo, self.task, commit)
        return landing.land(self.service, self.actor, [wish], anyway=anyway)[0]

    def withdraw(self) -> Task:
        from codabot.service import landing

        return landing.withdraw(self.service, self.actor, self.repo, self.task)

    def dismiss_refusal(self) -> Task:
        """An old button must not take out a task that has been queued again."""
        access.require(self.service, self.actor)

        def still_refused(now: Task) -> None:
            if now.delivery.landing is None or now.delivery.landing.state != "refused":
                raise Stale(f"{now.id} has no refusal to dismiss.", f"See `status {now.id}`.")

        return self.repo.tasks.append(self.task.id, events.LandingWithdrawn(), self.actor, still_refused)

    def revert(self) -> Task:
        """Returns the new task that undoes this one."""
        from codabot.service import landing

        return landing.revert(self.service, self.actor, self.repo, self.task)

    def verify(self) -> Task:
        """Have the checks run again. Asking while they are being run adds nothing."""
        if self.task.step is Step.VERIFY:
            return self.task
        if self.task.status is not Status.COMPLETED:
            raise Stale(f"{self.task.id} is not completed, so there is nothing to verify.")
        return self.record(events.VerifyRequested())

    def retry(self, note: str = "") -> Task:
        """Go on after a block or a wait."""
        task, note = self.task, note.strip() and require_text(note, "")
        right: Right = "approve" if note and task.approved_hash else "use"
        if task.step is Step.VERIFY and not note:  # an interrupted `verify` goes on
            return task
        if task.status is Status.COMPLETED and task.delivery.ship and not task.delivery.merged:
            return self._retry_pull_request(note)
        if self._has_landing_at_rest and not note:
            return self._land_again()
        if task.status in ENDED or task.status is Status.REVIEW:
            raise Stale(f"{task.id} {rules.describe(task)}, so there is nothing to retry.")
        if task.wait and task.wait.kind == "question":
            raise CodaError(f"{task.id} is waiting for an answer.", f"Give it with `answer {task.id} TEXT`.")
        if task.wait and task.wait.kind == "lost_parent":
            raise CodaError(task.wait.reason, f"`retry {task.id} --without` goes on without it.")
        if task.wait and task.wait.kind in ("parents", "parts"):
            return self.say(note) if note else task
        if task.wait and task.wait.kind == "taken":
            note, to_work = f"{AFTER_TAKING}\n\n{note}".strip(), task.step is not Step.PREPARE
            return self.record(events.TaskRetried(note=note, to_work=to_work), right)
        if task.wait:
            return self.record(events.TaskResumed(message=note), right)
        if task.status is not Status.BLOCKED:
            return self.say(note) if note else task
        needs_fixing = task.is_past_work and bool(note or (task.block and task.block.for_work))
        return self.record(events.TaskRetried(note=note, to_work=needs_fixing), right)

    def go_on_without(self) -> Task:
        """Stop waiting for the parents that were dropped. What those waited for, it now waits for."""
        task, family = self.task, Family(self.repo.tasks)
        if not (task.wait and task.wait.kind == "lost_parent"):
            raise Stale(f"{task.id} doesn't wait for a task that was cancelled or rejected.")
        dropped = family.standing(task).dropped
        inherited = [
            other for parent in dropped for other in parent.stack.after if other not in task.stack.parents
        ]
        after, without = [*task.stack.after, *dict.fromkeys(inherited)], [parent.id for parent in dropped]
        stack = replace(task.stack, after=after, without=[*task.stack.without, *without])
        return self.record(events.StackChanged(stack, resume=True), "approve")

    def retry_with(self, agent: str, model: str = "", effort: str = "", note: str = "") -> Task:
        """Go on after a block or a usage limit, with another agent, model or effort."""
        from codabot.service.agent_choices import retry_with

        access.require(self.service, self.actor, self._to_direct)
        note = note.strip() and require_text(note, "")
        event = retry_with(self.service, self.repo, self.task, agent, model, effort, note)
        return self.record(event, self._to_direct)

    def skip(self) -> Task:
        return self.record(events.StepSkipped(), "approve")

    def take(self) -> Task:
        """Pause the task, so that a person can work in its worktree."""
        if self.task.status is Status.COMPLETED:
            raise Stale(
                f"{self.task.id} is completed.", f"Its branch is free: `git switch {self.task.branch}`."
            )
        if self.task.approved_hash is None:
            raise Stale(f"{self.task.id} has no approved plan, so there is no work to take over.")
        if self.task.step is Step.PREPARE and self.task.change is None and self._starts_from_others:
            raise Stale(f"{self.task.id} has no worktree until the tasks that it waits for are done.")
        return self.record(events.TaskTaken(wait=Wait("taken", f"{self.actor.name} has taken over.")), "own")

    def answer(self, text: str) -> Task:
        """Answer the agent's question. To a request for permission, words alone are a refusal."""
        question = self.task.wait.question if self.task.wait else None
        if question is None:
            raise Stale(f"{self.task.id} is not waiting for an answer.")
        text = require_text(text, "Give your answer.")
        if question.tool:
            return self.permit(None, text)
        if text.isdecimal() and 0 < int(text[:9]) <= len(question.options) and text not in question.options:
            text = question.options[int(text) - 1]
        message = f"You asked: {question.text}\n\nThe answer: {text}"
        return self.record(events.TaskResumed(message=message, answer=text), self._to_direct)

    def pick(self, index: str) -> Task:
        options = self.task.wait.question.options if self.task.wait and self.task.wait.question else []
        if index not in map(str, range(len(options))):
            raise Stale("That option is not on offer.")
        return self.answer(options[int(index)])

    def permit(self, once: bool | None, why: str = "") -> Task:
        """Allow the exact command once, or for the whole task, or with None deny it."""
        question = self.task.wait.question if self.task.wait else None
        if question is None or question.tool is None or question.command is None:
            raise Stale(f"{self.task.id} is not waiting for permission.")
        message = _verdict_for_agent(question, once)
        if once is None:
            denied = events.TaskResumed(message=f"{message} {why}".strip(), answer="Deny")
            return self.record(denied, self._to_direct if why else "use")
        grant, label = Grant(question.tool, question.command, once), "once" if once else "for this task"
        return self.record(
            events.TaskResumed(message=message, grant=grant, answer=f"Allow {label}"), "approve"
        )

    def say(self, text: str) -> Task:
        """A message about the task, which means whatever it can mean at this point."""
        task = self.task
        if task.status is Status.REVIEW:
            return self.revise(text)
        if task.wait and task.wait.question:
            return self.answer(text)
        if task.status is Status.BLOCKED:
            return self.retry(require_text(text, "Say what it should do."))
        if task.status is Status.COMPLETED:
            return self.follow_up(text)
        access.require(self.service, self.actor, self._to_direct)

        def same_side_of_approval(now: Task) -> None:
            if now.approved_hash != task.approved_hash:
                raise Stale(f"{task.id} was approved meanwhile.", "Say it again if it still applies.")

        text = require_text(text, "Say what the agent should do.")
        task = self.repo.tasks.append(task.id, events.Steered(text=text), self.actor, same_side_of_approval)
        passed_on = events.Steered(text=f"{ABOUT_THE_WHOLE}\n\n{text}")
        for part in task.stack.parts if task.change is None else ():
            with contextlib.suppress(Stale):  # it is not under way, and the whole's own Work sees to it
                self.repo.tasks.append(part, passed_on, replace(self.actor, key=None))
        return task

    def take_as_instruction(self) -> Task:
        """Pass a question's words to the task that it is about, once. Returns the task that gets them."""
        access.require(self.service, self.actor)
        with locked(self.repo.folder / "side-questions.lock"):
            question = self.repo.tasks.get(self.task.id)
            if question.about is None:
                raise Stale(f"{question.id} is not a question about a task.")
            if question.about.passed_on:
                raise Stale("That has been taken as a change request already.")
            about = replace(self, task=self.repo.tasks.get(question.about.task))
            moved = about._instruct(question, question.about.quoted)
            question = self.repo.tasks.append(question.id, events.QuestionPassedOn(), self.actor)
        if question.status not in ENDED:
            with contextlib.suppress(Stale):
                replace(self, task=question).cancel()
        return moved

    def _instruct(self, question: Task, forwarded: str) -> Task:
        """If this task takes no more messages, the question becomes the request of a new one."""
        task, repo = self.task, self.repo
        if task.is_closed:
            files = {path: Path(path).read_bytes() for path in question.attachments if Path(path).exists()}
            request = Request(question.request, "change", question.context, files, place=question.place)
            made = task_made_from(repo, request, question.created_at)
            is_made = made is not None and made.request == question.request  # before a crash
            return made if made and is_made else submit(self.service, self.actor, repo, request)
        if task.wait and task.wait.question:
            raise Stale(f"{task.id} is waiting for an answer.", "Give that first, then press this again.")
        text = "\n".join([question.request, *(f"Attached: {path}" for path in question.attachments)])
        text = quoting.with_quote(text, wording.FORWARDED, forwarded)
        return self.say(quoting.with_earlier_answers(repo, task, text))

    def follow_up(self, text: str, **details: Any) -> Task:
        access.require(self.service, self.actor)
        cleanup.refuse_if_merged(self.repo, self.task)
        return self.record(
            events.FollowUpRequested(text=require_text(text, "Say what to do."), **details), self._to_direct
        )

    def fix(self, finding_id: str | None = None) -> Task:
        """Send one open finding back to Work, or all of them. For a review, that makes a new task."""
        from codabot.loop.prompting import fill
        from codabot.service import review_actions

        if self.task.subject:
            return review_actions.fix(self.service, self.actor, self.repo, self.task, finding_id or "")
        findings = [f for f in self.task.review.findings if f.state == "open" and finding_id in (None, f.id)]
        if not findings:
            raise self._no_such_finding(finding_id, "fix")
        return self.follow_up(
            fill("fix_findings", findings=findings)[:20_000], findings=[f.id for f in findings]
        )

    def post(self, findings: str = "") -> Task:
        """Post a review's findings on its pull request. Asking twice posts nothing twice."""
        from codabot.service import review_actions

        task = self.record(events.PostRequested(review_actions.to_post(self.task, findings)), "approve")
        return self.service.discussions.post(self.repo, task)

    def review_again(self) -> Task:
        """Returns the new review."""
        from codabot.service import review_actions

        return review_actions.again(self.service, self.actor, self.repo, self.task)

    def dismiss(self, finding_id: str) -> Task:
        if not any(f.id == finding_id and f.state == "open" for f in self.task.review.findings):
            raise self._no_such_finding(finding_id, "dismiss")
        return self.record(events.FindingDismissed(finding=finding_id), "use")

    def fix_pull_request(self, note: str = "") -> Task:
        """Hand a failed CI run, a conflict or a review to the agent."""
        return self.record(events.FollowUpRequested(**_fix_for(self.task, self._troubled, note)), "approve")

    def fix_by_setting(self, request: PullRequest) -> Task:
        """The same, by codabot itself: the user's `auto_fix_rounds` stands in for the click."""
        return self.record(events.FollowUpRequested(**_fix_for(self.task, request, "")), "use")

    def dismiss_trouble(self) -> Task:
        return self.record(events.TroubleDismissed(causes=self._troubled.causes), "use")

    def keep(self, side: str, conflict: str = "") -> Task:
        """Resolve a conflict with the issue for `coda` or the `tracker`. With no number, settle them all."""
        access.require(self.service, self.actor)
        task, sync = self.task, self.task.tracker.sync
        if conflict:
            numbers = [int(conflict[:9]) if conflict.isdecimal() else 0]
        else:
            numbers = [one.id for one in sync.conflicts.values() if one.keep is None] if sync else []
        if not numbers:
            raise Stale(f"{task.id} has no open conflict with its issue.")
        for number in numbers:
            settled = events.IssueConflictSettled(
                conflict=number, keep="coda" if side == "coda" else "tracker"
            )
            task = self.repo.tasks.append(task.id, settled, self.actor)
        return task

    def plan_brainstorm(self) -> Task:
        """Plan what a brainstorm recommends. Its document goes along, to be merged with the change.

        The new task is made before the choice is recorded, so a refusal leaves the button in place. If a
        crash comes between the two, the next press finds that task and makes no other.
        """
        access.require(self.service, self.actor)
        with locked(self.repo.folder / "plan-this.lock"):
            task = self.repo.tasks.get(self.task.id)
            if (answer := task.answer) is None or answer.path is None:
                raise Stale(f"{task.id} is not a finished brainstorm.")
            if task.planned:
                raise Stale(f"{task.id} has been planned already.")
            if task.status is not Status.COMPLETED or task.state_position != self.task.state_position:
                raise rules.moved_on(task)
            text = self.repo.git.read(task.branch, answer.path) if self.repo.git.tip(task.branch) else None
            documents = {answer.path: text} if text else {}
            request = Request(answer.request, context=answer.text, documents=documents, place=task.place)
            answered_at = self.repo.tasks.entries(task.id)[task.state_position - 1].at
            planned = task_made_from(self.repo, request, answered_at)
            planned = planned or submit(self.service, self.actor, self.repo, request)
            with contextlib.suppress(Stale):  # a follow-up has begun, and its answer can be planned anew
                self.record(events.BrainstormChosen())
            return planned

    def _no_such_finding(self, finding_id: str | None, verb: str) -> Stale:
        findings = self.task.review.findings
        if any(finding.id == finding_id for finding in findings):
            return Stale("That finding is no longer open.")
        if still_open := [finding.id for finding in findings if finding.state == "open"]:
            return Stale("Name one of its open findings.", f"They are: {', '.join(still_open)}.")
        if (request := self.task.delivery.pull_request) and request.causes:
            fix = f"For its pull request, use `{verb} {self.task.id} --pull-request`."
            return Stale(f"{self.task.id} has no open finding.", fix)
        if verb == "dismiss" and (landing := self.task.delivery.landing) and landing.state == "refused":
            fix = f"For the landing queue's refusal, use `dismiss {self.task.id} --landing`."
            return Stale(f"{self.task.id} has no open finding.", fix)
        return Stale(f"{self.task.id} has no open finding.", "To ask for a change, start with `plan`.")

    def _retry_pull_request(self, note: str) -> Task:
        if (request := self.task.delivery.pull_request) and request.causes:
            return self.fix_pull_request(note)
        if note:
            return self.follow_up(note)
        return self._land_again() if self._has_landing_at_rest else self._ship_again()

    def _ship_again(self) -> Task:
        """Whoever ships it, the bot or a terminal, tries at once when the trouble is taken off."""
        if (request := self.task.delivery.pull_request) and request.trouble:
            return self.record(events.PullRequestChanged(pull_request=request.untroubled()), "use")
        if request and request.head == self.task.delivery.finished_head:
            raise Stale(f"{self.task.id} is pushed already, so there is nothing to retry.")
        return self.task

    def _land_again(self) -> Task:
        """An earlier confirmation still holds while the task is in the queue, for the same commit."""
        landing = self.task.delivery.landing
        assert landing is not None
        return self.land(landing.commit, anyway=landing.confirmed) if landing.in_queue else self.land()

    @property
    def _has_landing_at_rest(self) -> bool:
        """Whether it is completed, and is in the landing queue or was refused by it."""
        delivery = self.task.delivery
        return self.task.status is Status.COMPLETED and delivery.landing is not None and not delivery.merged

    @property
    def _starts_from_others(self) -> bool:
        return bool(self.task.stack.parents or (self.task.plan and self.task.plan.parts))

    @property
    def _troubled(self) -> PullRequest:
        if self.task.delivery.pull_request is None or not self.task.delivery.pull_request.causes:
            raise Stale(f"The pull request of {self.task.id} no longer has that problem.")
        return self.task.delivery.pull_request

    @property
    def _to_direct(self) -> Right:
        """Telling an agent what to do with the code takes the right to approve a plan."""
        return "approve" if self.task.approved_hash else "use"

    def record(self, event: events.Event, right: Right = "use") -> Task:
        """Append an event, unless the task has moved on since it was seen."""
        access.require(self.service, self.actor, right)

        def as_seen(now: Task) -> None:
            if now.state_position != self.task.state_position:
                raise rules.moved_on(now)

        return self.repo.tasks.append(self.task.id, event, self.actor, as_seen)


def _verdict_for_agent(question: Question, once: bool | None) -> str:
    """What the agent is told of a request for permission."""
    if wording.asks_for_network(question):
        if once is None:
            return "You asked for the network. That was denied. Go on without it, or answer `stuck`."
        return f"You asked for the network. It is now on for this {'run' if once else 'task'}. Go on."
    asked = f"You were paused when you tried to use {question.tool} with:\n\n{question.command}\n\n"
    if once is None:
        return f"{asked}That was denied. Go on without it, or answer `stuck`."
    return f"{asked}That is now allowed. Make exactly the same call again, and go on."


def _fix_for(task: Task, request: PullRequest, note: str) -> dict[str, Any]:
    """A queued task returns to the queue afterwards, unless the fix takes in someone else's commits."""
    from codabot.loop.prompting import fill

    text = f"{fill('fix_pull_request', evidence=request.trouble_detail)}\n\n{note}".strip()
    landing, is_diverged = task.delivery.landing, any(c.startswith("diverged:") for c in request.causes)
    if landing and landing.in_queue and not (is_diverged or task.from_branch):
        landing = replace(landing, state="landing", sent_back="checks", reason=request.trouble, detail="")
    else:
        landing = None
    return {
        "landing": landing,
        "text": text,
        "note": note,
        "summary": request.trouble,
        "causes": request.causes,
        "merge_base": request.in_conflict,
    }
