"""Finds the forge that hosts a repo. Its address and token come from the user's files, never the repo's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from codabot.config.settings import UserSettings
from codabot.forges.forge import Forge
from codabot.forges.gitea.forge import Gitea
from codabot.forges.github.forge import GitHub
from codabot.forges.remote import Remote, remotes_of
from codabot.git.repository import Repository

FORGES: dict[Callable[[str], Forge], Callable[[UserSettings], str | None]] = {
    Gitea: lambda settings: settings.gitea.url,
    GitHub: lambda settings: settings.github.api_url,
}
"""Each kind of forge, and its address in the user's settings."""


@dataclass(frozen=True)
class Hosting:
    """Where a repo's remote is. `forge` is None on a site whose API codabot isn't set up to use."""

    remote: Remote
    forge: Forge | None

    def link(self, base: str, branch: str) -> str:
        return self.remote.link(base, branch, self.forge.name if self.forge else "")


class Forges:
    """Keeps one client for each forge, so that all repos share its cache and its rate limit."""

    def __init__(self) -> None:
        self._clients: dict[tuple[object, str], Forge] = {}

    def hosting(self, settings: UserSettings, git: Repository) -> Hosting | None:
        """None if the repo has no remote, or one that is a folder on this machine."""
        remotes = remotes_of(git)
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
            forge.age_cache()

    def close(self) -> None:
        for forge in self._clients.values():
            forge.close()


def _on(forge: Forge, remote: Remote) -> Remote:
    """The repo as the forge's API and pages name it."""
    return replace(remote, path="/".join(remote.path.split("/")[-2:]), site=forge.site)
