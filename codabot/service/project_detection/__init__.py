"""Works out, from a repo's committed files, how to set it up and check it."""

import re
import shlex
import shutil
from collections.abc import Callable

from codabot.git.command import Git
from codabot.git.included import included_files
from codabot.git.repository import Repository
from codabot.service.project_detection import monorepo
from codabot.service.project_detection.node import node
from codabot.service.project_detection.project import Project, Recipe, cache
from codabot.service.project_detection.python import python

ENV_FILE = re.compile(r"(^|/)\.env(\.[\w.-]+)?$")
NOT_FOR_TESTS = re.compile(r"prod|staging|live|\.(bak|old|backup)$", re.IGNORECASE)
CHANGE = '--from-ref "$CODA_BASE_SHA" --to-ref HEAD'
"""Limits pre-commit to a task's files. On all files, a formatter would add unrelated changes."""


def go(project: Project) -> Recipe | None:
    if not project.has("go.mod"):
        return None
    caches = [cache("go-build", "GOCACHE"), cache("~/go", "GOPATH", below="pkg/mod", exact="GOMODCACHE")]
    return Recipe(["Go"], ["go mod download"], ["go vet ./...", "go test ./..."], caches)


def rust(project: Project) -> Recipe | None:
    if not project.has("Cargo.toml"):
        return None
    checks = ["cargo fmt --all --check"] if project.has("rustfmt.toml", ".rustfmt.toml") else []
    checks += ["cargo test --workspace" if "workspace" in project.toml("Cargo.toml") else "cargo test"]
    caches = [cache("~/.cargo", "CARGO_HOME", below=name) for name in ("registry", "git")]  # never its bin
    return Recipe(["Rust"], ["cargo fetch"], checks, caches)


KINDS: tuple[Callable[[Project], Recipe | None], ...] = (python, node, go, rust)


def recognise(repository: Repository, commit: str) -> Recipe:
    """The commands for the top folder's project, and for those below it, as in `frontend/` or `apps/web/`.

    A language is looked for below only if the top folder has no tests or workspace for it.
    """
    top = Project.at(repository, commit)
    below = [top.within(folder) for folder in monorepo.folders(top)]
    whole, is_one_project = Recipe(), False
    parts: list[tuple[str, Recipe]] = []
    for kind in KINDS:
        if recipe := kind(top):
            whole += recipe
            if monorepo.is_workspace(top) or any("lint-staged" not in check for check in recipe.checks):
                is_one_project = True
                continue
        found: list[str] = []
        for project in below:
            is_inside_another = any(project.folder.startswith(f"{folder}/") for folder in found)
            if not is_inside_another and (recipe := kind(project)) and recipe.checks:
                found.append(project.folder)
                parts.append((project.folder, moved := _moved(recipe, project.folder)))
                whole += moved
    if not is_one_project and len(folders := sorted({folder for folder, _ in parts})) > 1:
        for folder, part in parts:
            whole += Recipe(paths=dict.fromkeys(part.checks, monorepo.covered_paths(top, folder, folders)))
    if not whole.checks and (target := re.search(r"^(test|check)\s*:(?!=)", top.text("Makefile"), re.M)):
        whole += Recipe(["Make"], checks=[f"make {target[1]}"])
    return _pre_commit(whole) + whole if top.has(".pre-commit-config.yaml") else whole


def ignored_env_files(repository: Repository) -> list[str]:
    """The checkout's ignored `.env` files that worktrees don't get yet."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    ignored = Git(None, repository.root).names("ls-files", "-z", *options)
    found = {
        name for name in ignored if ENV_FILE.search(name) and not NOT_FOR_TESTS.search(name.split("/")[-1])
    }
    files = {name for name in found if name.isprintable() and (repository.root / name).is_file()}
    return sorted(files - set(included_files(repository)))


def _moved(recipe: Recipe, folder: str) -> Recipe:
    enter = f"cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)} && "
    setup, checks = ([enter + command for command in commands] for commands in (recipe.setup, recipe.checks))
    return Recipe([f"{kind} in {folder}/" for kind in recipe.kinds], setup, checks, recipe.caches)


def _pre_commit(rest: Recipe) -> Recipe:
    """The check that runs `pre-commit`. It goes first, so that the others see what its formatters did."""
    program = rest.pre_commit or "pre-commit"
    if not rest.pre_commit and not shutil.which("pre-commit") and shutil.which("uvx"):
        program = "uvx pre-commit"
    # Its cache is left out: the user's own commits run the hooks from there.
    return Recipe(["pre-commit"], checks=[f"{program} run {CHANGE}"])
