"""A repo on its forge, for the work that reads or writes what people discuss there."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from codabot.config.settings import UserSettings
from codabot.forges.connect import Forges
from codabot.forges.conversation import Conversation
from codabot.forges.forge import Forge
from codabot.forges.gitea.conversation import GiteaConversation
from codabot.forges.github.conversation import GitHubConversation
from codabot.forges.remote import Remote
from codabot.loop.repo import Repo
from codabot.service.links import Mention
from codabot.tasks.errors import CodaError

CONVERSATIONS: dict[str, type[Conversation]] = {"GitHub": GitHubConversation, "Gitea": GiteaConversation}
"""By the name of each forge."""


class NoForge(CodaError):
    """The repo's remote is not on a forge that the user's settings name."""


class Elsewhere(CodaError):
    """A link is to another host or repo."""


def conversation_of(forge: Forge, repo: str) -> Conversation:
    return CONVERSATIONS[forge.name](forge.api, repo)


@dataclass(frozen=True)
class Site:
    forge: Forge
    remote: Remote

    @classmethod
    def of(cls, forges: Forges, settings: UserSettings, repo: Repo) -> "Site":
        if (hosting := forges.hosting(settings, repo.git)) is None:
            raise NoForge(
                f"{repo.name} has no remote on a forge.", "Add one with `git remote add origin URL`."
            )
        if hosting.forge is None:
            raise NoForge(
                f"{repo.name}'s remote is on {hosting.remote.host}, which is not a forge in your settings.",
                "Set `gitea.url` or `github.api_url` in your own config.yaml.",
            )
        return cls(hosting.forge, hosting.remote)

    @property
    def conversation(self) -> Conversation:
        return conversation_of(self.forge, self.remote.path)

    def require_own(self, mention: Mention) -> None:
        """Raise unless it is in this repo. No request is ever made to the address in a link."""
        site, path = urlsplit(self.remote.site), mention.path.lower()
        if mention.site and mention.site != site.netloc.lower():
            raise Elsewhere(
                f"It is on {mention.site}, and this repo is on {site.netloc}.",
                "Only this repo's issues and pull requests are read, so paste what matters.",
            )
        folder = f"{site.path.strip('/').lower()}/".lstrip("/") if mention.site else ""
        own = self.remote.path
        if path and path != folder + own.lower() and path != folder + self.forge.check(own).lower():
            raise Elsewhere(
                f"It is in {mention.path}, and this repo is {own}.",
                "Ask in that repo, with `--repo`, or paste what matters.",
            )
