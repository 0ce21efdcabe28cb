"""Checks ACP agents. Each is started as a run would start it, and opens a session. No model is called."""

import json
import shutil

from codabot.agents import registry
from codabot.agents.acp import launch, presets
from codabot.agents.acp.agent import AcpAgent
from codabot.agents.agent import Agent, AgentRequest, SandboxPolicy
from codabot.config import paths
from codabot.config.secrets import redact
from codabot.doctor.diagnosis import Diagnosis, DoctorContext, failure
from codabot.git.folders import remove_tree
from codabot.runner import process
from codabot.sandbox import confine, places
from codabot.tasks.agents import ACP_AGENTS, PACKAGED_AGENTS
from codabot.tasks.errors import CodaError


def agents_in_use(context: DoctorContext, *, has_packaged: bool) -> tuple[list[Agent], list[Diagnosis]]:
    """The ACP agents that may get a step, and a line for each other program that has the name of one.

    Those are not started: `goose` and `copilot` are also the names of other tools.
    """
    settings = context.settings.agents
    named = {*settings.acp, *settings.routing.names, *context.repo_settings.agents.routing.names}
    found = {name: path for name in ACP_AGENTS if name not in named and (path := shutil.which(name))}
    names = sorted(named - set(PACKAGED_AGENTS))
    if not (has_packaged or names):
        names, found = list(found), {}
    spare = [
        Diagnosis(name, "ok", f"found, and not used until you name it ({path})")
        for name, path in found.items()
    ]
    return [registry.get(name, settings) for name in names], spare


def readiness(agent: Agent, context: DoctorContext) -> Diagnosis:
    assert isinstance(agent, AcpAgent)
    try:
        version, model = _open_session(agent, confine=context.settings.sandbox != "off")
    except CodaError as error:
        return failure(agent.name, error)
    opens = f"opens a session with {model}" if model else "opens a session"
    return Diagnosis(agent.name, "ok", f"{version or 'no version given'}, {opens} ({agent.find()})")


def sandbox(agent: Agent, context: DoctorContext) -> Diagnosis:
    assert isinstance(agent, AcpAgent)
    subject, settings = f"{agent.name} sandbox", context.settings
    if why := confine.choose(settings.sandbox, "strict")[1]:
        rule = "needs a person's permission" if settings.agents.permissions == "ask" else "is denied"
        fix = "Remove that setting." if why == confine.TURNED_OFF else "See docs/reference/sandbox.md."
        return Diagnosis(subject, "warning", f"{why} So each command of {agent.label} {rule}.", fix)
    folders = [
        *map(presets.folder, agent.preset.state),
        *agent.settings.writable,
        *settings.agents.sandbox.writable,
    ]
    writable = ", ".join(["its worktree", *map(paths.from_home, folders)])
    return Diagnosis(subject, "ok", f"Work writes to {writable}; the network is on, in every step")


def _open_session(agent: AcpAgent, *, confine: bool) -> tuple[str, str]:
    """The agent's version and model. Raises CodaError, with the fix, if a run could not start."""
    root = paths.new_scratch_dir()
    try:
        for name in ("tree", "tmp", "runs/run"):
            (root / name).mkdir(parents=True)
        folder, tree = root / "runs/run", root / "tree"
        host = SandboxPolicy(
            tree, root / "tmp", tree, places.secrets(), [], False, [], False,
            credentials=places.credentials(), confine=confine,
        )  # fmt: skip
        call = AgentRequest(agent.name, {"type": "object", "properties": {}}, read_only=True)
        argv, variables = launch.build(agent.definition, call, host, folder, only_open=True)
        process.run(folder, lambda: (process.Command(argv, str(tree), 60), variables), lambda: False)
        events = [json.loads(line) for line in (folder / "stdout").read_bytes().splitlines()]
        errors = process.tail(folder / "stderr", 400)
    finally:
        remove_tree(root)
    for event in events:
        match event:
            case {"type": "session", "version": str(version), "model": str(model)}:
                return version, model
            case {"type": "end", "trouble": "sign_in"}:
                raise CodaError(f"{agent.label} is signed out.", agent.sign_in)
            case {"type": "end", "error": str(error), "fix": str(fix)}:
                raise CodaError(
                    redact(f"{error} {errors}".strip()), fix.replace(", and run `codabot doctor`", "")
                )
    raise CodaError(redact(f"{agent.label} did not open a session. {errors}".strip()), agent.install)
