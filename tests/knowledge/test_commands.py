import json
import subprocess

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from codabot.cli.main import main
from codabot.cli.terminal import print_json
from codabot.git.repository import Repository
from codabot.service.service import Service
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call
from tests.support.knowledge import write


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def run(base):
    git(base.root, "init", "-b", "main")
    base.note("retry", "---\ntitle: Webhooks repeat\ntags: [http]\n---\nA retry of --force in `src/hook.py`.")
    return lambda *words, repo=base.root, **options: CliRunner().invoke(
        main, ["--repo", repo, *words], **options
    )


def test_search_catches_up_and_highlights(base, run):
    assert "\x1b[33m\x1b[1mretry\x1b[0m" in run("search", "retries", color=True).stdout
    assert "docs/solutions/bugs/retry.md" in run("search", "--force").stdout
    base.write("docs/new.md", "# Retry xoxb-1234567890-abc")
    base.note("aliases", "---\na: &a x\nb: *a\n---\n")
    result = run("search", "retry", "--kind", "doc", "--json")
    [row] = json.loads(result.stdout)
    assert (row["path"], row["title"]) == ("docs/new.md", "Retry [redacted]")
    assert "bugs/aliases.md:3: YAML aliases" in result.stderr
    assert "Nothing matches" in run("search", "zebra").stdout
    assert (run("search").exit_code, run("recall", " ").exit_code) == (1, 1)


def test_a_document_stays_text_in_a_chat_reply(base, run):
    base.note("odd", "---\ntitle: '*A* <b>'\n---\n# zebra [x](https://example.com) `y` <!channel>")
    service = Service(Repository.around(base.root))
    html = MarkdownIt().render(
        VERBS["search"](Call(service, service.local_actor()), text="zebra", limit=5).markdown
    )
    assert "<strong>*A* &lt;b&gt;</strong>" in html
    assert "<p># <strong>zebra</strong> [x](https://example.com) `y` &lt;!channel&gt;</p>" in html


def test_recall_lists_what_an_agent_gets(base, run):
    for number in range(40):
        base.note(number, "Webhooks, in passing.")
    rows = json.loads(run("recall", "webhook", "--json").stdout)
    assert (rows[0]["path"], rows[0]["title"]) == ("docs/solutions/bugs/retry.md", "Webhooks repeat")
    assert [row["given"] for row in rows] == ["in full"] * 5 + ["as a title"] * 25
    for limit in (2, 35):
        assert len(json.loads(run("recall", "webhook", "--json", "--limit", limit).stdout)) == limit
    assert "A retry of" in run("recall", "--file", "hook.py", "--full").stdout


def test_json_stays_valid_and_shows_no_secret(capsys):
    print_json([{"text": f"Use\nghp_{'a1' * 18}", "tags": ("-----BEGIN RSA PRIVATE KEY-----",), "line": 1}])
    assert json.loads(capsys.readouterr().out) == [
        {"text": "Use\n[redacted]", "tags": ["[redacted]"], "line": 1}
    ]


def test_lint_fails_until_it_is_fixed(base, run):
    base.note("cut", "---\ntitle: Fix #12\n---\n")
    result = run("lint")
    assert (result.exit_code, result.stdout.split(" ")[0]) == (1, "docs/solutions/bugs/cut.md:2:")
    assert (run("lint", "--fix").exit_code, run("lint", "--json").stdout) == (0, "[]\n")
    assert not (base.root / ".coda").exists()


def test_lint_reads_the_worktree_that_it_is_run_in(base, run, tmp_path):
    write(base.root, "src/hook.py", "")
    git(base.root, "add", ".")
    git(base.root, "commit", "-m", "Add")
    git(base.root, "worktree", "add", other := tmp_path / "other")
    git(other, "rm", "src/hook.py")
    git(other, "commit", "-m", "Remove")
    [row] = json.loads(run("lint", "--json", repo=other).stdout)
    assert (row["line"], row["rule"], run("lint").exit_code) == (5, "missing-source", 0)
