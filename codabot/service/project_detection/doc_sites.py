"""Finds documentation sites that would build codabot's plans and notes as pages, or fail over them."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from codabot.config.knowledge import KnowledgeSettings
from codabot.service.project_detection.project import Project

FOLDERS = ("plans", "solutions", "brainstorms")
ELSEWHERE = ("project-notes", "coda-notes")
"""With a hyphen, so that setuptools doesn't take the folder for a second package."""
BUILDS_ITS_FOLDER = {
    "Sphinx": r"conf\.py",
    "VitePress": r"\.vitepress/config\.\w+",
    "VuePress": r"\.vuepress/config\.\w+",
    "Jekyll": r"_config\.yml",
    "Quarto": r"_quarto\.yml",
    "Mintlify": r"mint\.json|docs\.json",
    "DocFX": r"docfx\.json",
}
"""Each one's settings file, which lies in the folder that it builds."""
NAMES_ITS_FOLDER = {
    "MkDocs": (r"mkdocs\.ya?ml", r"""^docs_dir:\s*["']?([^\s"'#]+)"""),
    "Zensical": (r"zensical\.toml", r"""^docs_dir\s*=\s*["']([^"']+)"""),
    "Docusaurus": (r"docusaurus\.config\.\w+", r"""\bdocs:\s*\{[^{}]*?\bpath:\s*["']([^"']+)"""),
}
"""Each one's settings file, and how that names a folder other than the `docs` beside it."""


@dataclass(frozen=True)
class Site:
    tool: str
    folder: str
    holds: list[str]
    """The keys under `knowledge:` whose folders lie inside it."""


def site_over(top: Project, knowledge: KnowledgeSettings) -> Site | None:
    """The site that codabot's default folders lie in. A folder that a person chose is left to them."""
    default = [key for key in FOLDERS if key not in knowledge.model_fields_set]
    for tool, folder in _sites(top):
        if holds := [key for key in default if f"{getattr(knowledge, key)}/".startswith(f"{folder}/")]:
            return Site(tool, folder, holds)
    return None


def other_folders(top: Project, knowledge: KnowledgeSettings, site: Site) -> dict[str, str]:
    """A folder outside the site for each key. One that holds files stays, or codabot would lose them."""
    parent = next((name for name in ELSEWHERE if not top.has(name)), ELSEWHERE[0])
    return {key: f"{parent}/{key}" for key in site.holds if not top.within(getattr(knowledge, key)).names}


def _sites(top: Project) -> Iterator[tuple[str, str]]:
    for name in sorted(name for name in top.names if name.count("/") <= 2):
        for tool, file in BUILDS_ITS_FOLDER.items():
            if found := re.fullmatch(rf"(.+)/(?:{file})", name):
                yield tool, found[1]
        for tool, (file, setting) in NAMES_ITS_FOLDER.items():
            if re.fullmatch(file, posixpath.basename(name)):
                named = re.search(setting, top.text(name), re.MULTILINE)
                folder = posixpath.join(posixpath.dirname(name), named[1] if named else "docs")
                yield tool, posixpath.normpath(folder)
