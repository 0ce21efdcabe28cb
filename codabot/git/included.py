"""The ignored files that `.worktreeinclude` names, which worktrees get from the checkout."""

import re
from functools import lru_cache

from codabot.config import secrets
from codabot.git.command import Git
from codabot.git.repository import Repository

FILES_READ = 50
BYTES_READ = 100_000
_ASSIGNMENT = re.compile(r"""(?:([^=:]*)[=:])?\s*["']?(.*?)["']?,?(?:\s+#.*)?""")


def included_files(repository: Repository) -> list[str]:
    """The patterns are in gitignore's syntax."""
    patterns = repository.root / ".worktreeinclude"
    if not patterns.is_file():
        return []
    git = Git(None, repository.root)
    named = git.names("ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns}")
    ignored = git("check-ignore", "-z", "--stdin", stdin="\0".join(named), ok=(0, 1)) if named else ""
    return [name for name in ignored.split("\0") if name and (repository.root / name).is_file()]


def remember_secrets(repository: Repository) -> None:
    """Redact their values from now on, except ordinary words: a plan must be able to say `localhost`."""
    values = set()
    for name in sorted(included_files(repository), key=lambda name: name.count("/"))[:FILES_READ]:
        with (repository.root / name).open(errors="replace") as file:
            lines = [line.strip() for line in file.read(BYTES_READ).splitlines() if len(line) < 5000]
        for match in filter(None, map(_ASSIGNMENT.fullmatch, lines)):
            key, value = match[1] or "", match[2]
            ordinary = re.fullmatch(r"[A-Za-z][a-z]{0,15}|#.*", value) and not secrets.SECRET_NAME.search(key)
            if len(value) >= secrets.SHORTEST_SECRET and not ordinary and "\0" not in value:
                values.add(value)
    secrets.remember(_not_committed(repository, frozenset(values)))


@lru_cache(16)
def _not_committed(repository: Repository, values: frozenset[str]) -> frozenset[str]:
    """What the repo's own files say is no secret."""
    if not values:
        return values
    found = repository.git("grep", "-IFoh", "-f", "-", "HEAD", stdin="\n".join(values), ok=(0, 1, 128))
    return values - set(found.splitlines())
