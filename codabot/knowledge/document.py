"""One markdown document, read the same however it was written or saved."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import frontmatter

from codabot.config.knowledge import KnowledgeSettings
from codabot.knowledge import header
from codabot.knowledge.header import with_keys
from codabot.tasks.errors import CodaError

__all__ = ["Document", "parse", "read", "render", "slug", "with_body", "with_keys"]

Kind = Literal["solution", "plan", "brainstorm", "doc"]
KINDS: tuple[Kind, ...] = ("solution", "plan", "brainstorm", "doc")
LONGEST_TITLE = 300

_SPELLINGS = {
    "completed": "complete done finished implemented shipped merged resolved solved fixed closed",
    "active": "in-progress inprogress wip ongoing started open current",
    "draft": "drafted proposed proposal",
    "review": "in-review under-review needs-review ready-for-review",
    "approved": "accepted",
    "blocked": "on-hold",
    "rejected": "declined wontfix",
    "cancelled": "canceled abandoned dropped",
    "superseded": "superceded replaced obsolete deprecated",
}
_STATUSES = {word: status for status, words in _SPELLINGS.items() for word in (status, *words.split())}
_HEADING_OR_FENCE = re.compile(r"^ {0,3}(?:(`{3,}|~{3,})|#{1,6}[ \t]+(\S.*)|([^\s=].*)\n=+[ \t]*$)", re.M)
_UNACCENTED = str.maketrans(
    {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"}
)


class Refused(CodaError):
    """A file that codabot won't read as a document."""

    def __init__(self, path: str, reason: str, fix: str, line: int = 1) -> None:
        super().__init__(f"{path}{f':{line}' if line > 1 else ''}: {reason}.", fix)
        self.reason = reason
        self.line = line


@dataclass(frozen=True)
class Document:
    """A parsed document.

    `meta` has lower-case keys and scalars as text. `problem` is any fault in its YAML.
    """

    path: str
    title: str
    kind: Kind
    category: str
    tags: list[str]
    status: str
    meta: dict[str, Any]
    body: str
    problem: str = ""
    problem_line: int = 0

    @property
    def superseded(self) -> bool:
        return self.status == "superseded" or bool(self.meta.get("superseded_by"))


def parse(path: str, text: str, settings: KnowledgeSettings | None = None) -> Document:
    """Parse a document without raising.

    Of bad frontmatter, what can be read is kept, and `problem` is set.
    """
    text = unix(text)
    try:
        return parse_or_refuse(path, text, settings or _defaults())
    except Refused as refusal:
        span = header.locate(text)
        body = text[span.body if span else 0 :]
        return _document(path, {}, body, settings or _defaults(), refusal.reason, refusal.line)


def read(
    file: Path, path: str, settings: KnowledgeSettings | None = None, errors: str = "strict"
) -> Document:
    """Read and parse `file`, which the repo knows as `path`. Raises Refused."""
    settings = settings or _defaults()
    return parse_or_refuse(path, unix(read_text(file, path, settings.max_file_bytes, errors)), settings)


def read_text(file: Path, path: str, limit: int, errors: str = "strict") -> str:
    """The file as it was saved, with any BOM and its own line endings."""
    try:
        if file.stat().st_size > limit:
            fix = "Split it, or raise `knowledge.max_file_bytes`."
            raise Refused(path, f"the file is over {limit:,} bytes", fix)
        text = (data := file.read_bytes()).decode("utf-8", errors)
    except OSError as error:
        raise Refused(
            path, f"the file can't be read: {error.strerror}", "Check its name and owner."
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(path, "this is not UTF-8 text", "Save it as UTF-8.", line) from None
    if "\0" in text:
        raise Refused(path, "this is not UTF-8 text: it holds NUL bytes", "Save it as UTF-8.")
    return text


def render(meta: Mapping[str, Any], body: str) -> str:
    post = frontmatter.Post(body.strip("\n"))
    post.metadata.update(meta)
    return f"{frontmatter.dumps(post, Dumper=header.Dumper, **header.STYLE)}\n"


def with_body(text: str, body: str) -> str:
    """Replace the body. The frontmatter stays byte for byte, and the file keeps its line endings."""
    span = header.locate(text)
    newline = found[0] if (found := header.NEWLINE.search(text)) else "\n"
    above = text[: span.body].rstrip("\r\n") + newline * 2 if span else ""
    return above + f"{unix(body).strip()}\n".replace("\n", newline)


def slug(text: str, limit: int = 48) -> str:
    """Lower-case ASCII words joined by `-`, cut at a word. Empty if nothing is left."""
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_UNACCENTED)
    joined = "-".join(re.findall(r"[a-z0-9]+", re.sub(r"[\u0300-\u036f'’]", "", letters)))
    if len(joined) <= limit:
        return joined
    return joined[: limit + 1].rpartition("-")[0] or joined[:limit]


