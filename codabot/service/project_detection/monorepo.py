"""Finds the projects below a repo's top folder, and the paths that each one's checks cover."""

import posixpath
import re
from collections.abc import Sequence

from codabot.service.project_detection.project import Project, table

NOT_PROJECTS = re.compile(
    r"\..*|docs?|examples?|samples?|tests?|e2e|fixtures|testdata|templates?|vendor|node_modules|third.party"
    r"|scripts|tools|bench(mark)?s?|website"
)
GROUPS = re.compile(
    r"(micro)?services|apps?|applications|packages|libs?|libraries|crates|modules|projects|components|plugins"
    r"|workers|functions|lambdas|clients|sdks?|src|backend|frontend",
    re.IGNORECASE,
)
"""Folders that hold a project in each of their own folders."""
MANIFEST = re.compile(
    r"package\.json|tsconfig[\w.]*\.json|pyproject\.toml|setup\.py|Pipfile|[\w-]*requirements[\w/.-]*\.txt"
    r"|go\.mod|Cargo\.toml"
)


def folders(top: Project) -> list[str]:
    """Where a project may be: one level down, or two under the likes of `services/`. Parents come first."""
    found = set()
    for parts in (name.split("/")[:-1] for name in top.names):
        if len(parts) == 1 and not NOT_PROJECTS.fullmatch(parts[0]):
            found.add(parts[0])
        elif len(parts) == 2 and GROUPS.fullmatch(parts[0]) and not _is_part_of_parent(parts[1]):
            found.add("/".join(parts))
    return sorted(found)


def is_workspace(project: Project) -> bool:
    """Whether one install at its top serves the projects below it."""
    return (
        project.has("pnpm-workspace.yaml", "lerna.json")
        or "workspaces" in table(project.json("package.json"))
        or "workspace" in table(project.toml("pyproject.toml"), "tool", "uv")
    )


def covered_paths(top: Project, folder: str, projects: Sequence[str]) -> list[str]:
    """Patterns for a project's folder, and for all that its manifests depend on by a relative path."""
    needed = [folder]
    for current in needed:
        project = top.within(current)
        for manifest in sorted(filter(MANIFEST.fullmatch, project.names)):
            for relative in re.findall(r"(?<![\w./])\.\./[\w./@-]+", project.text(manifest)):
                path = posixpath.normpath(f"{current}/{relative}")
                path = next((other for other in projects if path.startswith(f"{other}/")), path)
                if path not in needed and (top.has(path) or top.within(path).names):
                    needed.append(path)
    return ["/" + re.sub(r"([\\*?\[])", r"\\\1", path) + ("" if top.has(path) else "/") for path in needed]


def _is_part_of_parent(name: str) -> bool:
    """`apps/docs` and `apps/website` are projects, unlike such folders at the top."""
    return name not in ("docs", "website", "tools") and NOT_PROJECTS.fullmatch(name) is not None
