"""What a git remote's address says: its host, its repo and its web site."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from codabot.git.repository import Repository

_ADDRESS = re.compile(
    r"""(?: (?P<scheme>https?|ssh|git):// (?:[^/]*@)? (?P<host>[\w.-]+) (?P<port>:\d+)? /
          | (?:[^/@:]+@)? (?P<scp_host>[\w.-]+) : (?!//) /? )
        (?P<path>[\w~][\w.~%-]* (?:/\.?[\w~%-][\w.~%-]*)+) /?""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
NEW_REQUEST = {
    "gitlab": "/-/merge_requests/new?merge_request%5Bsource_branch%5D={branch}"
    "&merge_request%5Btarget_branch%5D={base}",
    "bitbucket.org": "/pull-requests/new?source={branch}&dest={base}",
    **dict.fromkeys(("github", "codeberg", "gitea", "forgejo"), "/compare/{base}...{branch}"),
}
"""By a part of the host's name, the page that starts a review."""


@dataclass(frozen=True)
class Remote:
    """A repo on another machine. `site` is the address at which people browse its host."""

    host: str
    path: str
    site: str

    def link(self, base: str, branch: str, forge_name: str = "") -> str:
        """Where a person opens the pull request, or the repo's own page on a forge that isn't known."""
        name = forge_name.lower() or self.host
        page = next((page for part, page in NEW_REQUEST.items() if part in name), "")
        return f"{self.site}/{self.path}{page.format(base=quote(base), branch=quote(branch))}"


def parse(address: str) -> Remote | None:
    """None for a folder on this machine."""
    if (found := _ADDRESS.fullmatch(address.strip())) is None:
        return None
    host = (found["host"] or found["scp_host"]).lower()
    host = {"ssh.github.com": "github.com", "www.github.com": "github.com"}.get(host, host)
    web = (found["scheme"] or "").lower().startswith("http")
    site = f"{found['scheme'].lower()}://{host}{found['port'] or ''}" if web else f"https://{host}"
    path = found["path"].removesuffix(".git")
    return Remote(host, path, site)


def remotes_of(git: Repository) -> list[Remote]:
    """The remote's address as `insteadOf` rewrites it, and as it is written. Either may be an alias."""
    if git.remote is None:
        return []
    addresses = (git.git("remote", "get-url", "--push", git.remote), git.setting(f"remote.{git.remote}.url"))
    return [remote for address in addresses if (remote := parse(address))]
