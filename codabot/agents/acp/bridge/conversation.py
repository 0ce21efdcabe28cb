"""The bridge's side of the protocol: open a session, and prompt until there is an answer or a question."""

import asyncio
import base64
import contextlib
import json
import mimetypes
import re
import time
from pathlib import Path
from typing import Any

from acp.connection import Connection
from acp.exceptions import RequestError
from acp.meta import AGENT_METHODS, PROTOCOL_VERSION

from codabot.agents.acp.bridge import history
from codabot.agents.acp.bridge.client import Client
from codabot.agents.acp.bridge.options import Options
from codabot.agents.acp.bridge.record import Record
from codabot.agents.acp.bridge.spec import Failure, Json, Spec
from codabot.agents.acp.bridge.tools import Tools
from codabot.agents.acp.bridge.usage import Meter

AUTH_REQUIRED = -32000
REMINDERS = 2
REMINDER = "You ended your turn without an answer{}. Call the tool `submit` of the MCP server `coda` with it."
CANCEL_SECONDS = 3.0
AFTER_ANSWER_SECONDS = 20.0
"""How long an agent that has answered may be silent before its turn is ended for it."""
TOOLS_SECONDS = 5.0
TROUBLES = (  # the protocol has no codes for these, so agents pass on their provider's words
    (
        "billing",
        r"credit balance|credits? exhausted|insufficient.(quota|credits|funds)|out of credits|\b402\b",
    ),
    ("usage_limit", r"\b429\b|rate.?limit|usage limit|too many requests|quota|resource.exhausted"),
    (
        "sign_in",
        r"\b401\b|unauthori[sz]ed|authenticat|(invalid|missing|no) (x-)?api.?key|api.?key (is )?(missing|not)"
        r"|not (logged|signed) in|(resolve|no|missing) provider|provider (is )?not (set|configured)",
    ),
)


