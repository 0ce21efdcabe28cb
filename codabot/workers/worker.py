"""A worker: takes jobs from the queues of its repos and agents, until it is told to stop."""

import asyncio
import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

from codabot.agents import registry as agent_registry
from codabot.config import secrets
from codabot.config.files import LiveFile
from codabot.config.settings import AgentSettings, UserSettings
from codabot.config.workers import WorkerSettings
from codabot.loop.host import LocalHost
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError
from codabot.workers import messages, registry
from codabot.workers.clone import FINISHED, Clone
from codabot.workers.execution import JobExecution
from codabot.workers.messages import Heartbeat, JobRequest, Result
from codabot.workers.registry import WorkerInfo
from codabot.workers.temporal import TemporalClient
from codabot.workers.worker_dir import WorkerDir

# isort: split
from temporalio import activity
from temporalio import worker as sdk
from temporalio.client import Client

log = logging.getLogger(__name__)
BEAT = timedelta(seconds=0.5)
"""Progress and a request to stop both wait for a heartbeat."""
HAND_BACK = timedelta(minutes=5)
TIDY_SECONDS = 30
THREADS = 256
Supplier = sdk.FixedSizeSlotSupplier | sdk.CustomSlotSupplier


class Slots(sdk.CustomSlotSupplier):
    """Keeps a full worker from asking for more.

    A poll holds no slot, or an idle queue's would starve the others. So one that was already waiting may
    bring a job too many, which `taken` turns down.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def taken(self) -> Iterator[bool]:
        with self._lock:
            got = self._free > 0
            self._free -= got
        try:
            yield got
        finally:
            with self._lock:
                self._free += got

    async def reserve_slot(self, ctx: sdk.SlotReserveContext) -> sdk.SlotPermit:
        await asyncio.sleep(0.02)  # the job that the last poll brought takes its slot first
        while not self._free:
            await asyncio.sleep(0.05)
        return sdk.SlotPermit()

    def try_reserve_slot(self, ctx: sdk.SlotReserveContext) -> None:
        return None

    def mark_slot_used(self, ctx: sdk.SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: sdk.SlotReleaseContext) -> None:
        pass


class Worker:
    def __init__(
        self,
        settings: WorkerSettings,
        user: LiveFile[UserSettings],
        member: WorkerInfo,
        clones: Sequence[Clone],
    ) -> None:
        self.stopping = threading.Event()
        self._settings = settings
        self._user = user
        self._member = member
        self._clones = {clone.name: clone for clone in clones}
        self._host = LocalHost(user, tied=True, served=[clone.repository for clone in clones])
        self._slots = Slots(member.slots)

    async def poll(self, client: Client) -> None:
        """Until `stopping` is set, and every job has been handed back."""
        settings, slots = self._settings, self._member.slots
        queues: dict[str, Supplier] = {
            messages.own_queue(settings, self._member.name): sdk.FixedSizeSlotSupplier(THREADS // 2)
        }
        for repo in self._clones:
            queues |= {messages.repo_queue(settings, repo, a): self._slots for a in self._member.agents}
            queues[messages.repo_queue(settings, repo, "shell")] = sdk.FixedSizeSlotSupplier(slots)
            queues[messages.repo_queue(settings, repo, "roll")] = sdk.FixedSizeSlotSupplier(1)
        threads = ThreadPoolExecutor(THREADS)
        pollers = [self._poller(client, queue, supplier, threads) for queue, supplier in queues.items()]
        running = [asyncio.create_task(poller.run()) for poller in pollers]
        while not (self.stopping.is_set() or any(task.done() for task in running)):
            await asyncio.wait(running, timeout=0.2, return_when=asyncio.FIRST_COMPLETED)
        self.stopping.set()
        await asyncio.gather(*(poller.shutdown() for poller in pollers))
        await asyncio.gather(*running)

    def _poller(
        self, client: Client, queue: str, supplier: Supplier, threads: ThreadPoolExecutor
    ) -> sdk.Worker:
        unused = sdk.FixedSizeSlotSupplier(2)
        return sdk.Worker(
            client,
            task_queue=queue,
            activities=[self.take],
            activity_executor=threads,
            identity=self._member.identity,
            build_id=messages.ACTIVITY,  # or the SDK hashes every loaded module to make one
            tuner=sdk.WorkerTuner.create_composite(
                activity_supplier=supplier,
                workflow_supplier=unused,
                local_activity_supplier=unused,
                nexus_supplier=unused,
            ),
            activity_task_poller_behavior=sdk.PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=BEAT,
            graceful_shutdown_timeout=HAND_BACK,
        )

    @activity.defn(name=messages.ACTIVITY, no_thread_cancel_exception=True)
    def take(self, data: bytes) -> bytes:
        order = messages.decode(data, JobRequest)
        call, clone = order.job.call, self._clones.get(order.repo)
        with self._slots.taken() if call else contextlib.nullcontext(True) as has_room:
            serves = call is None or call.agent in self._member.agents
            if clone is None or not (has_room and serves) or self.stopping.is_set():
                return messages.encode(Result(Heartbeat(self._member.name)))
            log.info("%s: running %s", order.key, call.agent if call else order.job.shell)
            result = self._see_through(
                JobExecution(self._member.name, clone, self._host, order, self._user.get().s3)
            )
            log.info("%s: %s", order.key, result.exit.ended if result.exit else "failed")
            return messages.encode(result)

    def _see_through(self, attempt: JobExecution) -> Result:
        """This thread only keeps up the heartbeat, so that a slow fetch or push is not taken for death."""
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(attempt.run)
            while not result.done():
                activity.heartbeat(messages.encode(attempt.relay.beat))
                if activity.is_cancelled() or self.stopping.is_set():
                    attempt.stopping.set()
                wait([result], BEAT.total_seconds() / 2)
            return result.result()

    def tidy(self) -> None:
        """Remove finished worktrees, and all others but those that were used last."""
        for clone in self._clones.values():
            clone.remove_old_locks()
        used = [(at, place, c) for c in self._clones.values() for place, at in c.last_used().items()]
        for rank, (at, place, clone) in enumerate(sorted(used, key=lambda one: -one[0])):
            if rank < self._settings.keep_worktrees and at != FINISHED:
                continue
            try:
                clone.forget(place)
            except (CodaError, OSError) as error:
                log.warning("the worktree %s can't be removed: %s", place, error)


def serve(
    settings: WorkerSettings,
    user: LiveFile[UserSettings],
    desk: WorkerDir,
    repos: Sequence[str],
    say: Callable[[str], None],
) -> None:
    """Until SIGINT or SIGTERM."""
    secrets.load()
    server = TemporalClient(settings)
    server.check()
    clones = [Clone(source, desk.folder) for source in repos]
    member = WorkerInfo(desk.name, _agents(settings.agents, user.get().agents), settings.slots)
    worker = Worker(settings, user, member, clones)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: worker.stopping.set())
    polling = server.begin(worker.poll)
    desk.ready.touch()
    say(f"Serving {', '.join(clone.name for clone in clones)} as {member}. Ctrl-C stops the worker.")
    tidy_at = 0.0
    while not wait([polling], 0.2).done:
        if time.monotonic() > tidy_at:
            worker.tidy()
            tidy_at = time.monotonic() + TIDY_SECONDS
    try:
        polling.result()
    except RuntimeError as error:
        raise CodaError(f"Temporal turned this worker away: {error}", "Run `codabot doctor`.") from error
    for clone in clones:
        registry.deregister(server, clone.name, member.name)


def _agents(wanted: Sequence[AgentName], settings: AgentSettings) -> list[AgentName]:
    usable = agent_registry.usable(settings)
    for agent in (agent_registry.get(name, settings) for name in wanted if name not in usable):
        if agent.find() is None:
            raise CodaError(f"{agent.label} is not installed.", agent.install)
        raise CodaError(f"{agent.label} is signed out.", agent.sign_in)
    return [name for name in usable if name in wanted or not wanted]
