"""The bot's own log: JSON lines, rotated, with the task's id and without secrets."""

import json
import logging
import sys
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from codabot.config.secrets import redact

MAX_BYTES = 5_000_000
OLD_FILES = 4


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "task": getattr(record, "task", None),
            "message": redact(record.getMessage()),
        }
        if record.exc_info:
            line["traceback"] = redact(self.formatException(record.exc_info))
        return json.dumps(line)


class Brief(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
        parts = (
            self.formatTime(record, "%H:%M:%S"),
            getattr(record, "task", ""),
            record.getMessage() + cause,
        )
        return redact("  ".join(filter(None, parts)))


def log_to(path: Path) -> None:
    """Log everything to a file, and codabot's own messages to the terminal as well."""
    path.touch(0o600)
    file = RotatingFileHandler(path, maxBytes=MAX_BYTES, backupCount=OLD_FILES)
    file.setFormatter(JsonLines())
    terminal = logging.StreamHandler(sys.stderr)
    terminal.setFormatter(Brief())
    terminal.addFilter(lambda record: not getattr(record, "routine", False))
    logging.basicConfig(level=logging.WARNING, handlers=[file], force=True)
    logging.getLogger("codabot").setLevel(logging.INFO)
    logging.getLogger("codabot").addHandler(terminal)
    logging.raiseExceptions = False
