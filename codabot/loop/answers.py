"""What agents return. Field docstrings are part of the prompt: they reach the agent in the schema."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from codabot.config.secrets import redact

LONGEST_TEXT = 60_000


def clean(text: str) -> str:
    """Text that is safe to store and commit: valid Unicode, without NULs or secrets."""
    return redact(text.encode(errors="replace").decode().replace("\0", "").replace("\r\n", "\n")).strip()


def _bounded(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"longer than {LONGEST_TEXT} characters")
    return clean(text)


def _filled(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    return text


Text = Annotated[str, AfterValidator(_bounded)]
Filled = Annotated[Text, AfterValidator(_filled)]
Line = Annotated[Text, AfterValidator(lambda text: " ".join(text.split())[:300])]


class Shape(BaseModel):
    """Codex's strict mode wants every field required and no others allowed."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


class PlannedFile(Shape):
    path: Line
    """Relative to the repo's root."""
    change: Line
    """What changes in it, in a few words."""


class PlannedPart(Shape):
    title: Line
    """Imperative, and under 70 characters."""
    goal: Filled
    """One or two plain sentences: what this part makes different."""
    steps: list[Text]
    files: list[PlannedFile]
    verification: list[Text]
    after: list[int]
    """The numbers of the earlier parts that it needs, counted from 1. Empty if it needs none."""


class PlanAnswer(Shape):
    title: Line
    """Imperative, and under 70 characters."""
    goal: Filled
    """Two or three plain sentences: what will be different, and the approach. People approve on this."""
    steps: list[Text]
    """In order, each concrete enough to carry out, and naming the functions or files it touches."""
    files: list[PlannedFile]
    """Every file that you expect to be added, changed or deleted."""
    risks: list[Text]
    """What could break, and each assumption you made that the person should check."""
    verification: list[Text]
    """The tests to add and the commands to run, and what each one proves."""
    notes_used: list[Line]
    """Paths of the past solution notes that shaped this plan. Empty if none did."""
    parts: list[PlannedPart] = Field(default_factory=list)
    """Empty, unless one change would be too much to review. Then each is a task that passes the checks."""


class WorkAnswer(Shape):
    outcome: Literal["done", "stuck"]
    """`stuck` if you could not carry out the plan."""
    summary: Filled
    """What you changed, how you verified it, and any departure from the plan. If stuck, what is needed."""
    commit_message: Text
    """For all your changes so far, in the repo's own style: a subject, a blank line, and why."""


class ReviewFinding(Shape):
    severity: Literal["P1", "P2", "P3"]
    title: Line
    """The fault, in one line."""
    location: Line
    """`path:line`, or empty."""
    detail: Text
    """The input or situation in which it goes wrong, and the fix you suggest."""


class ReviewAnswer(Shape):
    summary: Text
    """Your verdict in one or two sentences."""
    findings: list[ReviewFinding]


class CompoundAnswer(Shape):
    action: Literal["add", "update", "supersede", "skip"]
    reason: Text
    """One sentence on why. With `skip`, leave every other field empty."""
    existing: Line
    """With `update` or `supersede`, the path of the existing note. Otherwise empty."""
    title: Line
    """The lesson itself, in words that someone with the same problem would search for."""
    category: Line
    tags: list[Line]
    problem: Text
    """The symptom, with any exact error text."""
    cause: Text
    fix: Text
    prevention: Text
    """What to do or check next time."""
    files: list[Line]
    """The source files that the lesson is about."""


class BrainstormAnswer(Shape):
    title: Line
    text: Filled
    """Markdown: the problem, the options with their trade-offs, your recommendation, open questions."""
    tags: list[Line]
    request: Filled
    """The recommended option, as a self-contained request that could be planned."""


class AskAnswer(Shape):
    text: Filled
    """The answer, in markdown."""
    sources: list[Line]
    """The files (`path:line`) and notes that it rests on."""
