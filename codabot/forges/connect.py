"""Finds the forge that hosts a repo. Its address and token come from the user's files, never the repo's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from codabot.config.settings import UserSettings
from codabot.forges.forge import Forge
from codabot.forges.gitea.forge import Gitea
from codabot.forges.github.forge import GitHub
from codabot.forges.remote import Remote, remotes_of
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError

FORGES: dict[Callable[[str], Forge], Callable[[UserSettings], str | None]] = {
    Gitea: lambda settings: settings.gitea.url,
    GitHub: lambda settings: settings.github.api_url,
}
"""Each kind of forge, and its address in the user's settings."""


def poll_interval(settings: UserSettings, forge: Forge | None) -> timedelta:
    return settings.gitea.poll if isinstance(forge, Gitea) else settings.github.poll


@dataclass(frozen=True)
class Hosting:
    """Where a repo's remote is. `forge` is None on a site whose API codabot isn't set up to use."""

    remote: Remote
    forge: Forge | None
    fork: Remote | None = None
    """The fork that branches are pushed to, if `remote` is its parent."""

    def link(self, base: str, branch: str) -> str:
        if self.fork and self.forge:
            branch = f"{self.fork.path.partition('/')[0]}:{branch}"
        elif self.fork:
            return self.fork.link(base, branch)
        return self.remote.link(base, branch, self.forge.name if self.forge else "")


class Forges:
    """Keeps one client for each forge, so that all repos share its cache and its rate limit."""

    def __init__(self) -> None:
        self._clients: dict[tuple[object, str], Forge] = {}

    def hosting(self, settings: UserSettings, git: Repository) -> Hosting | None:
        """Where the repo's pull requests are. None with no remote, or one that is a local folder."""
        own = self.own_hosting(settings, git)
        if own is None or git.parent is None:
            return own
        parent = self._hosting(settings, remotes_of(git, git.parent))
        if parent is None or parent.forge is not own.forge:
            raise CodaError(
                f"`{git.parent}` is taken for the parent of the fork `{git.remote}`, but is on another site.",
                f"If `{git.remote}` is a project of its own, run `git config coda.baseRemote {git.remote}`.",
            )
        return (
            own if parent.remote.path.lower() == own.remote.path.lower() else replace(parent, fork=own.remote)
        )

    def own_hosting(self, settings: UserSettings, git: Repository) -> Hosting | None:
        """Where its branches are pushed."""
        return self._hosting(settings, remotes_of(git))

    def _hosting(self, settings: UserSettings, remotes: list[Remote]) -> Hosting | None:
        for connect, address_in in FORGES.items():
            if not (address := address_in(settings)):
                continue
            if (connect, address) not in self._clients:
                self._clients[connect, address] = connect(address)
            forge = self._clients[connect, address]
            if remote := next(filter(forge.hosts, remotes), None):
                return Hosting(_on(forge, remote), forge)
        return Hosting(remotes[0], None) if remotes else None

    def age_caches(self) -> None:
        for forge in self._clients.values():
            forge.api.age_cache()

    def close(self) -> None:
        for forge in self._clients.values():
            forge.close()


def _on(forge: Forge, remote: Remote) -> Remote:
    """The repo as the forge's API and pages name it."""
    return replace(remote, path="/".join(remote.path.split("/")[-2:]), site=forge.site)
