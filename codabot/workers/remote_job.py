"""One job on a worker, as the coordinator sees it: send it, follow it, and take in its result.

All that a restarted coordinator needs to carry on is in the run's folder.
"""

import contextlib
import hashlib
import logging
import time
import uuid
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

import msgspec

from codabot.agents.registry import AGENTS
from codabot.config.settings import UserSettings
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.loop.host import Job
from codabot.runner import process
from codabot.runner.process import Exit, Watch
from codabot.state.disk import write_whole
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError
from codabot.workers import artifacts, messages, registry, sessions, snapshots
from codabot.workers.messages import Heartbeat, JobRequest, Result
from codabot.workers.payloads import PayloadStore, TooLarge
from codabot.workers.prompt_files import named_files
from codabot.workers.stream import OutputReceiver
from codabot.workers.temporal import ActivityNotFound, ActivityOutcome, TemporalClient, Unreachable

log = logging.getLogger(__name__)
PICK_UP = timedelta(seconds=3)
"""How long a job is kept for the worker that has its worktree. A living one answers at once."""
ROLL_SECONDS = 3.0
RETURNED = ("stderr", "question.json", "spent.json")
"""The files of a run's folder that come back, besides its stdout and artifacts."""
OLD_WORKER = "The worker runs an older codabot, which has no sandbox."


@dataclass(frozen=True)
class Submission:
    """A job that was sent. It is offered to `worker`, or to any; after a refusal, again with a new number."""

    order: JobRequest
    checkout: str
    git_directory: str
    worker: str = ""
    number: int = 1

    @property
    def activity(self) -> str:
        return f"{self.order.key}/{self.number}"


@dataclass
class WorkerAffinity:
    """What a task has on workers. `token` tells it from a task with its id on another coordinator."""

    token: str
    worktrees: dict[str, str] = field(default_factory=dict)
    """The worker that last had each worktree set up."""
    sessions: dict[str, str] = field(default_factory=dict)
    """The worker that has each session that was too large to travel."""
    places: dict[str, str] = field(default_factory=dict)
    """The coordinator's path for each worktree that a worker was asked to have."""


def worktree_of(folder: Path) -> Worktree | None:
    """The coordinator's worktree for a job that was sent."""
    if (ticket := _ticket(folder)) is None:
        return None
    return Worktree(
        Repository(Path(ticket.checkout), Path(ticket.git_directory)), Path(ticket.order.worktree)
    )


def _tree_name(path: Path, task: str) -> str:
    """A name that no other path shares, so that a new path gets a new worktree on a worker."""
    if path.name == task and path.parent.name == "worktrees":
        return task
    return f"{task}.{hashlib.sha256(bytes(path)).hexdigest()[:10]}"


def _ticket(folder: Path) -> Submission | None:
    path = folder / "ticket"
    return messages.decode(path.read_bytes(), Submission) if path.exists() else None


