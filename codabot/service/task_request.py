"""What a person asks for, before it is a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from codabot.tasks.issues import Issue, Sync
from codabot.tasks.records import About, SlackLocation
from codabot.tasks.reviews import Link
from codabot.tasks.workflows import Kind

LARGEST_PLAN_BYTES = 200_000


@dataclass(frozen=True)
class Request:
    """`text` is the person's own words. `context` is other people's, and is quoted to the agent."""

    text: str
    kind: Kind = "change"
    context: str = ""
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    documents: Mapping[str, str] = field(default_factory=dict)
    quick: bool = False
    from_branch: str | None = None
    place: SlackLocation | None = None
    title: str = ""
    """What to call the task until it has a plan, if not the first line of `text`."""
    issue: Issue | None = None
    sync: Sync | None = None
    links: Sequence[Link] = ()
    about: About | None = None
    after: Sequence[str] = ()
    """The tasks that it waits for and starts from, each as a person names one."""
    base: str | None = None
    """The branch to build on and land on, if not the repo's base."""
    agent: str = ""
    """Who does Work, with what model and effort, each as a person typed it. Empty leaves it to `routing`."""
    model: str = ""
    effort: str = ""
