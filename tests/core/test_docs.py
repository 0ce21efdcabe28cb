"""The docs can't drift from the code, or point at nothing."""

import re

import pytest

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
    command = re.search(r"^python3 -m venv .*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command[0] in (ROOT / ".ci/run").read_text()
