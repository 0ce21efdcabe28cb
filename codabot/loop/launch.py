"""Turns a job into a command for this machine: its sandbox, its git directory and its variables."""

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from codabot.agents import registry
from codabot.agents.agent import AgentRequest, SandboxPolicy
from codabot.config import paths
from codabot.config.settings import UserSettings
from codabot.git.command import REDIRECTS
from codabot.git.folders import remove_tree
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.loop import toolchain, untrusted_jobs
from codabot.loop.job import ARTIFACTS, Job
from codabot.loop.toolchain import Variables
from codabot.runner.process import Command, GitPointers
from codabot.sandbox import confine, places
from codabot.sandbox.policy import Level, Policy, real
from codabot.state.disk import private_dir
from codabot.tasks.errors import CodaError


@dataclass(frozen=True)
class Launch:
    """One job's start. `served` are the repos that it must not change, and `owner` a process to end with."""

    folder: Path
    worktree: Worktree
    user: UserSettings
    served: Sequence[Repository]
    caches: Sequence[Path]
    owner: int | None

    def prepare(self) -> tuple[Command, Variables]:
        job, worktree = Job.read(self.folder), self.worktree
        variables: Variables = {
            **dict.fromkeys(REDIRECTS),
            **job.variables,
            "CODA_ARTIFACTS": str(self._artifacts),
        }
        pointers = None
        if worktree.exists:
            worktree.renew_private_git()
            pointers = GitPointers(
                str(worktree.private_git), str(worktree.directory), worktree.path.stat().st_ino
            )
        if job.call:
            command, own = self._agent(job, job.call, pointers)
        else:
            command, own = self._shell(job, pointers)
        return command, variables | own

    def _agent(self, job: Job, call: AgentRequest, pointers: GitPointers | None) -> tuple[Command, Variables]:
        agent, allowed = registry.get(call.agent, self.user.agents), self.user.agents
        policy = SandboxPolicy(
            worktree=self.worktree.path,
            scratch=self._scratch(),
            git_directory=self.worktree.repository.directory,
            secrets=self._secrets(),
            writable=allowed.sandbox.writable,
            network=allowed.sandbox.network,
            allowed_commands=allowed.allowed_commands,
            ask_permission=allowed.permissions == "ask",
            private_git=self.worktree.private_git,
            artifacts=None if call.read_only else self._artifacts,
            credentials=places.credentials(),
            read_only=list(
                dict.fromkeys(map(real, [*places.state(), paths.config_dir(), *self._checkouts()]))
            ),
            mcp_servers=allowed.mcp_servers,
            confine=self.user.sandbox != "off",
        )
        if call.untrusted:
            policy = untrusted_jobs.agent_policy(policy, self.worktree)
        argv, variables = agent.command(call, policy, self.folder)
        command = Command(
            argv,
            str(self.worktree.path),
            job.time_limit,
            job.silence,
            agent.final_events,
            owner=self.owner,
            git_pointers=pointers,
        )
        return command, {
            **toolchain.for_agent(self.worktree.repository.root, self.worktree.path),
            **variables,
        }

    def _shell(self, job: Job, pointers: GitPointers | None) -> tuple[Command, Variables]:
        argv = [shutil.which("bash") or "/bin/sh", "-c", job.shell]
        variables = toolchain.for_shell(self.worktree.repository.root, self.worktree.path)
        level, unconfined = confine.choose(self.user.sandbox, job.sandbox)
        if job.untrusted and level != "strict":
            raise CodaError(f"Untrusted code runs only in the strict sandbox. {unconfined}")
        if level:
            policy = self._policy(job, level)
            if job.untrusted:
                own = (self.worktree, self._artifacts, self._checkouts())
                policy = untrusted_jobs.shell_policy(policy, job.untrusted, *own)
                variables |= untrusted_jobs.shell_variables(job.untrusted)
            wrapped = confine.wrap(argv, policy, self.folder / "sandbox")
            argv, variables = wrapped.argv, variables | wrapped.variables
        command = Command(
            argv,
            str(self.worktree.path),
            job.time_limit,
            one_stream=True,
            turnstile=job.turnstile,
            owner=self.owner,
            shared_lock=job.shared_lock,
            git_pointers=pointers,
            greeting=confine.GREETING if level else "",
            unconfined=unconfined,
        )
        return command, variables

    def _policy(self, job: Job, level: Level) -> Policy:
        strict, writable = level == "strict", [self.worktree.private_git, self._artifacts]
        if strict:
            writable += self.caches
        # What exists is simpler to protect, and a cache must exist to be written to.
        for folder in (paths.config_dir(), paths.config_dir().with_name("git"), paths.data_dir(), *writable):
            with contextlib.suppress(OSError):
                private_dir(folder)
        credentials = places.credentials() if strict else []
        hidden = set(map(real, credentials))
        programs = [*places.programs(), *self.worktree.config.files()]
        return Policy(
            level,
            self.worktree.path,
            self._scratch(),
            network=job.sets_up or not strict,
            writable=writable,
            read_only=self._checkouts()
            + [p for p in programs if hidden.isdisjoint((real(p), *real(p).parents))],
            secrets=self._secrets() + places.state(),
            credentials=credentials,
        )

    def _secrets(self) -> list[Path]:
        tls = self.user.workers.tls if self.user.workers else None
        return [*places.secrets(), tls.key] if tls and tls.key else places.secrets()

    def _checkouts(self) -> list[Path]:
        """Each served checkout with its settings, its git directory, and the user's worktrees of it."""
        own = [real(path) for path in places.state()]
        found = [served.path for served in self.user.repos if served.path.exists()]
        for repository in (self.worktree.repository, *self.served):
            found += [repository.root, repository.directory]
            settings = paths.repo_settings_file(repository.root)
            if real(settings) != settings:
                found.append(settings)
            found += [p for p in repository.worktrees() if p.exists() and not any(map(p.is_relative_to, own))]
        return [path for path in dict.fromkeys(found) if path != self.worktree.path]

    @property
    def _artifacts(self) -> Path:
        return private_dir(self.folder / ARTIFACTS)

    def _scratch(self) -> Path:
        if not (link := self.folder / "scratch").is_symlink():
            link.symlink_to(paths.new_scratch_dir())
        return link.readlink()


def clear_up(folder: Path) -> None:
    """Remove what a job needed only while it ran."""
    with contextlib.suppress(FileNotFoundError):  # another process may be doing the same
        confine.finish(folder / "sandbox")
        remove_tree(folder / "sandbox")
    if (link := folder / "scratch").is_symlink():
        with contextlib.suppress(OSError):  # a container may have left files of root's
            remove_tree(link.readlink())
        link.unlink(missing_ok=True)
