"""Which agents are installed and signed in, and what confines them."""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from codabot.agents.agent import Agent
from codabot.agents.registry import AGENTS
from codabot.config.settings import AgentSettings
from codabot.doctor.diagnosis import Diagnosis, DoctorContext

NAMESPACES = (
    "Let this user create user namespaces: Ubuntu's AppArmor and most containers forbid them."
    " `bwrap --ro-bind / / --unshare-net true` shows the refusal."
)


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    with ThreadPoolExecutor() as pool:
        found = dict(zip(AGENTS.values(), pool.map(_readiness, AGENTS.values()), strict=True))
    usable = [agent for agent, diagnosis in found.items() if diagnosis.status == "ok"]
    for agent, diagnosis in found.items():
        if agent in usable:
            yield diagnosis
            yield _sandbox(agent, context.settings.agents)
        elif context.settings.workers:
            detail = f"{diagnosis.detail} That matters only to a worker on this machine."
            yield replace(diagnosis, status="warning", detail=detail)
        elif usable:
            detail = f"{diagnosis.detail} {usable[0].label} does every step, and reviews its own work."
            yield replace(diagnosis, status="warning", detail=detail)
        else:
            yield diagnosis


def _readiness(agent: Agent) -> Diagnosis:
    if (path := agent.find()) is None:
        return Diagnosis(agent.name, "failed", f"{agent.label} is not installed.", agent.install)
    if (version := re.search(r"^(?:\S+ )?(\d+\.\d+\.\d+)", agent.ask_cli("--version"), re.MULTILINE)) is None:
        return Diagnosis(agent.name, "failed", f"`{path} --version` gives no version.", agent.install)
    if agent.signed_out():
        fix = agent.sign_in if shutil.which(agent.name) else agent.sign_in.replace(agent.name, path, 1)
        return Diagnosis(agent.name, "failed", f"{agent.label} is signed out.", fix)
    return Diagnosis(agent.name, "ok", f"{version[1]}, signed in ({path})")


def _sandbox(agent: Agent, settings: AgentSettings) -> Diagnosis:
    subject = f"{agent.name} sandbox"
    if agent.has_sandbox():
        writable = ", ".join(["its worktree", *map(str, settings.sandbox.writable)])
        network = "on" if settings.sandbox.network else "off"
        return Diagnosis(subject, "ok", f"Work writes to {writable}; the network is {network}")
    if agent.name == "codex":
        detail = "Codex's sandbox doesn't start here, so Codex can run no command."
        return Diagnosis(subject, "failed", detail, f"Update Codex. {NAMESPACES}")
    allowed = "".join(f", `{command}`" for command in settings.allowed_commands)
    others = "asks you about" if settings.permissions == "ask" else "is denied"
    detail = (
        "Claude Code has no sandbox here. It may edit its worktree, and run read-only commands"
        f"{allowed} and the repo's checks. It {others} any other."
    )
    missing = [
        package for package, name in (("bubblewrap", "bwrap"), ("socat", "socat")) if not shutil.which(name)
    ]
    return Diagnosis(
        subject, "warning", detail, f"Install {' and '.join(missing)}." if missing else NAMESPACES
    )
