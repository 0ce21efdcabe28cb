"""Works out, from a repo's committed files, how to set it up and check it."""

import re
import shlex
import shutil
from collections.abc import Callable

from codabot.git.command import Git
from codabot.git.included import included_files
from codabot.git.repository import Repository
from codabot.service.project_detection.node import node
from codabot.service.project_detection.project import Project, Recipe, cache
from codabot.service.project_detection.python import python

NOT_PROJECTS = re.compile(
    r"\..*|docs?|examples?|samples?|tests?|e2e|fixtures|vendor|third.party|scripts|tools|bench(mark)?s?|website"
)
ENV_FILE = re.compile(r"(^|/)\.env(\.[\w.-]+)?$")
NOT_FOR_TESTS = re.compile(r"prod|staging|live|\.(bak|old|backup)$", re.IGNORECASE)
CHANGE = '--from-ref "$CODA_BASE_SHA" --to-ref HEAD'
"""On all files, a formatter would put unrelated changes in every task."""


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
    """A language that the top folder lacks is looked for one level down, as in `frontend/`."""
    names = frozenset(repository.git.names("ls-tree", "-r", "-z", "--name-only", commit))
    top = Project(repository, commit, names)
    folders = {name.split("/")[0] for name in names if name.count("/") == 1}
    below = [top.within(folder) for folder in sorted(folders) if not NOT_PROJECTS.fullmatch(folder)]
    whole = Recipe()
    for kind in KINDS:
        if recipe := kind(top):
            whole += recipe
            continue
        for project in below:
            if (recipe := kind(project)) and recipe.checks:
                whole += _moved(recipe, project.folder)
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
    enter = f"cd {shlex.quote('./' * folder.startswith('-') + folder)} && "
    setup, checks = ([enter + command for command in commands] for commands in (recipe.setup, recipe.checks))
    return Recipe([f"{kind} in {folder}/" for kind in recipe.kinds], setup, checks, recipe.caches)


def _pre_commit(rest: Recipe) -> Recipe:
    """It goes first, so that the other checks see what its formatters did."""
    program = rest.pre_commit or "pre-commit"
    if not rest.pre_commit and not shutil.which("pre-commit") and shutil.which("uvx"):
        program = "uvx pre-commit"
    # Its cache is left out: the user's own commits run the hooks from there.
    return Recipe(["pre-commit"], checks=[f"{program} run {CHANGE}"])
