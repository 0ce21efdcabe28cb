"""Fills templates. Whatever they print is escaped and redacted, unless it was built as markup."""

from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from markupsafe import Markup

from codabot.config.secrets import redact
from codabot.service import artifacts, attachments, reading, wording
from codabot.service.changed_files import digest
from codabot.service.log import uncoloured
from codabot.service.view import Sign
from codabot.tasks.basics import utcnow
from codabot.web import part_graph, prose
from codabot.web.guard import is_browsing
from codabot.web.highlight import spelt_out

ICONS: dict[Sign, str] = {
    "plan": "file",
    "asking": "alert",
    "blocked": "alert",
    "working": "pause",
    "paused": "pause",
    "ready": "check",
    "doubtful": "alert",
    "failed": "cross",
    "merged": "merge",
    "done": "chat",
    "rejected": "cross",
    "cancelled": "cross",
}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    def here(**changes: object) -> str:
        """This address, with some of its query changed. Any change leads back to the first page."""
        return url(quote(request.scope["path"]), **{**request.query_params, "offset": "", **changes})

    theme = request.cookies.get("coda-theme")
    shared = {"here": here, "theme": theme if theme in ("light", "dark") else "", "now": utcnow()}
    return HTMLResponse(_templates().get_template(template).render(shared | values), status)


def go_to(request: Request, address: str) -> Response:
    """The answer to a form. The page's script sends forms itself, so that an error loses no text."""
    return RedirectResponse(address, 303) if is_browsing(request) else JSONResponse({"location": address})


def url(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, safe="/")
    return f"{path}?{given}" if given else path


def task_url(repo: str, task_id: str, tab: str = "") -> str:
    return f"/ui/tasks/{repo}/{quote(task_id)}{f'/{tab}' if tab else ''}"


def note_url(repo: str, path: str) -> str:
    return f"/ui/knowledge/{repo}/{quote(path)}"


def _moment(at: datetime, kind: str = "ago") -> Markup:
    """A `time` element. The page's script rewords it as time passes, so the HTML stays the same."""
    local = at.astimezone()
    year = "" if local.year == utcnow().astimezone().year else f" {local.year},"
    return Markup('<time datetime="{}" title="{}" data-as="{}">{}</time>').format(
        at.isoformat(timespec="seconds"),
        f"{local:%Y-%m-%d %H:%M:%S}",
        kind,
        f"{local:%b} {local.day},{year} {local:%H:%M}",
    )


def _shown(value: object) -> object:
    return redact(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("codabot.web"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {function.__name__: function for function in (url, task_url, note_url)}
    environment.globals |= {"wording": wording, "ICONS": ICONS, "image_type": artifacts.image_type}
    environment.globals |= {
        "attachments": attachments,
        "part_rows": part_graph.rows,
        "way_to_send": reading.way_to_send,
        "note_link": lambda repo: partial(note_url, repo),
    }
    environment.filters |= {
        "digest": digest,
        "prose": prose.prose,
        "line": prose.line,
        "without_title": prose.without_title,
        "spelt_out": spelt_out,
        "uncoloured": uncoloured,
        "unmarked": prose.unmarked,
        "moment": _moment,
    }
    return environment
