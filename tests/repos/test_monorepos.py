"""Several projects in one repo: `init` finds them, and a check runs only for the paths that it covers."""

import json

import pytest

from codabot.config import files
from codabot.config.settings import RepoSettings
from tests.support.scripted import Local, writes
from tests.support.waiting import need

API = {"run": "! grep -r BUG services/api", "paths": ["./services/api/", "/lib/"]}
WEB = {"run": "false", "paths": "apps/web"}


@pytest.fixture
def local(tmp_path):
    with Local(tmp_path) as local:
        yield local


def test_init_finds_each_project_and_what_its_checks_cover(local):
    need("npm")
    local.write({".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n"}, local.home)
    uses = {"services/api": {"lib": "file:../../packages/lib"}, "apps/web": {}, "packages/lib": {}}
    package = lambda needs: json.dumps({"scripts": {"test": "true"}, "dependencies": needs})  # noqa: E731
    local.commit({f"{folder}/package.json": package(needs) for folder, needs in uses.items()})
    local.write({".coda/config.yaml": "# ours\r\nsandbox: guard\r\nsetup: []\r\n"})
    local.cli("init", "--yes")
    written = files.load(local.repo / ".coda/config.yaml", RepoSettings)
    assert {check.run: check.paths for check in written.checks} == {
        "cd apps/web && npm test": ["/apps/web/"],
        "cd packages/lib && npm test": ["/packages/lib/"],
        "cd services/api && npm test": ["/services/api/", "/packages/lib/"],
    }


@pytest.mark.parametrize(
    ("changed", "ran", "reason"),
    [
        (["services/api/a.py", "README.md"], 1, "Every check passed"),
        (["services/api/a.py", "shared/b.py"], 1, "No check covers `shared/b.py`."),
        (["README.md"], 0, "No check covers `README.md`."),
    ],
)
def test_a_check_runs_only_for_its_paths_and_the_rest_is_unverified(local, changed, ran, reason):
    local.commit({"services/api/a.py": "", "apps/web/a.js": ""})
    local.repo_settings(checks=[API, WEB])
    local.agents["work"] = writes(dict.fromkeys(changed, "x = 1\n"))
    task = local.approve(local.adopt("--quick"))
    assert [(check.command, check.verdict) for check in task.review.checks] == [(API["run"], "passed")][:ran]
    assert local.judge().reason.startswith(reason)
    assert local.judge().verdict == ("verified" if "passed" in reason else "unverified")

    local.repo_settings(checks=[API, WEB | {"paths": ["apps/web", "services/"]}])
    assert local.judge().verdict == "stale"


def test_doctor_names_a_check_whose_paths_match_nothing(local):
    local.commit({"services/api/a.py": ""})
    local.repo_settings(checks=[API, WEB])
    rows = json.loads(local.cli("doctor", "--json", ok=None).stdout)
    warnings = [row["detail"] for row in rows if row["subject"] == "check paths"]
    assert warnings == ["`false` covers no file on the base: apps/web."]


@pytest.mark.thorough
def test_a_file_that_is_moved_away_runs_the_check_of_its_old_folder(local):
    local.commit({"apps/web/a.js": "text\n"})
    local.repo_settings(
        checks=["true", {"run": "test -e apps/web/a.js", "paths": ["apps/web/"]}], fix_rounds=0
    )
    local.agents["work"] = writes({"apps/web/a.js": None, "other/a.js": "text\n"})
    assert "`test -e apps/web/a.js` still fails" in local.approve(local.adopt("--quick")).block.reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("checks:\n  - run: x\n    path: a/\n", r":3: unknown key `checks.path`. Did you mean `paths`"),
        ("checks:\n  - paths: a/\n", "`checks.run`"),
        ("checks: {run: x, paths: 'apps\\web'}", "not a gitignore pattern"),
        ("checks: {run: x, paths: 'a/, b/'}", "not a gitignore pattern"),
        ("checks: {run: x, paths: '!docs/'}", "match no file"),
        ("commits: {subject: 'docs: {title}'}", "has {text}"),
    ],
)
def test_mistakes_in_the_settings_are_named(tmp_path, text, cause):
    (file := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(files.SettingsError, match=cause):
        files.load(file, RepoSettings)
