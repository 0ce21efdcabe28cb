"""The form of a repo's commit messages: what goes around a subject's text, and which trailers follow."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

KEY = r"\b[A-Z][A-Z0-9_]+-\d+\b"
"""An issue's key, such as ENG-1."""
REFERENCE = rf"{KEY}|#\d+"
_NO_PROJECTS = r"(?!(?:UTF|SHA|ISO|RFC|CVE|PEP|AES|HTTP|TLS|GPT)-)"
_BARE = rf"{_NO_PROJECTS}{KEY}|#\d+"
_EMOJI = r":\w+:|[^\x00-\x7f\w\s]{1,4}"
_LEADING = rf"(?:\[[^\]]+\]|\((?:{REFERENCE})\)|{_BARE}|{_EMOJI})(?::| [-|])? +"
_TRAILING = rf" +(?:\[(?:[^\]\s]+|[^\]]*{KEY}[^\]]*)\]|\((?:\w+:? )?(?:{REFERENCE})\)|{_BARE})"
_SUBJECT = re.compile(
    rf"(?P<before>(?:{_LEADING}){{0,3}})(?:(?P<type>[\w/.-]+)(?P<scope>\([^)]*\))?!?: +)?"
    rf"(?P<between>(?:{_LEADING}){{0,3}})(?P<text>.*?)(?P<after>(?:{_TRAILING}){{0,3}})"
)
_PULL_REQUEST = re.compile(r" \(#\d+\)$")
_TRAILER = re.compile(r"^[A-Za-z][A-Za-z0-9-]*: +\S.*(\n[ \t]+\S.*)*", re.MULTILINE)
_PERSON = re.compile(r"[\w-]+-by: *\S.*", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    """A subject in its parts, as in `[before] type(scope): [between] text [after]`."""

    before: str = ""
    type: str = ""
    scope: str = ""
    between: str = ""
    text: str = ""
    after: str = ""

    @staticmethod
    def parse(line: str) -> "Subject":
        found = _SUBJECT.fullmatch(" ".join(line.split())[:300])
        assert found is not None
        return Subject(**found.groupdict(""))

    @property
    def shape(self) -> tuple[bool, ...]:
        """Which parts it has around its text, the scope aside."""
        return tuple(map(bool, (self.before, self.type, self.between, self.after)))

    def __str__(self) -> str:
        label = f"{self.type}{self.scope}: " if self.type else ""
        return f"{self.before}{label}{self.between}{self.text}{self.after}"

    def saying(self, text: str) -> "Subject":
        """The same form around other text, which takes on this text's initial case and full stop."""
        first, space, rest = text.partition(" ")
        if self.text[:1].islower():
            first = first.lower()
        stop = "." if self.text.endswith(".") and not text.endswith(".") else ""
        return replace(self, text=f"{first}{space}{rest}{stop}")

    def about(self, issue: str) -> "Subject":
        """The same form for another issue. With no key, the parts that named one are dropped."""

        def changed(part: str, piece: str) -> str:
            def one(found: re.Match[str]) -> str:
                if issue and re.search(KEY, found[0]):
                    return re.sub(KEY, lambda _: issue, found[0])
                return "" if re.search(REFERENCE, found[0]) else found[0]

            return re.sub(piece, one, part)

        return replace(
            self,
            before=changed(self.before, _LEADING),
            scope=changed(self.scope, r".+"),
            between=changed(self.between, _LEADING),
            after=changed(self.after, _TRAILING),
        )


@dataclass(frozen=True)
class History:
    """What a repo's latest messages, newest first, have in common."""

    messages: Sequence[str]

    @property
    def subjects(self) -> list[Subject]:
        """Without the number that a forge adds when it merges."""
        return [Subject.parse(_PULL_REQUEST.sub("", subject_of(message))) for message in self.messages]

    @property
    def has_convention(self) -> bool:
        return self._is_most([any(subject.shape) for subject in self.subjects])

    @property
    def usual(self) -> Subject:
        """The newest subject of the commonest shape. It has a scope only if most do."""
        if not self.has_convention:
            return Subject()
        subjects = [subject for subject in self.subjects if any(subject.shape)]
        shape = Counter(subject.shape for subject in subjects).most_common(1)[0][0]
        alike = [subject for subject in subjects if subject.shape == shape]
        scoped = [subject for subject in alike if subject.scope]
        return scoped[0] if len(scoped) * 2 > len(alike) else replace(alike[0], scope="")

    @property
    def signs_off(self) -> bool:
        return self._is_most([is_signed_off(message) for message in self.messages])

    def issue_in(self, text: str) -> str:
        """The first key in a text that belongs to a project that the messages name."""
        projects = {
            key.rpartition("-")[0] for key in re.findall(_NO_PROJECTS + KEY, "\n".join(self.messages))
        }
        return next((key for key in re.findall(KEY, text) if key.rpartition("-")[0] in projects), "")

    @staticmethod
    def _is_most(answers: Collection[bool]) -> bool:
        return sum(answers) * 2 > len(answers)


def subject_of(message: str) -> str:
    return message.strip().partition("\n")[0]


def is_signed_off(message: str) -> bool:
    return re.search(r"^signed-off-by:", message, re.IGNORECASE | re.MULTILINE) is not None


def split_trailers(message: str) -> tuple[str, list[str]]:
    """A message's text, and the trailers at its end, which may have been written as several paragraphs."""
    first, *paragraphs = re.split(r"\n\s*\n", message.replace("\r\n", "\n").strip())
    trailers: list[str] = []
    while paragraphs and not _TRAILER.sub("", paragraphs[-1]).strip():
        trailers[:0] = [found[0].rstrip() for found in _TRAILER.finditer(paragraphs.pop())]
    subject, *lines = "\n\n".join([first, *paragraphs]).split("\n")
    while lines and _TRAILER.fullmatch(lines[-1]):
        trailers.insert(0, lines.pop().rstrip())
    people = [line.rstrip() for line in lines if _PERSON.fullmatch(line)]
    text = "\n".join([subject, *(line for line in lines if not _PERSON.fullmatch(line))])
    return text.strip(), people + trailers


def with_trailers(text: str, trailers: Sequence[str]) -> str:
    """Git looks for trailers only above a line that starts with `---`, so such a line is indented."""
    text = re.sub(r"^---(?=\s|$)", " ---", text.strip(), flags=re.MULTILINE)
    return "\n".join([text, "", *dict.fromkeys(trailers), ""])
