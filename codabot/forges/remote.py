"""What a git remote's address says: its host, its repo and its web site."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, urlsplit

from codabot.forges import ssh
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
    by_web: bool = False
    """Git reaches it over HTTP, so `site` is known and not guessed."""

    def is_at(self, host: str, port: int | None) -> bool:
        """Another port of the same host is another site. SSH has a port of its own, which tells nothing."""
        usual = (None, 80, 443)
        own = urlsplit(self.site).port
        return self.host == host and (not self.by_web or own == port or (own in usual and port in usual))

    def link(self, base: str, branch: str, forge_name: str = "") -> str:
        """Where a person opens the pull request, or the repo's own page on a forge that isn't known."""
        name = forge_name.lower() or self.host
        page = next((page for part, page in NEW_REQUEST.items() if part in name), "")
        return f"{self.site}/{self.path}{page.format(base=quote(base), branch=quote(branch, safe='/:'))}"


def parse(address: str) -> Remote | None:
    """None for a folder on this machine."""
    if (found := _ADDRESS.fullmatch(address.strip())) is None:
        return None
    if int((found["port"] or ":0")[1:]) > 65535:
        return None
    host = _usual_name(found["host"] or found["scp_host"])
    web = (found["scheme"] or "").lower().startswith("http")
    site = f"{found['scheme'].lower()}://{host}{found['port'] or ''}" if web else f"https://{host}"
    path = found["path"].removesuffix(".git")
    return Remote(host, path, site, web)


def remotes_of(git: Repository, name: str | None = None) -> list[Remote]:
    """What a remote's address may stand for, the likeliest first. It may be an alias of git's or SSH's."""
    if (name := name or git.remote) is None:
        return []
    use = ["--push"] if name == git.remote else []  # a fork's parent is only fetched from
    addresses = (git.git("remote", "get-url", *use, name), git.setting(f"remote.{name}.url"))
    return [remote for address in dict.fromkeys(addresses) for remote in _meanings(git, address)]


def _meanings(git: Repository, address: str) -> list[Remote]:
    if (written := parse(address)) is None:
        return []
    found = _ADDRESS.fullmatch(address.strip())
    if found is None or (found["scheme"] or "ssh").lower() != "ssh":
        return [written]
    host = _usual_name(ssh.host_name(git, found["host"] or found["scp_host"]))
    resolved = replace(written, host=host, site=f"https://{host}")
    is_another_way_in = host.endswith(f".{written.host}") or not re.search("[a-z]", host)
    return [written, resolved] if is_another_way_in and "." in written.host else [resolved, written]


def _usual_name(host: str) -> str:
    host = host.lower()
    return {"ssh.github.com": "github.com", "www.github.com": "github.com"}.get(host, host)
