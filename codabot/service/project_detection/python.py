"""Python projects: uv, Poetry, PDM, Pipenv, tox and plain pip."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from codabot.service.project_detection.project import Project, Recipe, cache, table
from codabot.tasks.basics import Json

FOR_DEVELOPERS = re.compile(r"dev(elop(ment)?)?|test(s|ing)?|lint(ing)?|typing|types?")
REQUIREMENTS = re.compile(
    r"((dev|tests?)[-_])?requirements([-_.](dev|tests?|testing))?\.txt|requirements/(base|dev|tests?|testing)\.txt"
)
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")


@dataclass(frozen=True)
class Environment:
    """A project's virtual environment, and how it is made.

    `run` goes before a program's name. `declared` is the text that names what gets installed.
    """

    tool: str
    setup: list[str]
    run: str
    declared: str
    caches: list[Path] = field(default_factory=list)

    def installs(self, package: str) -> bool:
        plugin = r"(-[\w-]+)?" if package == "pytest" else ""
        return bool(re.search(rf"(?<![\w.-]){package}{plugin}(?![\w-])", self.declared, re.IGNORECASE))


def python(project: Project) -> Recipe | None:
    pyproject = project.toml("pyproject.toml")
    requirements = sorted(name for name in project.names if REQUIREMENTS.fullmatch(name))
    described = requirements or project.has("pyproject.toml", "setup.py", "Pipfile", "tox.ini")
    tested = any(TEST_FILE.search(name) for name in project.names)
    # With nothing to describe it, a test deep in the tree belongs to some script, and not to the project.
    plain = not project.folder and any(re.fullmatch(r"(tests?/)?test_[^/]*\.py", n) for n in project.names)
    if not (described or plain):
        return None
    environment = _managed(project, pyproject) or _pip(project, pyproject, requirements)
    run, setup, tools = environment.run, environment.setup, table(pyproject, "tool")
    checks = [f"{run}ruff check ."] if environment.installs("ruff") else []
    if environment.installs("mypy") and ("mypy" in tools or project.has("mypy.ini", ".mypy.ini")):
        checks.append(f"{run}mypy" if "files" in table(tools, "mypy") else f"{run}mypy .")
    if environment.installs("pytest"):
        if tested:
            checks.append(f"{run}python -m pytest")
    elif project.has("manage.py"):
        checks.append(f"{run}python manage.py test")
    elif tested:
        tox = "tox" in tools or project.has("tox.ini", "tox.toml")
        tox = tox and "[testenv" in project.text("tox.ini") if project.has("tox.ini") else tox
        package, command = ("tox", "tox -e py") if tox else ("pytest", "python -m pytest")
        if environment.tool == "uv":
            checks.append(f"{run}--with {package} {command}")
        else:
            setup, checks = [*setup, f"{run}python -m pip install {package}"], [*checks, run + command]
    pre_commit = f"{run}pre-commit" if environment.installs("pre-commit") else ""
    return Recipe([f"Python ({environment.tool})"], setup, checks, environment.caches, pre_commit)


def _for_developers(groups: Json) -> Json:
    return {name: value for name, value in groups.items() if FOR_DEVELOPERS.fullmatch(name)}


def _declared(pyproject: Json) -> tuple[Json, Json, str]:
    """The extras and the groups that a developer installs, and all that those and the project ask for."""
    extras = _for_developers(table(pyproject, "project", "optional-dependencies"))
    groups = _for_developers(table(pyproject, "dependency-groups"))
    return extras, groups, repr([table(pyproject, "project").get("dependencies"), extras, groups])


def _managed(project: Project, pyproject: Json) -> Environment | None:
    """The environment of uv, Poetry, PDM or Pipenv. It is kept in the worktree, and is removed with it."""
    tools, (extras, groups, declared) = table(pyproject, "tool"), _declared(pyproject)
    locked = project.has("poetry.lock", "pdm.lock")
    if project.has("uv.lock") or ("uv" in tools and "project" in pyproject and not locked):
        options = [f"--extra {name}" for name in extras] + [f"--group {g}" for g in groups if g != "dev"]
        declared += repr(table(tools, "uv").get("dev-dependencies"))
        usual = f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/uv"  # on macOS too
        return Environment(
            "uv", [" ".join(["uv sync", *options])], "uv run ", declared, [cache(usual, "UV_CACHE_DIR")]
        )
    if project.has("poetry.lock") or "poetry" in tools:
        poetry = table(tools, "poetry")
        own = _for_developers(table(poetry, "group"))
        options = [f"--extras {name}" for name in extras]
        options += [f"--with {name}" for name in own if table(own, name).get("optional")]
        declared += repr([poetry.get("dependencies"), poetry.get("dev-dependencies"), own])
        install = " ".join(["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", *options])
        return Environment(
            "Poetry", [install], "poetry run ", declared, [cache("pypoetry", "POETRY_CACHE_DIR")]
        )
    if project.has("pdm.lock"):
        install = " ".join(["pdm install", *(f"-G {name}" for name in extras)])
        declared += repr(table(tools, "pdm", "dev-dependencies"))
        return Environment("PDM", [install], "pdm run ", declared, [cache("pdm", "PDM_CACHE_DIR")])
    if project.has("Pipfile"):
        install = (
            f"PIPENV_VENV_IN_PROJECT=1 pipenv {'sync' if project.has('Pipfile.lock') else 'install'} --dev"
        )
        caches = [cache("pipenv", "PIPENV_CACHE_DIR")]
        return Environment("Pipenv", [install], "pipenv run ", project.text("Pipfile"), caches)
    return None


def _pip(project: Project, pyproject: Json, requirements: list[str]) -> Environment:
    extras, groups, declared = _declared(pyproject)
    wanted = [f"-r {name}" for name in requirements] + [f"--group {name}" for name in groups]
    declared += "".join(re.sub(r"#.*", "", project.text(name)) + "\n" for name in requirements)
    if "build-system" in pyproject or project.has("setup.py"):
        older = re.findall(r"""["'](dev|tests?|testing)["']\s*:""", project.text("setup.py"))
        names = ",".join(dict.fromkeys([*extras, *older]))
        wanted.insert(0, f"-e {shlex.quote(f'.[{names}]' if names else '.')}")
    else:  # an application: there is nothing to build, only what it depends on
        lists = [table(pyproject, "project").get("dependencies") or [], *extras.values()]
        wanted += [shlex.quote(str(requirement)) for items in lists for requirement in items]
    setup = ["python3 -m venv .venv"]
    if groups:
        setup.append(".venv/bin/pip install --upgrade pip")  # `--group` came with pip 25.1
    if wanted:
        setup.append(" ".join([".venv/bin/pip install", *wanted]))
    return Environment("pip", setup, ".venv/bin/", declared, [cache("pip", "PIP_CACHE_DIR")])
