"""What the Changes tab draws: a list of every file, and the diffs of all of them or of one at a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.service import change_range, changed_files, reading
from codabot.service.change_range import ChangeRange
from codabot.service.changed_files import ChangedFile, Line
from codabot.service.reading import Comment, Look
from codabot.tasks.errors import NotFound
from codabot.tasks.records import Finding
from codabot.tasks.task import Task
from codabot.web import diffs
from codabot.web.highlight import spelt_out

FILES_AT_ONCE = 20
LINES_AT_ONCE = 600
"""A change with more files or more changed lines than these is shown a file at a time."""
SHORTEST_TELLING = 4
"""A shorter line, such as a lone brace, doesn't tell where a comment has moved to."""


@dataclass(frozen=True)
class Card:
    """One file's diff. `notes` are by the index of their line; those under None have none here."""

    file: ChangedFile
    rows: list[diffs.Row | diffs.Gap]
    notes: dict[int | None, list[Finding | Comment]]
    images: dict[str, str]


class ChangeView:
    """`wanted` is a file's id or path. `since` is a look's id, and `spans` are by a file's `version`."""

    def __init__(
        self,
        repo: Repo,
        task: Task,
        wanted: str = "",
        since: str = "",
        spans: Sequence[tuple[str, diffs.Span]] = (),
    ) -> None:
        self._repo, self._task, self._wanted, self._spans = repo, task, wanted, spans
        self._without = tuple(repo.generated_paths(task))
        self.reading = reading.load(repo, task)
        self.between: ChangeRange | None = None
        self.missing: NotFound | None = None
        """Why there is no diff, if there was one."""
        self.all: list[ChangedFile] = []
        try:
            self.between = change_range.of(repo, task)
            self.all = changed_files.between(repo.git, self.between.before, self.between.after, self._without)
        except NotFound as error:
            self.missing = None if isinstance(error, change_range.NothingYet) else error
        self.id = changed_files.digest("".join(file.version for file in self.all))
        self.earlier, self.news = self._since(since)
        self.since = since if self.earlier and self.earlier.id == since else ""
        self.files = self.news if self.since else self.all
        self._whole = {file.id: file for file in self.all}

    def _since(self, wanted: str) -> tuple[Look | None, list[ChangedFile]]:
        """The wanted look, or else the last at another version, and what has changed since."""
        looks = [look for look in self.reading.looks if look.id != self.id]
        look = next((look for look in looks if look.id == wanted), looks[-1] if looks else None)
        if look is None or self.between is None:
            return None, []
        git = self._repo.git
        with git.lookups.batched():
            if not all(
                git.resolve(f"{name}^{{commit}}") for name in (look.between.before, look.between.after)
            ):
                return None, []
        news = changed_files.since(git, look.between, self.between, self._without)
        return (look, news) if news else (None, [])

    def note_look(self) -> None:
        if self.between and self.all:
            with suppress(OSError):  # a full disk is no reason not to show the change
                reading.note_look(self._repo, self._task, self.id, self.between)

    @property
    def key(self) -> str:
        """It changes whenever the list or a diff must be drawn again. The page's script redraws a mark."""
        task, earlier = self._task, self.earlier and self.earlier.id
        state = (self.id, earlier, task.review.findings, task.state_position, self.reading.comments)
        return f"diff-{changed_files.digest(repr(state))}"

    # The list

    @property
    def folders(self) -> list[tuple[str, list[ChangedFile]]]:
        return [
            (name, list(files)) for name, files in groupby(self.files, lambda f: f.path.rpartition("/")[0])
        ]

    def version(self, file: ChangedFile) -> str:
        """What a mark is put on: all of the change to that file, whichever part of it is shown."""
        return self._whole.get(file.id, file).version

    @cached_property
    def viewed(self) -> set[str]:
        return {file.id for file in self.files if self.reading.viewed.get(file.id) == self.version(file)}

    @cached_property
    def fresh(self) -> set[str]:
        """The files that have changed since they were last looked at, or were marked as viewed."""
        return ({file.id for file in self.news} | set(self.reading.viewed)) - self.viewed

    @cached_property
    def places(self) -> dict[str, tuple[ChangedFile, int | None]]:
        """By a finding's id, its file and line, if that file is part of the change."""
        found = {one.id: changed_files.locate(one.location, self.all) for one in self._task.review.findings}
        return {id_: place for id_, place in found.items() if place}

    @cached_property
    def open_findings(self) -> Counter[str]:
        still_open = (one.id for one in self._task.review.findings if one.state == "open")
        return Counter(self.places[id_][0].id for id_ in still_open if id_ in self.places)

    @cached_property
    def comments(self) -> Counter[str]:
        return Counter(changed_files.id_of(comment.path) for comment in self.reading.unsent)

    # The diffs

    @cached_property
    def is_one_at_a_time(self) -> bool:
        changed = sum(file.added + file.removed for file in self.files)
        return len(self.files) > FILES_AT_ONCE or (len(self.files) > 1 and changed > LINES_AT_ONCE)

    @cached_property
    def chosen(self) -> ChangedFile | None:
        return next((file for file in self.files if self._wanted in (file.id, file.path)), None)

    @cached_property
    def current(self) -> ChangedFile | None:
        """The file that was asked for, or else the first that is yet to be viewed."""
        unviewed = (file for file in self.files if file.id not in self.viewed)
        return self.chosen or next(unviewed, self.files[0] if self.files else None)

    @property
    def cards(self) -> list[Card]:
        remember_secrets(self._repo.git)
        files = [self.current] if self.is_one_at_a_time and self.current else self.files
        return [self._card(file) for file in files]

    def _card(self, file: ChangedFile) -> Card:
        lines = changed_files.lines(self._repo.git, file)
        notes: dict[int | None, list[Finding | Comment]] = defaultdict(list)
        for finding in self._task.review.findings:
            if (place := self.places.get(finding.id)) and place[0].id == file.id:
                number = place[1]
                at = (at for at, line in enumerate(lines) if (line.new if file.new else line.old) == number)
                notes[next(at, None) if number else None].append(finding)
        for comment in self.reading.comments:
            if comment.path == file.path:
                notes[_line_of(comment, lines)].append(comment)
        asked = [span for version, span in self._spans if version == file.version]
        rows = diffs.rows(file.path, lines, asked, [at for at in notes if at is not None])
        images = diffs.images(self._whole[file.id]) if file.id in self._whole else {}
        return Card(file, rows, dict(notes), {str(side): path for side, path in images.items()})


def _line_of(comment: Comment, lines: Sequence[Line]) -> int | None:
    """The index of the nearest line that reads as the comment's did."""
    found = [
        (abs(number - comment.line), at)
        for at, line in enumerate(lines)
        if (number := line.new if comment.side == "new" else line.old)
        and (number == comment.line or len(comment.code) >= SHORTEST_TELLING)
        and reading.quoted(spelt_out(line.text[: diffs.LONGEST_SHOWN])) == comment.code
    ]
    return min(found)[1] if found else None