class Conversation:
    def __init__(self, spec: Spec, folder: Path, record: Record) -> None:
        self._spec, self._folder, self._record = spec, folder, record
        self._meter = Meter(record, spec.counting)
        self.client = Client(spec, folder, record, self._meter)
        self.tools = Tools(spec.schema, folder, self.client.interrupted.set)
        self.version = ""
        self.has_greeted = self.has_prompted = False
        self._native, self._abilities = "", dict[str, Any]()
        self._retold: list[str] = []
        self._is_new = True

    async def open(self, connection: Connection) -> None:
        self._connection = connection
        await self._initialize()
        spec, last = self._spec, history.last_run(self._record)
        servers = [{"name": "coda", **spec.server, "env": []}] if spec.offers_server else []
        where = {"cwd": spec.tree, "mcpServers": servers}
        # Agents file a session under its folder, and a step that only reads may get another tree each time.
        is_at_hand = (last.machine, last.cwd) == (spec.machine, spec.tree)
        is_forgotten = spec.forgets_cancelled and (last.was_cancelled or not last.answered)
        if spec.resume and is_at_hand and not is_forgotten:
            self._meter.session_dollars = last.dollars
            self._native, self._is_new, offered = last.native, False, await self._load(last.native, where)
        else:
            if spec.resume and not (retold := history.retold(self._record)):
                raise Failure("lost_session", "")
            self._retold = retold if spec.resume else []
            offered = await self._request("session_new", where)
            if not isinstance(native := offered.get("sessionId"), str):
                fix = f"Check that `agents.acp.{spec.name}.command` starts it in its ACP mode."
                raise Failure("unfit", f"{spec.label} opened a session without an id.", fix)
            self._native = native
        options = Options(connection, self._native, offered, spec)
        await options.apply(self._record)
        self._record.add(
            "session",
            acp_agent=spec.name,
            session=spec.session,
            cwd=spec.tree,
            native=self._native,
            machine=spec.machine,
            model=options.model,
            version=self.version,
        )

    async def converse(self) -> Json:
        """The fields of the run's last event."""
        if not self._spec.offers_server:  # the agent starts it in its own time
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.tools.listed.wait(), TOOLS_SECONDS)
        prompt = (self._folder / "stdin").read_text(errors="replace")
        blocks = self._first_blocks(prompt)
        for _ in range(REMINDERS + 1):
            reason = await self._turn(prompt, blocks)
            if self.client.failure:
                raise self.client.failure
            if self.client.interrupted.is_set():
                return {}
            if self.tools.answer is not None:
                return {"answer": self.tools.answer}
            if self.client.error:
                raise failure_of(self.client.error)
            if reason == "refusal":
                fix = "Retry with a note that words it differently, or with another agent."
                raise Failure("unfit", f"{self._spec.label} refused the request. {self.client.said}", fix)
            prompt = REMINDER.format(f" that could be used ({self.tools.fault})" if self.tools.fault else "")
            blocks = [_text(prompt)]
        raise self._no_answer()

    def _no_answer(self) -> Failure:
        label = self._spec.label
        if self.tools.fault:
            error = f"{label} gave no valid answer in {REMINDERS + 1} tries: {self.tools.fault}"
        elif self.tools.listed.is_set():
            error = f"{label} never called `submit` with its answer, even when reminded."
        else:
            error = (
                f"{label} never called `submit`: it did not load the MCP server `coda`, which has that tool."
            )
            return Failure("unfit", error, f"Let {label} use MCP servers, or retry with another agent.")
        return Failure("unfit", error, "Retry with a model that can call tools, or with another agent.")

    async def _initialize(self) -> None:
        client = {"name": "codabot", "version": "1"}
        reply = await self._request(
            "initialize",
            {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client},
        )
        self.has_greeted, label = True, self._spec.label
        if (spoken := reply.get("protocolVersion")) != PROTOCOL_VERSION:
            is_newer = isinstance(spoken, int) and spoken > PROTOCOL_VERSION
            raise Failure(
                "unfit",
                f"{label} speaks version {str(spoken)[:20]} of the Agent Client Protocol, "
                f"and codabot speaks version {PROTOCOL_VERSION}.",
                f"Upgrade codabot, or install an older {label}." if is_newer else f"Upgrade {label}.",
            )
        if isinstance(abilities := reply.get("agentCapabilities"), dict):
            self._abilities = abilities
        if isinstance(about := reply.get("agentInfo"), dict):
            self.version = str(about.get("version") or "")[:50]

    async def _load(self, native: str, where: Json) -> Json:
        match self._abilities:
            case {"sessionCapabilities": {"resume": dict()}}:  # this doesn't replay the session
                method = "session_resume"
            case {"loadSession": True}:
                method = "session_load"
            case _:
                fix = "To keep a session through questions and fixes, use an agent that can."
                raise Failure("lost_session", f"{self._spec.label} can't resume a session", fix)
        try:
            return await self._request(method, {"sessionId": native, **where})
        except RequestError as error:
            if error.code == AUTH_REQUIRED:
                raise
            fix = (
                f"If this recurs, add the folder of its sessions to `agents.acp.{self._spec.name}.writable`."
            )
            raise Failure(
                "lost_session", f"{self._spec.label} could not resume its session ({error})", fix
            ) from None

    def _first_blocks(self, prompt: str) -> list[Json]:
        texts = [*self._retold, prompt]
        if self._is_new:
            texts.insert(1, self._spec.briefing)
        # Some agents join the blocks with nothing but a space.
        blocks = [_text(texts[0]), *(_text(f"\n\n{text}") for text in texts[1:])]
        match self._abilities:
            case {"promptCapabilities": {"image": True}}:
                for path in map(Path, self._spec.images):
                    with contextlib.suppress(OSError):  # the prompt still names it
                        data, kind = (
                            base64.b64encode(path.read_bytes()).decode(),
                            mimetypes.guess_type(path)[0],
                        )
                        blocks.append({"type": "image", "data": data, "mimeType": kind or "image/png"})
            case _ if self._spec.images:
                self._record.add(
                    "note", text=f"{self._spec.label} takes no images, so it got only their paths."
                )
        return blocks

    async def _turn(self, prompt: str, blocks: list[Json]) -> object:
        """Send a prompt, and return why the turn ended."""
        client, reply = self.client, dict[str, Any]()
        self._record.add("prompt", text=prompt)
        self.has_prompted = True
        client.begin_turn()
        self._meter.begin_turn()
        turn = asyncio.ensure_future(
            self._request("session_prompt", {"sessionId": self._native, "prompt": blocks})
        )
        try:
            while not (turn.done() or client.interrupted.is_set() or self._is_idle_after_answer()):
                await asyncio.wait([turn], timeout=0.05)
            if turn.done():
                reply = turn.result()
            else:
                if self.tools.answer is not None:
                    self._record.add("note", text="Its turn was ended after its answer.", cancelled=True)
                await self._connection.send_notification(
                    AGENT_METHODS["session_cancel"], {"sessionId": self._native}
                )
                with contextlib.suppress(TimeoutError):
                    reply = await asyncio.wait_for(turn, CANCEL_SECONDS)
        except (RequestError, ConnectionError):
            # An answer stands if only the closing words failed.
            if not (client.interrupted.is_set() or (self.tools.answer is not None and not client.is_working)):
                raise
        finally:
            client.in_turn = False
            self._meter.end_turn(
                reply.get("usage"), finished=reply.get("stopReason") not in (None, "cancelled")
            )
        return reply.get("stopReason")

    def _is_idle_after_answer(self) -> bool:
        is_silent = time.monotonic() > self.client.heard_at + AFTER_ANSWER_SECONDS
        return self.tools.answer is not None and is_silent and not self.client.is_working

    async def _request(self, method: str, parameters: Json) -> Json:
        reply = await self._connection.send_request(AGENT_METHODS[method], parameters)
        return reply if isinstance(reply, dict) else {}


def failure_of(error: RequestError | str, otherwise: str = "passing") -> Failure:
    text = str(error)
    if isinstance(error, RequestError) and error.data:
        text += (
            f": {error.data if isinstance(error.data, str) else json.dumps(error.data, ensure_ascii=False)}"
        )
    code = error.code if isinstance(error, RequestError) else ""
    found = next(
        (kind for kind, words in TROUBLES if re.search(words, f"{code} {text}", re.IGNORECASE)), None
    )
    return Failure(found or ("sign_in" if code == AUTH_REQUIRED else otherwise), text)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
