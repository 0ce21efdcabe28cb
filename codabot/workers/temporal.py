"""The Temporal server. Its SDK is asynchronous, so it gets one thread, which the others wait on."""

import asyncio
import re
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from codabot.config import paths, secrets
from codabot.config.workers import WorkerSettings
from codabot.tasks.errors import CodaError
from codabot.workers.messages import ACTIVITY

try:
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, PollActivityTaskQueueRequest
    from temporalio.client import ActivityFailureError, Client
    from temporalio.common import ActivityIDReusePolicy, RetryPolicy
    from temporalio.exceptions import ActivityAlreadyStartedError, CancelledError, TimeoutError, TimeoutType
    from temporalio.service import RPCError, RPCStatusCode, TLSConfig
except ImportError:
    raise CodaError(
        "Workers need the Temporal SDK.", "Install codabot with its `temporal` extra: `codabot[temporal]`."
    ) from None

T = TypeVar("T")
PATIENCE = timedelta(seconds=5)
FOREVER = timedelta(days=365)
"""Temporal wants a limit on an activity. The job's own limits are kept by its supervisor."""


class Unreachable(CodaError):
    """The server may answer later."""


class ActivityNotFound(CodaError):
    """The server has no such activity: it was never started, or is past the namespace's retention."""


@dataclass(frozen=True)
class ActivityOutcome:
    """An activity's `result`; or else why it has none. One that is not `started` reached no worker."""

    result: bytes | None = None
    started: bool = True
    why: str = ""


class TemporalClient:
    """Threads may share it. It connects when it is first used."""

    def __init__(self, settings: WorkerSettings) -> None:
        self.settings = settings
        self._client: Client | None = None
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="temporal", daemon=True).start()

    def begin(self, work: Callable[[Client], Awaitable[T]]) -> "Future[T]":
        async def explained() -> T:
            self._client = self._client or await self._connect()
            try:
                return await work(self._client)
            except RPCError as error:
                raise self._explain(error) from error

        return asyncio.run_coroutine_threadsafe(explained(), self._loop)

    def start(self, name: str, queue: str, order: bytes, pick_up: timedelta | None) -> None:
        """Start an activity, unless one has ever had this name. It is tried once: the loop does the rest."""

        async def start(client: Client) -> None:
            try:
                await client.start_activity(
                    ACTIVITY,
                    order,
                    id=name,
                    task_queue=queue,
                    schedule_to_start_timeout=pick_up,
                    start_to_close_timeout=FOREVER,
                    heartbeat_timeout=self.settings.lost_after,
                    id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                    rpc_timeout=PATIENCE,
                )
            except ActivityAlreadyStartedError:
                return

        self.begin(start).result()

    def ending(self, name: str) -> "Future[ActivityOutcome]":
        async def outcome(client: Client) -> ActivityOutcome:
            try:
                return ActivityOutcome(await client.get_activity_handle(name, result_type=bytes).result())
            except ActivityFailureError as error:
                cause = error.cause
                if isinstance(cause, TimeoutError):
                    started = cause.type is not TimeoutType.SCHEDULE_TO_START
                    return ActivityOutcome(None, started, "It stopped answering.")
                return ActivityOutcome(None, not isinstance(cause, CancelledError), str(cause))

        return self.begin(outcome)

    def last_beat(self, name: str) -> bytes | None:
        async def describe(client: Client) -> bytes | None:
            handle = client.get_activity_handle(name)
            found = await handle.describe(include_heartbeat_details=True, rpc_timeout=PATIENCE)
            return next((payload.data for payload in found.raw_info.heartbeat_details.payloads), None)

        return self.begin(describe).result()

    def cancel(self, name: str) -> None:
        async def cancel(client: Client) -> None:
            try:
                await client.get_activity_handle(name).cancel(rpc_timeout=PATIENCE)
            except RPCError as error:
                if error.status is not RPCStatusCode.FAILED_PRECONDITION:  # it is over, or was asked already
                    raise

        self.begin(cancel).result()

    def pollers(self, queue: str) -> dict[str, datetime]:
        """Who has asked a queue for work lately, and when."""
        request = DescribeTaskQueueRequest(
            namespace=self.settings.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        found = self.begin(lambda c: c.workflow_service.describe_task_queue(request, timeout=PATIENCE))
        return {poller.identity: poller.last_access_time.ToDatetime(UTC) for poller in found.result().pollers}

    def register(self, queue: str, identity: str) -> None:
        """Poll an empty queue for a moment, to be listed among its pollers."""
        request = PollActivityTaskQueueRequest(
            namespace=self.settings.namespace, task_queue=TaskQueue(name=queue), identity=identity
        )
        poll = self.begin(lambda c: c.workflow_service.poll_activity_task_queue(request, timeout=PATIENCE))
        wait([poll], 0.3)

    def check(self) -> None:
        """Raises CodaError unless jobs could be started here."""
        try:
            self.last_beat("codabot-check")
        except ActivityNotFound:
            return

    async def _connect(self) -> Client:
        settings, key = self.settings, secrets.load().get("TEMPORAL_API_KEY")
        tls = None  # the SDK then uses TLS only with an API key
        if settings.tls:
            tls = TLSConfig(
                server_root_ca_cert=_read(settings.tls.ca),
                domain=settings.tls.server_name,
                client_cert=_read(settings.tls.cert),
                client_private_key=_read(settings.tls.key),
            )
        connecting = Client.connect(settings.temporal, namespace=settings.namespace, api_key=key, tls=tls)
        try:
            return await asyncio.wait_for(connecting, PATIENCE.total_seconds())
        except (RuntimeError, OSError, ValueError) as error:
            raise self._unreachable(str(error) or "it gave no answer") from error

    def _unreachable(self, said: str) -> Unreachable:
        innermost = (re.findall(r'"([^"]+)"', said) or [said.strip()])[-1]  # the SDK prints nested structs
        return Unreachable(
            f"Temporal at {self.settings.temporal} can't be reached: {innermost[-200:]}.",
            "Check that it is running, and `workers.temporal`, `workers.tls` and TEMPORAL_API_KEY.",
        )

    def _explain(self, error: RPCError) -> CodaError:
        where, namespace = f"Temporal at {self.settings.temporal}", self.settings.namespace
        match error.status:
            case RPCStatusCode.NOT_FOUND if "namespace" in error.message.lower():
                return CodaError(
                    f"{where} has no namespace `{namespace}`.", "Create it, or correct `workers.namespace`."
                )
            case RPCStatusCode.NOT_FOUND:
                return ActivityNotFound(f"{where} no longer knows the job.", "Retry.")
            case RPCStatusCode.UNAUTHENTICATED | RPCStatusCode.PERMISSION_DENIED:
                return CodaError(
                    f"{where} refused: {error.message}.",
                    f"Check TEMPORAL_API_KEY in {paths.env_file()}, and `workers.namespace`.",
                )
            case RPCStatusCode.UNIMPLEMENTED:
                return CodaError(
                    f"{where} can't run standalone activities.",
                    "Use server 1.31 or later, with `activity.enableStandalone` on in its dynamic config.",
                )
            case RPCStatusCode.INVALID_ARGUMENT:
                return CodaError(f"{where} refused: {error.message}.", "Check `workers:` in your settings.")
        return self._unreachable(error.message)


def _read(path: Path | None) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise CodaError(f"{path} can't be read: {error.strerror}.", "Correct `workers.tls`.") from None