class RemoteJob:
    def __init__(self, server: TemporalClient, user: UserSettings, folder: Path, worktree: Worktree) -> None:
        self._server = server
        self._user = user
        self._folder = folder
        self._worktree = worktree
        self._seconds = user.time_limits.git.total_seconds()
        self._file = folder.parent / "workers.json"
        if self._file.exists():
            self._whereabouts = msgspec.json.decode(self._file.read_bytes(), type=WorkerAffinity)
        else:
            self._whereabouts = WorkerAffinity(f"{folder.parent.name}-{uuid.uuid4().hex[:8]}")
            self._save()
        self._key = f"{self._whereabouts.token}/{folder.name}"
        self._tree_name = _tree_name(worktree.path, folder.parent.name)
        self._shelf = PayloadStore(user.s3, self._key)
        self._may_have_objects = user.s3 is not None
        self._next_roll = time.monotonic() + ROLL_SECONDS

    def run(self, watch: Watch) -> Exit:
        if (ended := process.read_exit(self._folder)) is None:
            try:
                ended = self._see_through(watch)
            except CodaError:
                process.write_exit(self._folder, Exit(None, "stopped", undone=True))
                self._tidy()
                raise
            process.write_exit(self._folder, ended)
        self._tidy()
        return ended

    def _see_through(self, watch: Watch) -> Exit:
        ticket = _ticket(self._folder)
        while ticket or not self._asked_to_stop:
            ticket = ticket or self._send()
            ending = self._follow(ticket, watch)
            result = messages.decode(ending.result, Result) if ending.result else None
            if result and (result.exit or result.error):
                return self._accept(ticket.order, result)
            if result is None and ending.started:
                return self._give_up(ending.why)
            if self._asked_to_stop:
                break
            ticket = self._keep(replace(ticket, worker="", number=ticket.number + 1))
        return Exit(None, "stopped")

    @property
    def _asked_to_stop(self) -> bool:
        return (self._folder / "stop").exists()

    def _send(self) -> Submission:
        job, worktree, repository = Job.read(self._folder), self._worktree, self._worktree.repository
        repo, head, stdin = (
            messages.repo_name(repository),
            worktree.head,
            (self._folder / "stdin").read_bytes(),
        )
        files = {"stdin": stdin} | named_files(job, stdin.decode(errors="replace"))
        worker = self._whereabouts.worktrees.get(self._tree_name, "") if job.setup is not None else ""
        if job.call and job.call.resume in self._whereabouts.sessions:
            worker = self._whereabouts.sessions[job.call.resume]
        elif job.call and job.call.resume:
            files |= sessions.gather(job.call.agent, job.call.resume)
        try:
            parcel = self._shelf.pack("order", files)
        except TooLarge:
            parcel = self._shelf.pack("order", sessions.without_session(files))
        snapshot = snapshots.commit(worktree, head, *filter(None, [worktree.merging]))
        place = self._whereabouts.token + self._tree_name.removeprefix(self._folder.parent.name)
        places = self._whereabouts.places
        places[place] = str(worktree.path)
        self._save()
        order = JobRequest(
            key=self._key,
            repo=repo,
            place=place,
            worktree=str(worktree.path),
            head=head,
            snapshot=snapshot,
            job=job,
            parcel=parcel,
            s3=self._user.s3.model_dump(exclude={"profile"}) if self._user.s3 else None,
            git_seconds=self._seconds,
            finished=[other for other, path in places.items() if not Path(path).exists()],
        )
        snapshots.send(repository, snapshot, f"{self._key}/in", self._seconds)
        return self._keep(Submission(order, str(repository.root), str(repository.directory), worker))

    def _keep(self, ticket: Submission) -> Submission:
        write_whole(self._folder / "ticket", msgspec.msgpack.encode(ticket))
        return ticket

    def _follow(self, ticket: Submission, watch: Watch) -> ActivityOutcome:
        """An outage of the server or the bucket is sat out: the worker carries on meanwhile."""
        ending: Future[ActivityOutcome] | None = None
        try:
            while True:
                try:
                    ending = ending or self._attach(ticket)
                    if wait([ending], process.TICK).done:
                        done, ending = ending, None
                        return done.result()
                    if self._asked_to_stop:
                        self._server.cancel(ticket.activity)
                    self._look(ticket)
                except ActivityNotFound as error:
                    return ActivityOutcome(None, not self._asked_to_stop, error.cause)
                except (CodaError, CancelledError) as error:
                    if self._asked_to_stop and not (self._folder / "offered").exists():
                        return ActivityOutcome(None, started=False)
                    self._sit_out(error)
                if watch():
                    process.request_stop(self._folder)
        finally:
            if ending:
                ending.cancel()

    def _sit_out(self, error: Exception) -> None:
        """Even a refusal is waited out once a worker has the job, which would otherwise run on unseen."""
        if not (isinstance(error, Unreachable | CancelledError) or (self._folder / "worker").exists()):
            raise error
        self._say(f"Waiting. {error}", trouble=True)
        time.sleep(process.TICK)

    def _attach(self, ticket: Submission) -> "Future[ActivityOutcome]":
        order, settings = ticket.order, self._server.settings
        if ticket.worker:
            queue, pick_up = messages.own_queue(settings, ticket.worker), PICK_UP
        else:
            kind = order.job.call.agent if order.job.call else "shell"
            queue, pick_up = messages.repo_queue(settings, order.repo, kind), None
        self._server.check()
        (self._folder / "offered").touch()  # from here on, only the server can say that nothing runs
        if not (self._asked_to_stop or (self._folder / "worker").exists()):
            self._server.start(ticket.activity, queue, messages.encode(order), pick_up)
        return self._server.ending(ticket.activity)

    def _look(self, ticket: Submission) -> None:
        if data := self._server.last_beat(ticket.activity):
            beat = messages.decode(data, Heartbeat)
            self._note_worker(beat)
            self._say(beat.doing)
            with contextlib.suppress(CodaError):
                OutputReceiver(self._folder, self._shelf).take(beat)
        elif time.monotonic() > self._next_roll:
            self._next_roll, call = time.monotonic() + ROLL_SECONDS, ticket.order.job.call
            members = registry.members(self._server, ticket.order.repo, utcnow())
            if members:
                self._say("Waiting for a free worker")
            else:
                self._say(f"Waiting: no worker serves this repo. {registry.START_ONE}", trouble=True)
            if members and call and not any(call.agent in member.agents for member in members):
                log.info("no worker runs %s, so another agent is chosen", AGENTS[call.agent].label)
                process.request_stop(self._folder)

    def _note_worker(self, beat: Heartbeat) -> None:
        if not (path := self._folder / "worker").exists():
            path.write_text(beat.worker)

    def _say(self, doing: str, *, trouble: bool = False) -> None:
        if process.tail(self._folder / "doing") != doing:
            (self._folder / "doing").write_text(doing)
            if trouble:
                log.warning("%s", doing, extra={"task": self._folder.parent.name})

    def _accept(self, order: JobRequest, result: Result) -> Exit:
        """Temporal gives an activity one result, and only the commit that it names is taken."""
        self._note_worker(result.last)
        mirror, worktree, call = OutputReceiver(self._folder, self._shelf), self._worktree, order.job.call
        try:
            mirror.take(result.last)
        except CodaError:
            mirror.take_alone(result.last)
        if result.exit is None:
            raise CodaError(f"On the worker {result.last.worker}: {result.error[0]}", result.error[1])
        files = self._shelf.unpack(result.parcel)
        self._may_have_objects &= bool(order.parcel.name or result.parcel.name or result.last.offset)
        if result.snapshot and worktree.exists:
            snapshots.receive(worktree.repository, result.snapshot, f"{order.key}/out", self._seconds)
            snapshots.apply(worktree, order.snapshot, result.snapshot)
        for name in files.keys() & RETURNED:
            write_whole(self._folder / name, files[name])
        artifacts.install(files, self._folder)
        if call and result.session:
            sessions.install(call.agent, result.session, files, worktree.path)
            self._whereabouts.sessions.pop(result.session, None)
            if files == sessions.without_session(files):
                self._whereabouts.sessions[result.session] = result.last.worker
        if order.job.setup is not None:
            self._whereabouts.worktrees[self._tree_name] = result.last.worker
        self._save()
        return result.exit if call or result.knows_sandbox else replace(result.exit, unconfined=OLD_WORKER)

    def _give_up(self, why: str) -> Exit:
        worker = process.tail(self._folder / "worker")
        (self._folder / "stderr").write_text(" ".join(filter(None, ["The worker", worker, "was lost.", why])))
        self._whereabouts.worktrees.pop(self._tree_name, None)
        self._save()
        return Exit(None, "lost", undone=True)

    def _save(self) -> None:
        write_whole(self._file, msgspec.json.encode(self._whereabouts))

    def _tidy(self) -> None:
        """Clear the task's refs and objects. What this misses goes after its next job."""
        (self._folder / "doing").unlink(missing_ok=True)
        if not (self._folder / "ticket").exists():
            return
        try:
            snapshots.withdraw(self._worktree.repository, self._whereabouts.token, self._seconds)
            if self._may_have_objects:
                PayloadStore(self._user.s3, self._whereabouts.token).clear()
        except CodaError as error:
            log.warning("a job's refs or objects are left behind: %s", error)
        (self._folder / "ticket").unlink()
