"""Whether every task's journal can be replayed. It only reads."""

from collections.abc import Iterator

from codabot.config import paths
from codabot.doctor.diagnosis import Diagnosis, DoctorContext, failure
from codabot.git.repository import Repository
from codabot.loop.repo_key import key_of
from codabot.state import journal
from codabot.tasks.errors import CodaError


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    repos = [context.repo] if context.repo else []
    for served in context.settings.repos:
        try:
            repos.append(Repository.around(served.path))
        except CodaError:  # the bot's checkup reports it
            continue
    for key in dict.fromkeys(map(key_of, repos)):
        for path in sorted(paths.repo_state_dir(key).glob("journals/*.jsonl")):
            try:
                journal.read(path)
            except CodaError as error:
                yield failure("journals", error)