def status_of(spelling: str) -> str:
    """`✅ Done (2026-01-02)` is `completed`. A status that is not known keeps its own words."""
    words = re.findall(r"[^\W\d_]+", re.split(r"[(,;:—–]| - ", spelling.casefold())[0])
    whole = "-".join(words)
    if whole.startswith("superseded-by"):
        return "superseded"
    return _STATUSES.get(whole, whole)


def label(text: str) -> str:
    """One spelling for a tag or a category: `Build Errors` and `build_errors` are `build-errors`."""
    return re.sub(r"[\s_]+", "-", unicodedata.normalize("NFC", text).strip(" \t#[]'\"/").casefold())


def texts(value: Any) -> Iterator[str]:
    """Every scalar in a frontmatter value."""
    if isinstance(value, str):
        yield value
    elif value:
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)


def place_of(path: str, settings: KnowledgeSettings) -> tuple[Kind, str]:
    """A path's kind, and the folder that stands in for a missing category."""
    homes: dict[str, Kind] = {
        settings.solutions: "solution",
        settings.plans: "plan",
        settings.brainstorms: "brainstorm",
    }
    home = max((folder for folder in homes if path.startswith(f"{folder}/")), key=len, default="")
    folders = path.split("/")[:-1]
    below = folders[home.count("/") + 1 :] if home == settings.solutions else []
    return homes.get(home, "doc"), next(iter(below or folders[-1:]), "")


@cache
def _defaults() -> KnowledgeSettings:
    return KnowledgeSettings()


def unix(text: str) -> str:
    """The text without a BOM, and with Unix line endings."""
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def parse_or_refuse(path: str, text: str, settings: KnowledgeSettings) -> Document:
    """Like `parse`, for text that is already `unix`, but it raises Refused for YAML aliases."""
    if (span := header.locate(text)) is None:
        if header.is_unclosed(text):
            return _document(path, {}, text, settings, "the frontmatter has no closing `---`", 1)
        return _document(path, {}, text, settings)
    source, body = text[span.start : span.end], text[span.body :]
    first = text.count("\n", 0, span.start) + 1
    if len(source) > header.MAX_CHARACTERS:
        raise Refused(
            path, f"the frontmatter is over {header.MAX_CHARACTERS:,} characters", "Move text to the body."
        )
    try:
        try:
            return _document(path, header.load(source), body, settings)
        except header.Alias:
            raise
        except header.Invalid as error:
            problem = f"the frontmatter is not valid YAML: {error}"
            return _document(path, header.salvage(source), body, settings, problem, first + error.line)
    except header.Alias as alias:
        raise Refused(path, str(alias), "Write the value out.", first + alias.line) from None


def _document(
    path: str, meta: dict[str, Any], body: str, settings: KnowledgeSettings, problem: str = "", line: int = 0
) -> Document:
    meta = {key.lower(): value for key, value in meta.items()}
    kind, folder = place_of(path, settings)
    title = " ".join(texts(meta.get("title"))).strip() or _heading(body) or Path(path).stem
    tags = (label(tag) for text in texts(meta.get("tags")) for tag in re.split(r"[,;]|\s#", text))
    return Document(
        path=path,
        title=unicodedata.normalize("NFC", " ".join(title.split()))[:LONGEST_TITLE],
        kind=kind,
        category=label(next(texts(meta.get("category")), "")).rpartition("/")[2] or label(folder),
        tags=list(dict.fromkeys(filter(None, tags))),
        status=status_of(next(texts(meta.get("status")), "")),
        meta=meta,
        body=body.lstrip("\n").rstrip(),
        problem=problem,
        problem_line=line,
    )


def _heading(body: str) -> str:
    fence = ""
    for match in _HEADING_OR_FENCE.finditer(body):
        if match[1]:
            fence = "" if fence and match[1].startswith(fence) else fence or match[1]
        elif not fence:
            return re.sub(r"\s#+$", "", (match[2] or match[3]).strip())
    return ""
