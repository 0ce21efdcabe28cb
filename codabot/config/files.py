"""Reads a YAML settings file into a Section, and says where it is wrong."""

import contextlib
import difflib
import re
import threading
import time
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from codabot.tasks.errors import CodaError

MAX_BYTES = 256_000
SAVING_SECONDS = 0.2
"""How long a settings file may be empty or missing while an editor saves it."""
PASTED = (
    (r"^```", "this is a Markdown fence", "Delete it, and the one at the end."),
    (r"^[ \w-]*:?[ ]*\xa0", "this has a non-breaking space", "Type an ordinary space in its place."),
    (r"^ *\t", "this is indented with a tab", "Indent with spaces."),
)
S = TypeVar("S", bound=BaseModel)
Location = tuple[str | int, ...]


class SettingsError(CodaError):
    """A settings file can't be used as it is."""


def load(path: Path, section: type[S]) -> S:
    return read(path, section)[0]


def read(path: Path, section: type[S]) -> tuple[S, dict[str, Any]]:
    """The settings, and the values as they were written.

    Every scalar is read as text, so YAML can't turn `22:00` into 1320; the section converts.
    """
    lines: dict[Location, int] = {}
    root = _compose(path)
    values = None if root is None else _plain(path, root, (), lines, set())
    try:
        return section.model_validate(values or {}), values or {}
    except ValidationError as error:
        problems = [_explain(path, section, lines, problem) for problem in error.errors()[:5]]
        raise _pasted(path) or SettingsError("\n".join(problems)) from None


def _pasted(path: Path) -> SettingsError | None:
    """The error for a known mistake from pasting, which the parser's own message wouldn't explain."""
    for number, text in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        for pattern, cause, fix in PASTED:
            if re.search(pattern, text):
                return SettingsError(f"{path}:{number}: {cause}.", fix)
    return None


def _compose(path: Path) -> yaml.Node | None:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{path} is over {MAX_BYTES:,} bytes.", "Is it the right file?")
        node: yaml.Node | None = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SettingsError(f"{path} can't be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _pasted(path) or SettingsError(
            f"{path}:{line}: this is not valid YAML: {error.problem}.",
            "Indent with spaces, and put quotes around text that has `: ` in it or starts with a symbol.",
        ) from None
    except yaml.YAMLError:
        raise SettingsError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply.") from None
    return node


def _plain(path: Path, node: yaml.Node, at: Location, lines: dict[Location, int], seen: set[int]) -> Any:
    lines.setdefault(at, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if id(node) in seen:
        raise SettingsError(f"{path}:{lines[at]}: YAML aliases are not supported.", "Write the value out.")
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        items = [_plain(path, item, (*at, i), lines, seen) for i, item in enumerate(node.value)]
        return [item for item in items if item is not None]
    mapping = {}
    for key, value in node.value:
        here, line = (*at, str(key.value)), key.start_mark.line + 1
        if here in lines:
            raise SettingsError(
                f"{path}:{line}: `{key.value}` is also set on line {lines[here]}.", "Keep one."
            )
        lines[here] = line
        if (plain := _plain(path, value, here, lines, seen)) is not None:
            mapping[str(key.value)] = plain
    return mapping


def _explain(path: Path, section: type[BaseModel], lines: dict[Location, int], problem: Any) -> str:
    at: Location = problem["loc"]
    line = next((lines[at[:n]] for n in range(len(at), -1, -1) if at[:n] in lines), 1)
    names = [part for part in at if isinstance(part, str)]
    key = ".".join(names)
    if problem["type"] == "extra_forbidden":
        return f"{path}:{line}: unknown key `{key}`. {_suggest(section, names)}"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "expected `key: value` lines here"
    elif problem["type"] == "string_type" and isinstance(problem["input"], dict):
        message = "expected text; put quotes around text that has `: ` in it"
    return f"{path}:{line}: {f'`{key}`: ' if key else ''}{message}."


def _suggest(section: type[BaseModel], names: list[str]) -> str:
    known = list(keys(section))
    beside = [key[-1] for key in known if list(key[:-1]) == names[:-1]]
    if not beside and names[:2] == ["agents", "acp"]:  # the third is a name that the user chose
        beside = [key[-1] for key in known if list(key[:-1]) == names[:2]]
    typed = names[-1].lower().replace("-", "_")
    close = difflib.get_close_matches(typed, beside, n=1) or [".".join(k) for k in known if k[-1] == typed]
    if close:
        return f"Did you mean `{close[0]}`?"
    return f"This file takes: {', '.join(beside)}." if beside else "See docs/reference/settings.md."


def keys(section: type[BaseModel], at: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key under a section, outermost first."""
    for name, field in section.model_fields.items():
        here = (*at, field.alias or name)
        yield here
        for inner in sections_in(field.annotation):
            yield from keys(inner, here)


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from sections_in(argument)


class LiveFile(Generic[S]):
    """A settings file that follows edits. A broken edit keeps the last good values and sets `error`."""

    def __init__(self, path: Path, section: type[S]) -> None:
        self.path = path
        self.error: SettingsError | None = None
        self._section = section
        self._value: S | None = None
        self._written: dict[str, Any] = {}
        self._stamp: tuple[int, ...] | None = None
        self._lock = threading.Lock()

    def get(self) -> S:
        """Raises SettingsError only if the file has never been good."""
        with self._lock:
            if (stamp := self._read_stamp()) != self._stamp:
                if self._stamp and self._stamp[-1] and not (stamp and stamp[-1]):
                    time.sleep(SAVING_SECONDS)
                    stamp = self._read_stamp()
                self._stamp = stamp
                try:
                    (self._value, self._written), self.error = read(self.path, self._section), None
                except SettingsError as error:
                    self.error = error
            if self._value is None:
                raise SettingsError(str(self.error))
            return self._value

    def written(self) -> dict[str, Any]:
        """The last good values as they were written. They are empty if there is no file."""
        self.get()
        return self._written

    def _read_stamp(self) -> tuple[int, ...]:
        try:
            stat = self.path.stat()
        except OSError:
            return ()
        return (stat.st_ino, stat.st_mtime_ns, stat.st_size)


def problems(files: Iterable[LiveFile[Any]]) -> dict[Path, str]:
    """Which of these files are broken now, and what is wrong with each."""
    found = {}
    for file in files:
        with contextlib.suppress(CodaError):
            file.get()
        if file.error:
            found[file.path] = str(file.error)
    return found
