"""How a verb is declared once, for both Slack and the terminal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from codabot.loop.repo import Repo
from codabot.service import access
from codabot.service.access import Right
from codabot.service.service import Service
from codabot.tasks.basics import Actor, Json
from codabot.tasks.records import SlackLocation
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.knowledge.search import Hit
    from codabot.service.reports import Report
    from codabot.service.view import TaskView


@dataclass(frozen=True)
class Param:
    """A `word` is one positional argument, `words` are several, and `text` is all the rest.

    `dest` is its name in Python. The value of `words` is one string, with spaces between them.
    `options` is an option that may be repeated, and its value is a tuple.
    """

    name: str
    kind: Literal["word", "words", "text", "option", "options", "number", "flag"]
    help: str = ""
    required: bool = False
    default: Any = None
    value: str = ""
    """What help calls an option's value, if not its name in capitals."""

    @property
    def positional(self) -> bool:
        return self.kind in ("word", "words", "text")

    @property
    def dest(self) -> str:
        name = self.name.lower().replace("-", "_")
        return f"{name}_" if name in ("id", "from", "all") else name

    @property
    def usage(self) -> str:
        values = {"option": f" {self.value or self.name.upper()}", "options": " ID", "number": " N"}
        value = values.get(self.kind, "")
        shown = self.name if self.positional else f"--{self.name}{value}"
        if self.kind == "words":
            shown += "…"
        if self.kind == "options":
            return f"[{shown}]…"
        return shown if self.required else f"[{shown}]"

    @property
    def bare_usage(self) -> str:
        """Its usage without the brackets that mark it as optional."""
        return self.usage.replace("[", "").replace("]", "")


def first_sentence(text: str) -> str:
    return text.partition(". ")[0].rstrip(".") + "."


@dataclass(frozen=True)
class Call:
    """Who is asking, and from where. `folder` is where a terminal's relative paths start."""

    service: Service
    actor: Actor
    place: SlackLocation | None = None
    repo_name: str | None = None
    folder: Path | None = None
    progress: Callable[[int, int], None] | None = None
    as_json: bool = False
    """The reply's rows are wanted whole, not only their `columns`."""
    confirm: Callable[[str], bool] | None = None
    """Asks the person a question, where there is a way to."""
    context: str = ""
    """The conversation that a request was made in. `attachments` are its files, and `title` its subject."""
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    title: str = ""

    @property
    def repo(self) -> Repo:
        return self.service.repo(self.repo_name, self.place.channel if self.place else None)

    @property
    def repos(self) -> list[Repo]:
        return [self.repo] if self.repo_name else self.service.repos

    def find(self, reference: str) -> tuple[Repo, Task]:
        return self.service.find(reference, self.repo_name)


@dataclass(frozen=True)
class Reply:
    """What a verb has to say, in no surface's terms. All of it is text, and is escaped when shown.

    `text` is plain but for `code spans`. `rows` are the answer to `--json`; people see their `columns`.
    `moved` is a task that now has work to do, and `shown` one to present as a card.
    `hits` are what `markdown` lists, for a surface that highlights in its own way.
    """

    text: str = ""
    markdown: str = ""
    code: str = ""
    rows: Sequence[Json] = ()
    columns: Sequence[str] = ()
    latest_last: bool = False
    footer: str = ""
    moved: Task | None = None
    batch: Sequence[Task] | None = None
    """Tasks that now have work to do, or are to land. It is set, even if empty, when the queue is to run."""
    failed: bool = False
    """Part of what was asked for was refused, as `footer` says."""
    shown: "TaskView | None" = None
    waiting: Sequence["TaskView"] = ()
    """The tasks among `rows` that wait for a person, to be shown with their buttons."""
    hits: Sequence["Hit"] = ()
    report: "Report | None" = None
    """What `rows` list, for a surface that gives a digest its buttons."""


@dataclass(frozen=True)
class Verb:
    name: str
    help: str
    function: Callable[..., Reply]
    params: Sequence[Param] = field(default_factory=tuple)
    listing: bool = False
    right: Right = "use"
    needs_repo: bool = True

    @property
    def summary(self) -> str:
        return first_sentence(self.help.partition("\n")[0])

    @property
    def usage(self) -> str:
        return " ".join([self.name, *(param.usage for param in self.params)])

    def __call__(self, call: Call, **values: Any) -> Reply:
        access.require(call.service, call.actor, self.right)
        return self.function(call, **values)


VERBS: dict[str, Verb] = {}


def verb(
    name: str, *params: Param, listing: bool = False, right: Right = "use", needs_repo: bool = True
) -> Callable[[Callable[..., Reply]], Verb]:
    """Register a function of a Call and these parameters. Its docstring is the verb's help."""

    def register(function: Callable[..., Reply]) -> Verb:
        text = "\n".join(line.strip() for line in (function.__doc__ or "").strip().splitlines())
        VERBS[name] = Verb(name, text, function, params, listing, right, needs_repo)
        return VERBS[name]

    return register


ID = Param("ID", "word", "The task: any unique part of its id.", required=True)
