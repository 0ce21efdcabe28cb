"""The secret that opens the page and the API, and the links and cookies that are made from it."""

import hmac
import secrets
from datetime import datetime, timedelta
from urllib.parse import urlencode

from codabot.config import paths
from codabot.config.secrets import remember
from codabot.service import bot_status
from codabot.state.disk import locked, private_dir, write_whole
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError

LINK_LIFE = timedelta(minutes=10)
SHORTEST = 20
_REMEMBERED = timedelta(days=1)
"""How long after its expiry a used ticket is still known, in case the clock is set back."""


def token() -> str:
    """Made on first use. It is read each time, so deleting the file signs everyone out at once."""
    if not (found := _read()):
        with locked(paths.state_dir() / "web-token.lock"):
            if not (found := _read()):
                write_whole(paths.web_token_file(), f"{(found := secrets.token_urlsafe(32))}\n".encode())
    remember([found])
    return found


def cookie_value() -> str:
    """The cookie's value. It isn't the token itself, since browsers send a cookie to every port of a host."""
    return _sign("cookie")


def ticket(now: datetime) -> str:
    """What a link carries in place of the token, as links show in process lists and browser history."""
    claim = f"{int((now + LINK_LIFE).timestamp())}.{secrets.token_hex(8)}"
    return f"{claim}.{_sign(f'ticket {claim}')}"


def spend(given: str, now: datetime) -> bool:
    """Use up a ticket, if it is good. A file records that until it expires, so a restart doesn't renew it."""
    if not _is_good(given, now):
        return False
    folder = private_dir(paths.state_dir() / "used-links")
    try:
        (folder / given.rpartition(".")[0]).touch(0o600, exist_ok=False)
    except FileExistsError:
        return False
    for used in folder.iterdir():
        expiry = used.name.partition(".")[0]
        if expiry.isdecimal() and int(expiry) < (now - _REMEMBERED).timestamp():
            used.unlink(missing_ok=True)
    return True


def _is_good(given: str, now: datetime) -> bool:
    claim, _, signature = given.rpartition(".")
    return same(signature, _sign(f"ticket {claim}")) and int(claim.partition(".")[0]) >= now.timestamp()


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def signed_in_url(page: str = "/ui") -> str:
    """A link to the running bot's page that signs one browser in."""
    if (bot := bot_status.running()) is None:
        raise CodaError("codabot isn't running, and it serves the page.", "Run `codabot start` first.")
    if bot.url is None:
        raise CodaError(bot.troubles.get("web", "codabot is still starting. Try again in a moment."))
    return f"{bot.url}/sign-in?{urlencode({'ticket': ticket(utcnow()), 'next': page}, safe='/')}"


def _sign(claim: str) -> str:
    return hmac.new(token().encode(), claim.encode(), "sha256").hexdigest()[:40]


def _read() -> str:
    try:
        text = paths.web_token_file().read_text("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        return ""
    return text if len(text) >= SHORTEST else ""
