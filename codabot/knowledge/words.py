"""Text as the index holds it, and typed text as FTS5 phrases that can never be query syntax."""

import re
import unicodedata

MAX_CHARACTERS = 20_000
MAX_TERMS = 200
STOPWORDS = frozenset(
    """a about after all also an and any are as at be because been before being both but by can could did
    do does each for from had has have he her his how i if in into is it its just may me more most must my
    no nor not of on once only or other our out over same she should so some such than that the their them
    then there these they this those through to too under until up us very was we were what when where
    which while who why will with would you your s t""".split()  # noqa: SIM905
)

_ASCII = bytes(range(128))
_GAP = "\u200b"  # ends a token
_SIGN = {"+": "\ue000", "#": "\ue001"}  # private-use characters are part of a token
_UNSPACED = "\u1100-\u11ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = re.compile(f"([{_UNSPACED}]+)")
_WORD = re.compile(r"(?:[^\W_]|[\ue000\ue001])+")
_PLUSES = re.compile(r"\+\+(?<=\b[CcGg]\+\+)")
_SHARP = re.compile(r"#(?<=\b[CcFf]#)(?!\w)")
_MARKS = str.maketrans("", "", _GAP + "".join(_SIGN.values()))
_EXTENSION = re.compile(
    r"\.(?:mdx?|[cm]?[jt]sx?|pyi?|rb|erb|go|rs|java|kts?|scala|swift|[chm]|cc|[ch]pp|cs|php|exs?|clj|hs|lua|dart"
    r"|zig|vue|svelte|astro|s?css|html|sql|prisma|graphql|proto|tf|nix|sh|ps1|json|ya?ml|toml|xml|ini|gradle)"
    r"(?![\w(-]|\.\w)"
)
_STEM = re.compile(r"[\w.-]{1,200}")


def indexable(text: str) -> str:
    """The text with invisible marks that make each CJK character a token, and tell `C++` from `C`."""
    # Most documents are ASCII but for a few arrows and emoji, which a look at those alone shows quickly.
    rare = set(text.encode(errors="ignore").translate(None, _ASCII).decode())
    if any(char.isalnum() or unicodedata.combining(char) for char in rare):
        text = unicodedata.normalize("NFKC", text)
        text = _RUN.sub(lambda run: f"{_GAP}{_GAP.join(run[0])}{_GAP}", text)
    return _SHARP.sub(f"{_SIGN['#']}#", _PLUSES.sub(f"{_SIGN['+']}++", text))


def readable(text: str) -> str:
    return text.translate(_MARKS)


def phrases(text: str) -> list[str]:
    """What a person typed, split at spaces only, so that `ENG-123` and `src/app.py` each stay whole."""
    typed = [" ".join(_WORD.findall(indexable(part).lower())) for part in text[:MAX_CHARACTERS].split()]
    distinct = list(dict.fromkeys(filter(None, typed)))
    return ([phrase for phrase in distinct if phrase not in STOPWORDS] or distinct)[:MAX_TERMS]


def terms(text: str) -> list[str]:
    """Every word that carries meaning, in order. Text without spaces gives each pair of neighbours."""
    found: list[str] = []
    for number, part in enumerate(_RUN.split(unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]))):
        if number % 2:
            found += [" ".join(part[at : at + 2]) for at in range(max(len(part) - 1, 1))]
        else:
            found += [word for word in _WORD.findall(indexable(part).lower()) if word not in STOPWORDS]
    return found


def query(parts: list[str], operator: str = "OR") -> str:
    """Join phrases into an FTS5 query.

    They hold only letters, digits and spaces, so quoting them is enough.
    """
    return f" {operator} ".join(f'"{part}"' for part in parts)


def mentions(text: str) -> set[str]:
    """The names of the files that a text mentions, without their folders, which change more often."""
    # Finding each extension and reading back from it is several times faster than trying every word.
    backwards = text[::-1]
    return {
        stem[0][::-1] + extension[0]
        for extension in _EXTENSION.finditer(text)
        if (stem := _STEM.match(backwards, len(text) - extension.start()))
    }


def storable(text: str) -> str:
    """The text without bytes that aren't UTF-8, which a terminal can pass and SQLite refuses."""
    return text.encode(errors="replace").decode()


def file_name(path: str) -> str:
    return storable(path).strip().rstrip("/").rpartition("/")[2]
