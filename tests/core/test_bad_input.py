"""Each mistake gets a message that names its cause, and never a traceback."""

import pytest

from codabot.agents import registry
from codabot.agents.agent import Agent
from codabot.config.files import SettingsError, load
from codabot.config.settings import RepoSettings, UserSettings
from codabot.tasks.errors import CodaError


def refused(world, *arguments, **options):
    said = world.cli(*arguments, ok=False, **options).stderr
    assert "Traceback" not in said
    return said


@pytest.mark.thorough
def test_the_terminal_names_the_cause(world):
    (empty := world.folder / "empty").mkdir()
    assert "is not in a git repo" in refused(world, "status", cwd=empty)
    assert "is not in a git repo" in refused(world, "--repo", world.folder / "missing", "status")
    assert "Did you mean 'approve'?" in refused(world, "aprove")
    world.git("init", "-q", cwd=empty)
    assert "has no commit yet" in refused(world, "plan", "anything", "--repo", empty)
    assert "Say what you want" in refused(world, "plan", "  ")
    assert "the limit is 20,000" in refused(world, "plan", "x" * 100_000)
    world.write({"bad.md": "---\ntitle: a: b\n---\nDo it.\n", "blank.md": "---\ntitle: x\n---\n"})
    assert "bad.md:2: the frontmatter is not valid YAML" in refused(world, "work", "bad.md")
    assert "has no plan in it" in refused(world, "work", "blank.md")
    assert "can't be read" in refused(world, "work", "missing.md")
    world.write({".coda/config.yaml": "checks: [a\n"})
    assert "config.yaml:2: this is not valid YAML" in refused(world, "plan", "anything")
    listed = world.cli("status", "--json")
    assert (listed.stdout, "not valid YAML" in listed.stderr) == ("[]\n", True)
    assert world.tasks() == []


def test_with_no_agent_it_says_what_to_install(monkeypatch):

    monkeypatch.setattr(Agent, "find", lambda _: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CodaError, match=r"Neither Claude Code nor Codex is installed. Install it from"):
        registry.usable()


@pytest.mark.thorough
def test_help_and_completion_cover_the_commands_and_task_ids(world):
    task = world.adopt()
    assert all(name in world.cli("--help").stdout for name in ("plan", "approve", "start", "transcripts"))
    assert "_CODABOT_COMPLETE" in world.cli("completion", "zsh").stdout
    world.env |= {"_CODABOT_COMPLETE": "bash_complete", "COMP_WORDS": "codabot approve 2", "COMP_CWORD": "2"}
    assert task.id in world.cli().stdout


@pytest.mark.parametrize(
    ("section", "text", "expected"),
    [
        (
            RepoSettings,
            "base_branch: main\ncheck: [x]\n",
            r":2: unknown key `check`. Did you mean `checks`\?",
        ),
        (UserSettings, "max_parallel: 2\n", r":1: .* Did you mean `agents.max_parallel`\?"),
        (UserSettings, "agents:\n  routing:\n    work: gpt\n", r":3: `agents.routing.work.agent`"),
        (UserSettings, "slack: {owner: '@me'}\n", "a member ID looks like"),
        (RepoSettings, "checks: [a]\nchecks: [b]\n", ":2: `checks` is also set on line 1"),
        (RepoSettings, "checks:\n  - echo a: b\n", "put quotes around"),
        (RepoSettings, "a: &a [x]\nb: [*a, *a]\n", "aliases are not supported"),
        (RepoSettings, "[" * 5000, "nested too deeply"),
    ],
)
def test_a_settings_mistake_names_its_line(tmp_path, section, text, expected):
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(SettingsError, match=expected):
        load(path, section)
