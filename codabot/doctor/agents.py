"""Which agents are installed and signed in, who pays for them, what confines them and what they load."""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from codabot.agents.agent import Agent
from codabot.agents.base_commit import BaseCommit
from codabot.agents.registry import AGENTS
from codabot.config.settings import AgentSettings
from codabot.doctor import acp
from codabot.doctor.diagnosis import Diagnosis, DoctorContext, failure
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError

NAMESPACES = (
    "Let this user create user namespaces: Ubuntu's AppArmor and most containers forbid them."
    " `bwrap --ro-bind / / --unshare-net true` shows the refusal."
)


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    with ThreadPoolExecutor() as pool:
        found = dict(zip(AGENTS.values(), pool.map(_readiness, AGENTS.values()), strict=True))
        others, spare = acp.agents_in_use(context, has_packaged=any(agent.find() for agent in found))
        found |= zip(others, pool.map(lambda agent: acp.readiness(agent, context), others), strict=True)
    usable = [agent for agent, diagnosis in found.items() if diagnosis.status == "ok"]
    servers: set[str] = set()
    for agent, diagnosis in found.items():
        if agent in usable:
            yield diagnosis
            yield from _billing(agent)
            yield acp.sandbox(agent, context) if agent in others else _sandbox(agent, context.settings.agents)
            if context.repo:
                yield _guidance(agent, context.repo, context, servers)
        elif context.settings.workers:
            detail = f"{diagnosis.detail} That matters only to a worker on this machine."
            yield replace(diagnosis, status="warning", detail=detail)
        elif usable and agent not in others:
            alone = f" {usable[0].label} does every step, and reviews its own work."
            detail = diagnosis.detail + (" Another agent does its steps." if usable[1:] else alone)
            yield replace(diagnosis, status="warning", detail=detail)
        else:
            yield diagnosis
    yield from spare
    unknown = [name for name in context.settings.agents.mcp_servers if name not in servers]
    if unknown and usable and context.repo:
        detail = f"`agents.mcp_servers` names {', '.join(unknown)}, which no agent finds for this repo."
        yield Diagnosis(
            "MCP servers", "warning", detail, "Add it to an agent's own settings, or to the base branch."
        )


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
    limits = agent.without_sandbox(settings.allowed_commands, asks=settings.permissions == "ask")
    if limits is None:
        detail = f"{agent.label}'s sandbox doesn't start here, so {agent.label} can run no command."
        return Diagnosis(subject, "failed", detail, f"Update {agent.label}. {NAMESPACES}")
    return Diagnosis(subject, "warning", limits[0], limits[1] or NAMESPACES)


def _billing(agent: Agent) -> Iterator[Diagnosis]:
    if (billing := agent.billing()) is None:
        return
    subject = f"{agent.name} billing"
    if billing.overrides:
        detail = f"Runs are billed to {billing.account}, and not to your subscription."
        fix = f"To use the subscription, start codabot without {billing.overrides}."
        yield Diagnosis(subject, "warning", detail, fix)
    else:
        yield Diagnosis(subject, "ok", f"runs are billed to {billing.account}")


def _guidance(agent: Agent, repo: Repository, context: DoctorContext, servers: set[str]) -> Diagnosis:
    """What the agent gets in this repo. Its MCP servers are added to `servers`."""
    subject = f"{agent.name} guidance"
    branch = context.repo_settings.base_branch or repo.default_branch()
    base = BaseCommit(repo.directory, repo.remote_tip(branch) or repo.tip(branch))
    try:
        phrases, own = agent.loads(base, repo.root, context.settings.agents.mcp_servers)
    except CodaError as error:
        return failure(subject, error)
    servers.update(own)
    detail = (
        f"from {branch}: {'; '.join(phrases)}" if phrases else f"{branch} has no guide, skill or deny rule"
    )
    return Diagnosis(subject, "ok", f"{detail}; MCP servers {', '.join(own)}" if own else detail)
