"""The verbs that Slack and the terminal share. Every module here is loaded, and adds its own.

`status` loads them all, so each imports what is heavy inside its functions.
"""

import importlib
import pkgutil

from codabot.service.verbs.verb import VERBS

__all__ = ["VERBS"]

for _name in dict.fromkeys(["create", "decide", "view", *(m.name for m in pkgutil.iter_modules(__path__))]):
    importlib.import_module(f"{__name__}.{_name}")
