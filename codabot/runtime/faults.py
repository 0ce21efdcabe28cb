"""Keeps a failure in one part of the bot, or in one repo, from stopping the others."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from codabot.config.secrets import redact
from codabot.service import bot_status
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)


@contextmanager
def contained(part: str, consequence: str) -> Iterator[None]:
    """Catch any error from the block, and show it in the bot's status until the block next succeeds.

    If the block is about one repo, `part` ends with that repo's key.
    """
    try:
        yield
    except Exception as error:
        expected = isinstance(error, CodaError | OSError | sqlite3.Error)
        text = redact(f"{consequence} {error if expected else repr(error)}")
        if bot_status.trouble(part, text):
            log.warning("%s", text, exc_info=None if expected else error)
    else:
        bot_status.trouble(part, None)
