"""Every package that is imported is declared, and isn't just installed along with another."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def normal(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported(path):
    """The top-level modules that a file imports when it runs."""
    pending = [ast.parse(path.read_bytes())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            pending += node.orelse
        elif not isinstance(node, ast.expr):
            pending += ast.iter_child_nodes(node)


@pytest.mark.thorough
@pytest.mark.parametrize("folder", ["codabot", "tests"])
def test_every_imported_package_is_declared(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {"codabot", *map(normal, project["dependencies"])}
    for extra, requirements in project["optional-dependencies"].items():
        if extra != "dev" or folder == "tests":
            declared.update(map(normal, requirements))
    providers, undeclared = packages_distributions(), {}
    for path in (ROOT / folder).rglob("*.py"):
        for module in set(imported(path)) - {*sys.stdlib_module_names, "codabot", folder}:
            beside_a_script = folder == "tests" and path.with_name(f"{module}.py").exists()
            if not beside_a_script and not declared & set(map(normal, providers.get(module, []))):
                undeclared[module] = str(path.relative_to(ROOT))
    assert undeclared == {}
