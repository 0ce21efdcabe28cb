"""One job on a worker: match the coordinator's worktree, run the job, and send back what it did."""

import hashlib
import logging
import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config.s3 import S3Settings
from codabot.git.included import remember_secrets
from codabot.git.worktree import remove_tree
from codabot.loop.host import Job, LocalHost
from codabot.runner import process
from codabot.runner.process import Exit
from codabot.tasks.errors import CodaError
from codabot.workers import artifacts, prompt_files, sessions, snapshots
from codabot.workers.clone import Clone
from codabot.workers.messages import JobRequest, Payload, Result
from codabot.workers.payloads import LARGEST_PAYLOAD, PayloadStore
from codabot.workers.stream import OutputSender, outgoing

log = logging.getLogger(__name__)
STDERR_BYTES = 64_000
ARTIFACTS_LEFT = (
    "\n[Artifacts that were not kept: {}. A run on a worker keeps 100 files and 20 MB,"
    " or 1.3 MB with no working `s3:` bucket.]\n"
)


class JobExecution:
    """Runs one job. Set `stopping` to end it early: what it has done by then is still sent back."""

    def __init__(
        self, worker: str, clone: Clone, host: LocalHost, order: JobRequest, s3: S3Settings | None
    ) -> None:
        self.stopping = threading.Event()
        self._clone = clone
        self._host = host
        self._order = order
        self._worktree = clone.worktree(order.place)
        self._folder = clone.folder / "runs" / order.place / order.key.rpartition("/")[2]
        self._given = clone.folder / "runs" / order.place / "given"
        # This machine may reach the coordinator's bucket by another address, or with a profile.
        self._shelf = PayloadStore(
            (order.s3 and (s3 or S3Settings.model_validate(order.s3))) or None, order.key
        )
        self._paths = {str(self._worktree.path): order.worktree, str(self._given): ""}
        self.relay = OutputSender(worker, self._folder / "stdout", self._shelf, self._paths)

    def run(self) -> Result:
        try:
            with self._clone.using(self._order.place) as runs:
                try:
                    return self._run()
                finally:
                    for folder in runs.glob("*/"):
                        remove_tree(folder)
        except (CodaError, OSError) as error:
            cause, fix = (error.cause, error.fix) if isinstance(error, CodaError) else (str(error), "")
            cause = os.fsdecode(outgoing(os.fsencode(cause), {}))
            log.warning("%s failed: %s", self._order.key, cause)
            return Result(self.relay.beat, error=[cause, fix or "Fix that on the worker, then retry."])

    def _run(self) -> Result:
        order, job = self._order, self._order.job
        self._clone.mark_finished(order.finished)
        self._match_coordinator()
        if job.setup is not None and not self._set_up(job.setup):
            return Result(self.relay.beat, Exit(None, "stopped"))
        self._write_job(self._shelf.unpack(order.parcel))
        self.relay.say("")
        ended = self._run_folder(self._folder)
        if job.sets_up and ended.ok:
            self._worktree.mark(_stage([*(job.setup or []), job.shell]))
        self.relay.catch_up(to_end=True)
        snapshot = snapshots.commit(self._worktree, order.snapshot)
        if changed := snapshot != order.snapshot:
            repository = self._clone.repository
            if not snapshots.is_there(repository, f"{order.key}/in", order.git_seconds):
                log.warning("%s was given up on, so its edits are dropped", order.key)
                return Result(self.relay.beat, Exit(None, "lost", undone=True))
            snapshots.send(repository, snapshot, f"{order.key}/out", order.git_seconds)
        parcel, session = self._pack()
        return Result(
            self.relay.beat, ended, snapshot if changed else "", parcel, session, knows_sandbox=True
        )

    def _match_coordinator(self) -> None:
        order, worktree = self._order, self._worktree
        self.relay.say(f"Fetching the code to {self.relay.beat.worker}")
        remember_secrets(worktree.repository)
        snapshots.receive(worktree.repository, order.snapshot, f"{order.key}/in", order.git_seconds)
        if not worktree.exists:
            worktree.open(order.head)
        worktree.restore(order.head, order.snapshot)

    def _set_up(self, commands: list[str]) -> bool:
        """Run what this worktree hasn't had yet. False means that it was stopped."""
        job, worktree = self._order.job, self._worktree
        if not worktree.reached("furnished"):
            repository = worktree.repository  # checks may compare with the remote's main branch
            repository.fetch(repository.default_branch(), self._order.git_seconds)
            self._host.prepare_worktree(worktree, job.setup_limit)
            worktree.mark("furnished")
        for number, command in enumerate(commands, 1):
            if worktree.reached(stage := _stage(commands[:number])):
                continue
            self.relay.say(f"Running {command} on {self.relay.beat.worker}")
            folder = self._folder.with_name(f"setup-{number}")
            remove_tree(folder)
            Job(
                job.setup_limit, shell=command, variables=job.variables, sets_up=True, sandbox=job.sandbox
            ).write(folder)
            if (ended := self._run_folder(folder)).ended == "stopped":
                return False
            worktree.discard_edits()  # those that count came with the coordinator's snapshot
            if not ended.ok and job.call and job.call.read_only:
                log.warning("%s goes on, although `%s` failed", self._order.key, command)
                break
            if not ended.ok:
                raise CodaError(
                    f"Setup failed: `{command}`.\n{process.tail(folder / 'stdout', 1000)}",
                    "Give that worker what the command needs, then retry.",
                )
            worktree.mark(stage)
        return True

    def _write_job(self, files: Mapping[str, bytes]) -> None:
        """The job, with this machine's paths in place of the coordinator's."""
        job, prompt = prompt_files.unpack(
            self._order.job, files["stdin"].decode(errors="replace"), files, self._given
        )
        if job.call and job.call.resume:
            sessions.install(job.call.agent, job.call.resume, files, self._worktree.path)
        remove_tree(self._folder)
        turnstile = job.turnstile and str(self._clone.folder / "checks.lock")
        replace(job, turnstile=turnstile).write(self._folder, prompt)

    def _run_folder(self, folder: Path) -> Exit:
        def watch() -> bool:
            self.relay.catch_up()
            return self.stopping.is_set()

        if self.stopping.is_set():
            process.request_stop(folder)
        ended = self._host.run(folder, self._worktree, watch)
        if Job.read(folder).call is None:  # files that a command adds are never committed
            self._worktree.exclude(self._worktree.untracked())
        return ended

    def _pack(self) -> tuple[Payload, str]:
        """What the run left in its folder, with its artifacts and session; and that session's id."""
        folder, call = self._folder, self._order.job.call
        stderr = process.tail(folder / "stderr", STDERR_BYTES)
        files = {"stderr": outgoing(stderr.encode(), self._paths)}
        if (question := folder / "question.json").exists():  # a grant must match its command to the letter
            files[question.name] = question.read_bytes()
        if (spent := folder / "spent.json").exists():
            files[spent.name] = spent.read_bytes()
        session = OutputReader(AGENTS[call.agent], folder).catch_up().session if call else None
        saved, left = artifacts.gather(folder)
        if call and session:
            try:
                return self._pack_with(files | saved | sessions.gather(call.agent, session), left), session
            except CodaError as error:
                log.warning("%s: its session stays here. %s", self._order.key, error)
        try:
            return self._pack_with(files | saved, left), session or ""
        except CodaError:
            saved, left = artifacts.gather(folder, LARGEST_PAYLOAD - 2 * STDERR_BYTES)
            return self._pack_with(files | saved, left), session or ""

    def _pack_with(self, files: Mapping[str, bytes], artifacts_left: int) -> Payload:
        payload = self._shelf.pack("result", files)
        if artifacts_left:
            with (self._folder / "stdout").open("a") as stdout:
                stdout.write(ARTIFACTS_LEFT.format(artifacts_left))
            self.relay.catch_up(to_end=True)
        return payload


def _stage(commands: list[str]) -> str:
    return f"setup-{hashlib.sha256(repr(commands).encode()).hexdigest()[:16]}"
