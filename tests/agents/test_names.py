"""Agents' names in settings and journals."""

import msgspec
import pytest

from codabot.config import files, paths
from codabot.config.settings import RepoSettings, UserSettings
from codabot.service import wording
from codabot.tasks.agents import AGENT_LABELS
from codabot.tasks.basics import Usage
from codabot.tasks.records import Session


def load(text, section=UserSettings):
    path = paths.user_settings_file().with_name("config.yaml" if section is UserSettings else "repo.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return files.load(path, section)


def test_a_user_defines_an_agent_and_a_repo_may_route_to_it():
    agents = load("agents:\n  routing: {work: Mine}\n  acp:\n    MINE: {command: my-agent --acp}").agents
    assert (agents.routing.work.agent, agents.acp["mine"].command) == ("mine", ["my-agent", "--acp"])
    assert (
        load("agents: {routing: {work: mine, plan: goose}}", RepoSettings).agents.routing.work.agent == "mine"
    )


@pytest.mark.parametrize(
    ("text", "section", "message"),
    [
        ("routing:\n    work: gose", UserSettings, r":3: .*no agent `gose`; did you mean `goose`"),
        ("routing:\n    work: mine", RepoSettings, r":3: .*no agent `mine`.*under `agents.acp`"),
        ("acp: {mine: {command: [x]}}", RepoSettings, r":2: .*a repo can't define an agent"),
        ("acp:\n    mine: {env: {A: b}}", UserSettings, r":3: .*needs a `command`"),
        ("acp:\n    claude: {command: [x]}", UserSettings, r":3: .*that name is taken"),
        ("acp:\n    ../x: {command: [x]}", UserSettings, r":3: .*an agent's name is a letter"),
        ("acp:\n    mine: {command: [./x]}", UserSettings, r":3: .*a name on your PATH"),
        ("acp:\n    mine: {command: [x], writable: state}", UserSettings, r":3: .*starts with `/` or `~/`"),
        ("acp:\n    mine: {comand: [x]}", UserSettings, r":3: .*Did you mean `command`"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_fix(text, section, message):
    with pytest.raises(files.SettingsError, match=message):
        load(f"agents:\n  {text}", section)


def test_a_stored_name_that_is_no_longer_defined_still_reads():
    stored = {"agent": "gone", "id": "1", "cwd": "/", "total": {}}
    assert AGENT_LABELS[msgspec.convert(stored, Session).agent] == "gone"


def test_usage_that_was_not_reported_is_never_shown_as_zero_or_as_whole():
    unknown = Usage(partial=True)
    assert wording.cost(unknown) == "usage unknown"
    assert wording.cost(Usage(output=12_000) + unknown) == "12k tokens (partial)"
    assert (Usage(output=5) + unknown).since(Usage(output=1)).partial
