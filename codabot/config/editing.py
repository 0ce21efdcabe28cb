"""Changes single entries of files that people write by hand, and leaves every other byte alone."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import parse_stream

from codabot.tasks.errors import CodaError

Keys = tuple[str, ...]
Value = str | list[str]


def read(path: Path) -> str:
    """A file's text with its own line endings, or nothing if there is no file."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise CodaError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def with_lines(text: str, lines: list[str]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    unfinished = newline if lines and text and not text.endswith("\n") else ""
    return text + unfinished + "".join(line + newline for line in lines)


def with_variables(text: str, values: Mapping[str, str]) -> str:
    """A `.env` file with these variables set. The values must need no quoting."""
    kept, missing = [], dict(values)
    for binding in parse_stream(io.StringIO(text, newline="")):
        original, name = binding.original.string, (binding.key or "").upper()
        if name in values and binding.value != values[name]:
            before, after = original.removesuffix(original.lstrip()), original.removeprefix(original.rstrip())
            export = "export " if "export " in original.split("=")[0] else ""
            original = f"{before}{export}{name}={values[name]}{after}"
        missing.pop(name, None)
        kept.append(original)
    return with_lines("".join(kept), [f"{name}={value}" for name, value in missing.items()])


def with_settings(path: Path, changes: Mapping[Keys, Value]) -> str:
    """A valid settings file's text, with each text value set and each list added to."""
    text = read(path)
    for keys, value in changes.items():
        try:
            edited = _spliced(text, keys, value)
            faithful = plain(yaml.compose(edited)) == _merged(plain(yaml.compose(text)), keys, value)
        except yaml.YAMLError:
            faithful = False
        if not faithful:
            raise CodaError(
                f"{path} is laid out in a way that codabot can't add to.",
                f"Set `{'.'.join(keys)}` to {_inline(value)} yourself.",
            )
        text = edited
    return text


def _spliced(text: str, keys: Keys, value: Value) -> str:
    node: yaml.Node | None = yaml.compose(text)
    if node is None or (plain(node) is None and not node.value):
        return with_lines(text, _block(keys, value, 0))
    indent = 0
    while keys and isinstance(node, yaml.MappingNode):
        if (pair := next((pair for pair in node.value if pair[0].value == keys[0]), None)) is None:
            if node.flow_style:
                return _in_brackets(text, node, _inline(_merged(None, keys, value))[1:-1])
            return _below(text, node, _block(keys, value, node.value[0][0].start_mark.column))
        keys, indent, node = keys[1:], pair[0].start_mark.column + 2, pair[1]
    assert node is not None
    if isinstance(node, yaml.SequenceNode):
        if node.flow_style:
            return _in_brackets(text, node, _inline(value)[1:-1])
        return _below(text, node, [f"{' ' * node.start_mark.column}- {_scalar(item)}" for item in value])
    start, end = node.start_mark.index, node.end_mark.index
    if keys and start == end:
        return _below(text, node, _block(keys, value, indent))
    space = " " if start == end else ""
    return text[:start] + space + _inline(_merged(plain(node), keys, value)) + text[end:]


def _in_brackets(text: str, node: yaml.Node, entry: str) -> str:
    at = _end(node.value[-1]) if node.value else node.start_mark.index + 1
    comma = ", " if node.value else ""
    return text[:at] + comma + entry + text[at:]


def _below(text: str, node: yaml.Node, lines: list[str]) -> str:
    at = text.find("\n", _end(node) - 1) + 1 or len(text)
    return with_lines(text[:at], lines) + text[at:]


def _end(item: Any) -> int:
    """Where the last value in a node, or in a key and value pair, ends. Comments may follow."""
    node = item[1] if isinstance(item, tuple) else item
    nested = isinstance(node, yaml.CollectionNode) and not node.flow_style
    return _end(node.value[-1]) if nested else int(node.end_mark.index)


def _block(keys: Keys, value: Value, indent: int) -> list[str]:
    head = f"{' ' * indent}{keys[0]}:"
    if keys[1:]:
        return [head, *_block(keys[1:], value, indent + 2)]
    if isinstance(value, list):
        return [head, *(f"{' ' * indent}  - {_scalar(item)}" for item in value)]
    return [f"{head} {_scalar(value)}"]


def _scalar(text: str) -> str:
    bare = re.fullmatch(r"[\w./~][\w ./~=$&@'\"\[\],-]*(?<! )", text) and text.lower() not in ("~", "null")
    return text if bare else json.dumps(text, ensure_ascii=False)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False) if re.search(r"[\[\],]", value) else _scalar(value)


def plain(node: yaml.Node | None) -> Any:
    """A document's values, with every scalar as text."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [plain(item) for item in node.value]
    return None if node is None or node.tag.endswith(":null") else node.value


def _merged(old: Any, keys: Keys, value: Value) -> Any:
    if keys:
        return (old or {}) | {keys[0]: _merged((old or {}).get(keys[0]), keys[1:], value)}
    return [*([old] if isinstance(old, str) else old or []), *value] if isinstance(value, list) else value
