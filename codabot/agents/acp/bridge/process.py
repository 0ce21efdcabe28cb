"""The agent's process: starts it, keeps what it prints that isn't ACP, and ends it with its descendants."""

import asyncio
import contextlib
import signal
from typing import TYPE_CHECKING, Self

from codabot.agents.acp.bridge.pipes import PIECE_BYTES, Pipes
from codabot.agents.acp.bridge.record import Record, shortened
from codabot.agents.acp.bridge.spec import Spec

if TYPE_CHECKING:
    import psutil

MOST_JUNK_LINES = 5
EXIT_SECONDS = 0.25
ENDING = ((signal.SIGTERM, 2.0), (signal.SIGKILL, 1.0))


class AgentProcess:
    def __init__(self, spec: Spec, record: Record) -> None:
        self._spec, self._record = spec, record
        self.greeted = not spec.greeting
        """False until its sandbox has started."""
        self.junk: list[str] = []

    async def __aenter__(self) -> Self:
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            *self._spec.argv, cwd=self._spec.tree, stdin=pipe, stdout=pipe, limit=PIECE_BYTES
        )
        assert self._process.stdout and self._process.stdin
        self.pipes = Pipes(self._process.stdout, self._process.stdin, self._on_junk)
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Most agents exit when their input ends. The supervisor ends whatever such an agent leaves."""
        await self.pipes.close()
        if await self.exit_code(EXIT_SECONDS) is not None:
            return
        import psutil

        # A signal to the sandbox's own process would not be passed on.
        family: list[psutil.Process] = []
        with contextlib.suppress(psutil.Error):
            family = [psutil.Process(self._process.pid)]
            family += family[0].children(recursive=True)
        for number, patience in ENDING:
            for member in family:
                with contextlib.suppress(psutil.Error):
                    member.send_signal(number)
            for _ in range(int(patience / 0.02)):
                if not (family := [member for member in family if _is_alive(member)]):
                    return
                await asyncio.sleep(0.02)

    async def exited(self) -> None:
        """`Process.wait` would also wait for any descendant that holds the agent's stdout."""
        while self._process.returncode is None:
            await asyncio.sleep(0.02)

    async def exit_code(self, seconds: float) -> int | None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.exited(), seconds)
        return self._process.returncode

    def _on_junk(self, text: str) -> None:
        if not self.greeted and self._spec.greeting in text:
            self.greeted, text = True, text.replace(self._spec.greeting, "", 1).strip()
        if text and len(self.junk) < MOST_JUNK_LINES:
            self.junk.append(text := shortened(text, 300))
            self._record.add("note", text=f"{self._spec.label} printed a line that is not ACP: {text}")


def _is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
