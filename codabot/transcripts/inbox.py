"""Notes that name a session to archive. Leaving one is quick and needs no lock; the hook leaves them too."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from codabot.config import paths
from codabot.state.disk import write_whole
from codabot.tasks.basics import AgentName
from codabot.transcripts.layout import Layout, agent_homes, files_in

_TAKEN = ".taken"


class Note(NamedTuple):
    """A session to archive. From a hook, `path` is the transcript; from a run, it is the CLI's folder."""

    path: str
    agent: str = ""
    session: str = ""
    task: str = ""
    repo: str = ""
    step: str = ""


def note_run(agent: AgentName, session: str, task: str, step: str, repo: Path) -> None:
    if not (homes := agent_homes(agent)):
        return
    note = Note(str(homes[0]), agent, session, task, str(repo), step)
    name = "".join(c for c in session[:100] if c.isalnum())
    write_whole(Layout(paths.data_dir()).inbox / f"run-{name}", json.dumps(note._asdict()).encode())


@contextmanager
def taken(layout: Layout) -> Iterator[list[Note]]:
    """Give the notes so far, and delete them if the block succeeds. One left meanwhile stays."""
    for name in files_in(layout.inbox):
        if not name.endswith(_TAKEN):
            (layout.inbox / name).replace(layout.inbox / f"{name}{_TAKEN}")
    paths = [layout.inbox / name for name in files_in(layout.inbox) if name.endswith(_TAKEN)]
    notes = []
    for path in paths:
        with suppress(ValueError, TypeError):  # torn by a power cut; the next import finds its session
            notes.append(Note(**json.loads(path.read_bytes())))
    yield notes
    for path in paths:
        path.unlink()
