"""The command line of one ACP run: the bridge, with the agent's own command and sandbox in its spec."""

import json
import os
import re
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import codabot
from codabot.agents import access
from codabot.agents.acp import briefing, confinement, presets, sessions, tree_instructions
from codabot.agents.acp.bridge.spec import Spec
from codabot.agents.acp.presets import Preset
from codabot.agents.agent import AgentRequest, SandboxPolicy
from codabot.agents.base_commit import BaseCommit
from codabot.agents.guidance import Guidance, some_of
from codabot.agents.sessions import SESSION_ID
from codabot.config import paths
from codabot.config.agent_names import AcpAgentSettings
from codabot.sandbox import confine
from codabot.sandbox.policy import real
from codabot.state.disk import private_dir
from codabot.tasks.errors import CodaError

BRIDGE = Path(__file__).with_name("bridge")


@dataclass(frozen=True)
class Definition:
    """An agent as it is started here: its preset, with the user's settings over it."""

    name: str
    label: str
    argv: list[str]
    preset: Preset
    settings: AcpAgentSettings


def build(
    agent: Definition, call: AgentRequest, host: SandboxPolicy, folder: Path, *, only_open: bool = False
) -> tuple[list[str], dict[str, str | None]]:
    """With `only_open`, the bridge opens a session and ends, without a prompt or a transcript."""
    if call.untrusted:
        raise CodaError(
            f"{agent.label} can't be kept from running an untrusted change.", "Use Claude Code or Codex."
        )
    preset, confined = agent.preset, host.confine and not confine.why_unavailable()
    base = BaseCommit(host.git_directory, call.base)
    guidance = briefing.guidance_of(base, preset)
    allowed = access.for_run(call, host, guidance.deny, [])
    unlanded = [] if only_open else _unlanded(agent, call, host, guidance, confined=confined)
    socket = str(access.run_files(host) / "mcp")
    server = {"command": sys.executable, "args": ["-I", "-S", str(BRIDGE / "relay.py"), socket]}
    argv = [*agent.argv, *_arguments(preset, call), *(preset.server_arguments or (lambda _: []))(server)]
    variables: dict[str, str | None] = {**allowed.variables, **preset.variables, **agent.settings.env}
    if call.model and preset.model_variable:
        variables[preset.model_variable] = call.model
    text = briefing.write(guidance, preset, private_dir(folder / "guidance"), confined=confined)
    if confined:
        state = _state(agent, variables)
        readable = [*confinement.prepare(preset, state), folder / "guidance"]
        readable += map(Path, (*call.readable, *call.images))
        policy = confinement.policy_for(
            host, allowed, state=state, readable=readable, hidden=unlanded, argv=argv
        )
        wrapped = confine.wrap(argv, policy, folder / "sandbox")
        argv, variables = wrapped.argv, variables | wrapped.variables
    else:
        variables |= preset.unconfined_variables
    session = "" if only_open else call.resume or str(uuid.uuid4())
    if session and not re.fullmatch(SESSION_ID, session):
        raise CodaError(f"`{session[:100]}` is not the name of a session.")
    (folder / "grants.json").write_text(json.dumps([vars(grant) for grant in call.grants]))
    Spec(
        agent.name,
        agent.label,
        argv,
        str(host.worktree),
        call.schema,
        server,
        socket,
        session=session,
        transcript=session and str(sessions.new_transcript(agent.name, session)),
        machine=session and sessions.this_machine(),
        resume=call.resume is not None,
        briefing=text,
        images=call.images,
        model=None if preset.model_flag or preset.model_variable else call.model,
        effort=None if preset.effort_flag else call.effort,
        offers_server=preset.server_arguments is None,
        counting=preset.counting,
        greeting=confine.GREETING if confined else "",
        asking_mode="" if confined else preset.asking_mode,
        skips_asking=preset.skips_asking,
        forgets_cancelled=preset.forgets_cancelled,
        may_edit=bool(allowed.writable),
        may_ask=host.ask_permission,
        hidden=_resolved([*allowed.hidden, *host.credentials, paths.web_token_file()]),
        protected=_resolved(allowed.protected),
        start_seconds=45 if only_open else Spec.start_seconds,
    ).write(folder)
    return [sys.executable, "-I", str(BRIDGE / "__main__.py"), str(folder), *_libraries()], variables


def _arguments(preset: Preset, call: AgentRequest) -> list[str]:
    chosen = ((preset.model_flag, call.model), (preset.effort_flag, call.effort))
    return [f"{flag}={value}" for flag, value in chosen if flag and value]


def _state(agent: Definition, variables: dict[str, str | None]) -> list[Path]:
    folders = list(map(presets.folder, agent.preset.state))
    if moved := variables.get(name := agent.preset.home_variable) or os.environ.get(name):
        folders[0] = Path(moved).expanduser().absolute()
    return [*folders, *agent.settings.writable]


def _unlanded(
    agent: Definition, call: AgentRequest, host: SandboxPolicy, guidance: Guidance, *, confined: bool
) -> list[Path]:
    """The files to hide, so that what one agent wrote can't instruct another. Work must see its own edits."""
    if confined and not call.read_only:
        return []
    imported = [guide.path for guide in guidance.guides]
    found = tree_instructions.unlanded(
        host.worktree, host.private_git or host.git_directory, guidance.base, imported
    )
    if confined:
        if host.private_git:
            tree_instructions.keep_git_from_reading(host.worktree, host.private_git, found)
        return found
    # Settings can name programs, which the agent would start without asking.
    if refused := [path for path in found if call.read_only or path.suffix != ".md"]:
        names = some_of([str(path.relative_to(host.worktree)) for path in refused])
        raise CodaError(
            f"This change edits {names}, which {agent.label} may load, and there is no sandbox here.",
            "Retry with Claude Code or Codex, or give it a sandbox: see `codabot doctor`.",
        )
    return []


def _resolved(found: Sequence[Path]) -> list[str]:
    return list(dict.fromkeys(str(real(path)) for path in found))


def _libraries() -> list[str]:
    """The folders that hold codabot and the SDK. `python -I` may not look there, as after `pip --user`."""
    sdk = find_spec("acp")
    files = [codabot.__file__, *([sdk.origin] if sdk and sdk.origin else [])]
    return [str(Path(file).parents[1]) for file in files]
