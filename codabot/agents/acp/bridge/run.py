"""One run of the bridge, from the agent's start to the last event, whatever the agent does."""

import asyncio
import signal
from collections.abc import Awaitable
from pathlib import Path

from acp.connection import Connection
from acp.exceptions import RequestError

from codabot.agents.acp.bridge.conversation import Conversation, failure_of
from codabot.agents.acp.bridge.process import AgentProcess
from codabot.agents.acp.bridge.record import Record
from codabot.agents.acp.bridge.spec import Failure, Json, Spec

LAST_WORDS_SECONDS = 1.0


def run(folder: str) -> int:
    return asyncio.run(_Run(Path(folder)).to_end())


class _Run:
    def __init__(self, folder: Path) -> None:
        self._folder, self._spec = folder, Spec.read(folder)
        self._record = Record(self._spec.transcript)
        self._talk = Conversation(self._spec, folder, self._record)
        self._check_command = (
            f"Check that `agents.acp.{self._spec.name}.command` starts it in its ACP mode, "
            "and run `codabot doctor`."
        )

    async def to_end(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._talk.client.interrupted.set)
        server = await self._talk.tools.listen(self._spec.socket)
        try:
            async with AgentProcess(self._spec, self._record) as agent:
                self._talk.tools.warm_up()
                async with Connection(self._talk.client.handle, agent.pipes) as connection:
                    watcher = asyncio.ensure_future(_close_after_exit(agent, connection))
                    ending = await self._ending(agent, connection)
                    watcher.cancel()
        except OSError as error:
            ending = Failure(
                "unfit", f"{self._spec.label} can't be started: {error}", self._check_command
            ).fields
        server.close()
        self._record.add("end", **ending)
        return 1 if "trouble" in ending else 0

    async def _ending(self, agent: AgentProcess, connection: Connection) -> Json:
        talk, label = self._talk, self._spec.label
        try:
            if not await self._opened(talk.open(connection)) or not self._spec.session:
                return {}
            return await talk.converse()
        except Failure as failure:
            return failure.fields
        except RequestError as error:
            failure_ = failure_of(error, "passing" if talk.has_prompted else "unfit")
            if failure_.fields["trouble"] == "unfit":
                return Failure(
                    "unfit", f"{label} could not open a session: {failure_}", self._check_command
                ).fields
            return failure_.fields
        except TimeoutError:
            problem = f"{label} did not open a session within {self._spec.start_seconds:.0f} seconds."
        except ConnectionError:
            code = await agent.exit_code(LAST_WORDS_SECONDS)
            how = "closed its output" if code is None else f"exited with code {code}"
            if talk.client.interrupted.is_set():
                return {}
            if talk.has_prompted:
                return Failure("died", f"{label} {how} in the middle of its turn.").fields
            problem = f"{label} {how} before it opened a session."
            if not agent.greeted:
                return Failure("unfit", f"{label}'s sandbox could not start.", "Run `codabot doctor`.").fields
        if agent.junk and not talk.has_greeted:
            problem += f" It printed text that is not ACP: {agent.junk[0]}"
        return Failure("unfit", problem, self._check_command).fields

    async def _opened(self, opening: Awaitable[None]) -> bool:
        """False if the run was stopped first."""
        tasks = [asyncio.ensure_future(opening), asyncio.ensure_future(self._talk.client.interrupted.wait())]
        done, waiting = await asyncio.wait(
            tasks, timeout=self._spec.start_seconds, return_when="FIRST_COMPLETED"
        )
        for task in waiting:
            task.cancel()
        if not done:
            raise TimeoutError
        return tasks[0] in done and tasks[0].result() is None and tasks[1] not in done


async def _close_after_exit(agent: AgentProcess, connection: Connection) -> None:
    """A descendant may keep a dead agent's stdout open."""
    await agent.exited()
    await asyncio.sleep(LAST_WORDS_SECONDS)
    await connection.close()
