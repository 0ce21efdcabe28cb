"""The docs can't drift from the code, or point at nothing."""

import re
import shutil
import subprocess

import click
import pytest
from click.testing import CliRunner

from codabot.cli.main import main
from tests.support import references

DOCS = references.DOCS.parent
ROOT = DOCS.parent


@pytest.mark.parametrize("name", references.PAGES)
def test_generated_references_are_current(name):
    current = references.PAGES[name]() + "\n"
    assert (references.DOCS / name).read_text() == current, "run: python -m tests.support.references"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in (ROOT / "README.md", *DOCS.rglob("*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in DOCS.rglob("*.md") if page.parent.name != "decisions"]
    assert [page for page in pages if page not in readme] == []


def test_links_to_a_heading_find_it():
    for page in (ROOT / "README.md", *DOCS.rglob("*.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / (target or page)).read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_pages_that_the_code_names_exist():
    for source in (ROOT / "codabot").rglob("*.py"):
        for page in re.findall(
            r"docs/(?:(?:guides|reference|internals|decisions)/)?[a-z-]+\.md", source.read_text()
        ):
            assert (ROOT / page).exists(), f"{source.name} names {page}"


def test_ci_runs_the_readmes_test_command():
    assert re.search(r"^\./test\b", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert "./test" in (ROOT / ".ci/run").read_text().splitlines()


@pytest.mark.parametrize("script", ["demo", "test"])
def test_the_readmes_commands_say_when_python_is_too_old(script, tmp_path):
    (tmp_path / ".ci").mkdir()
    for name in (script, ".ci/install"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tools := tmp_path / "bin").mkdir()
    (tools / "dirname").symlink_to(shutil.which("dirname"))
    (tools / "python3").symlink_to(shutil.which("false"))

    done = subprocess.run([tmp_path / script], env={"PATH": str(tools)}, capture_output=True, text=True)

    assert done.returncode == 1 and "needs Python 3.11 or newer" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_help_groups_every_command_once_and_cuts_no_summary_short():
    text = CliRunner().invoke(main, ["--help"], terminal_width=60).output
    groups = text.partition("Get started:")[2]
    listed = re.findall(r"^  (\S+)  ", groups, re.MULTILINE)

    assert listed[:3] == ["demo", "setup", "init"]
    assert sorted(listed) == sorted(main.list_commands(click.Context(main)))
    assert "..." not in groups
