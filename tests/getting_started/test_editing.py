import pytest

from codabot.config import editing, files
from codabot.config.settings import RepoSettings, UserSettings
from codabot.tasks.errors import CodaError

OWNER = {("slack", "owner"): "U123"}
CACHE = {("agents", "sandbox", "writable"): ["~/.npm"]}


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("", OWNER, "slack:\n  owner: U123\n"),
        ("# mine", OWNER, "# mine\nslack:\n  owner: U123\n"),
        ("---\n# mine\n", OWNER, "---\n# mine\nslack:\n  owner: U123\n"),
        (
            "web: {port: 0}  # any\n\n# end\n",
            OWNER,
            "web: {port: 0}  # any\nslack:\n  owner: U123\n\n# end\n",
        ),
        ("slack:\n    owner: 'U9'  # me\n", OWNER, "slack:\n    owner: U123  # me\n"),
        (
            "slack:\n    command: /x # é\nweb:\n",
            OWNER,
            "slack:\n    command: /x # é\n    owner: U123\nweb:\n",
        ),
        ("slack:  # later\nweb:\n", OWNER, "slack:  # later\n  owner: U123\nweb:\n"),
        ("slack:\n  owner: # who?\n", OWNER, "slack:\n  owner: U123 # who?\n"),
        ("slack: ~\n", OWNER, "slack: {owner: U123}\n"),
        ("slack: {}\n", OWNER, "slack: {owner: U123}\n"),
        ("slack: {command: /x,} # c\n", OWNER, "slack: {command: /x, owner: U123,} # c\n"),
        ("\ufeffslack:\r\n  command: /x\r\n", OWNER, "slack:\r\n  command: /x\r\n  owner: U123\r\n"),
        ("hooks:\n  a: |\n    one\n", OWNER, "hooks:\n  a: |\n    one\nslack:\n  owner: U123\n"),
        ("agents: {max_parallel: 1}", CACHE, "agents: {max_parallel: 1, sandbox: {writable: [~/.npm]}}"),
        ("agents:\n sandbox:\n  writable: /a\n", CACHE, "agents:\n sandbox:\n  writable: [/a, ~/.npm]\n"),
        ("agents:\n sandbox:\n  writable: [/a]\n", CACHE, "agents:\n sandbox:\n  writable: [/a, ~/.npm]\n"),
        (
            "agents:\n sandbox:\n  writable:\n  - /a # x\n  network: on\n",
            CACHE,
            "agents:\n sandbox:\n  writable:\n  - /a # x\n  - ~/.npm\n  network: on\n",
        ),
    ],
)
def test_only_the_entry_changes(tmp_path, before, changes, after):
    (path := tmp_path / "config.yaml").write_bytes(before.encode())
    assert editing.with_settings(path, changes) == after
    path.write_bytes(after.encode())
    files.load(path, UserSettings)


@pytest.mark.parametrize("before", ["", "{fix_rounds: 1}", "checks:\n"])
def test_commands_stay_as_they_are(tmp_path, before):
    commands = ["a: b # c", "pip install -e '.[dev,test]'", '"$X" && y', "null", "- x", "é 😀", "a\nb", "1"]
    (path := tmp_path / "config.yaml").write_text(before)
    path.write_text(editing.with_settings(path, {("checks",): commands}))
    assert files.load(path, RepoSettings).check_commands == commands


def test_a_layout_that_cannot_be_edited_is_left_to_its_author(tmp_path):
    (path := tmp_path / "config.yaml").write_text("slack:\n  command: &c /x\n  owner: >\n    U9\nweb:\n")
    with pytest.raises(CodaError, match=r"Set `slack\.owner` to U123 yourself"):
        editing.with_settings(path, OWNER)


def test_variables_are_replaced_in_place():
    before = '# mine\r\nA="x\r\nB=y"\r\n\r\nexport b=old\r\nnot a line\r\nB=older\r\nC=3 # same'
    after = '# mine\r\nA="x\r\nB=y"\r\n\r\nexport B=2\r\nnot a line\r\nB=2\r\nC=3 # same\r\nD=4\r\n'
    assert editing.with_variables(before, {"B": "2", "C": "3", "D": "4"}) == after
