"""Fills the markdown templates in `prompts/`, and adds the repo's own."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from codabot.knowledge.recall import Recall, recall
from codabot.loop import commit_messages, reviewed
from codabot.loop.context import StepContext
from codabot.tasks.errors import CodaError

GUIDE = "CONTRIBUTING.md"
"""Agents load CLAUDE.md and AGENTS.md by themselves, so only this guide is named in the prompt."""
MAX_ADDITION_BYTES = 100_000


def tagged(text: str, tag: str) -> str:
    """Text inside a tag that it cannot close."""
    inside = re.sub(rf"<(?=\s*/\s*{tag}\b)", "&lt;", text, flags=re.IGNORECASE)
    return f"<{tag}>\n{inside.strip()}\n</{tag}>"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("prompts")),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["tagged"] = tagged


def fill(name: str, **values: Any) -> str:
    return _templates.get_template(f"{name}.md").render(values).strip()


def prompt(context: StepContext, **values: Any) -> str:
    """The whole prompt for a fresh session of the present step."""
    step = str(context.task.step)
    return fill(
        step,
        task=context.task,
        checks=context.settings.checks,
        runs_hooks=context.settings.git_hooks,
        issue_key=commit_messages.issue_key(context) if step == "work" else "",
        guide=GUIDE if _has_unchanged_guide(context) else "",
        additions=[text for name in ("all", step) if (text := _addition(context, name))],
        **values,
    )


def recalled(context: StepContext, files: Sequence[str] = ()) -> Recall:
    task, index = context.task, context.repo.index
    index.refresh()
    about = f"{task.title}\n{task.plan.summary}" if task.plan else task.context[:2000]
    if task.subject:
        about = f"{task.title}\n{task.subject.description[:2000]}"
    found = recall(index, f"{task.request}\n{about}", files)
    if task.subject is None:
        return found
    own = reviewed.files_in_checkout(context.git, task)
    notes, more = ([n for n in part if n.path not in own] for part in (found.notes, found.more))
    return Recall(notes, more)


def _has_unchanged_guide(context: StepContext) -> bool:
    """Whether the base has the guide, and Work has left it as it is. Work may not instruct its reviewer."""
    task, git = context.task, context.git
    on_base = git.resolve(f"{task.base_commit}:{GUIDE}")
    head = task.change.head if task.change else task.start_commit
    return on_base is not None and git.resolve(f"{head}:{GUIDE}") == on_base


def _addition(context: StepContext, name: str) -> str:
    """Read from the user's checkout, so that no agent can write its reviewer's instructions."""
    task, inner = context.task, f".coda/prompts/{name}.md"
    if task.subject and inner in reviewed.files_in_checkout(context.git, task):
        return (context.git.read(task.subject.guidance, inner) or "")[:MAX_ADDITION_BYTES].strip()
    path = context.repo.root / inner
    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_ADDITION_BYTES:
        raise CodaError(f"{path} is over {MAX_ADDITION_BYTES:,} bytes.", "Shorten it.")
    try:
        return path.read_text("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise CodaError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
