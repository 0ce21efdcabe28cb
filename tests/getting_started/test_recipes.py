import json

import pytest

from codabot.git.repository import Repository
from codabot.service import project_detection
from codabot.tasks.errors import CodaError

TESTS = {"tests/test_a.py": ""}
VENV = "python3 -m venv .venv"
HOOKS = 'pre-commit run --from-ref "$CODA_BASE_SHA" --to-ref HEAD'


def package(scripts, **rest):
    return {"package.json": json.dumps({"scripts": scripts, **rest})}


CASES = {
    "uv": (
        TESTS
        | {"uv.lock": "", ".pre-commit-config.yaml": ""}
        | {
            "pyproject.toml": '\ufeff[project.optional-dependencies]\r\ntest = ["pytest-cov"]\r\n'
            'gpu = ["mypy"]\r\n'
            '[dependency-groups]\r\ndev = ["pre-commit"]\r\nlint = ["ruff>=1"]\r\n[tool.mypy]\r\n'
        },
        ["uv sync --extra test --group lint"],
        [f"uv run {HOOKS}", "uv run ruff check .", "uv run python -m pytest"],
    ),
    "poetry": (
        TESTS | {"pyproject.toml": '[tool.poetry.group.test]\noptional = true\ndependencies.pytest = "*"\n'},
        ["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --with test"],
        ["poetry run python -m pytest"],
    ),
    "pdm": (
        TESTS | {"pdm.lock": "", "pyproject.toml": '[dependency-groups]\ndev = ["pytest"]\n'},
        ["pdm install"],
        ["pdm run python -m pytest"],
    ),
    "django with pipenv": (
        {"Pipfile": "", "Pipfile.lock": "", "manage.py": ""},
        ["PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"],
        ["pipenv run python manage.py test"],
    ),
    "pip": (
        TESTS | {"setup.py": "extras_require={'test': []}", "requirements-dev.txt": "pytest\n# ruff\n"},
        [VENV, ".venv/bin/pip install -e '.[test]' -r requirements-dev.txt"],
        [".venv/bin/python -m pytest"],
    ),
    "tox": (
        TESTS | {"setup.py": "", "tox.ini": "[testenv]\n"},
        [VENV, ".venv/bin/pip install -e .", ".venv/bin/python -m pip install tox"],
        [".venv/bin/tox -e py"],
    ),
    "only flake8's settings in tox.ini": (
        TESTS | {"tox.ini": "[flake8]\n"},
        [VENV, ".venv/bin/python -m pip install pytest"],
        [".venv/bin/python -m pytest"],
    ),
    "npm": (
        package({"test": "react-scripts test", "lint": "x", "build": "x"}) | {"package-lock.json": ""},
        ["npm ci"],
        ["npm run lint", "CI=true npm test"],
    ),
    "npm's placeholder": (
        package({"test": 'echo "Error: no test specified" && exit 1', "build": "x"}),
        ["npm install --no-package-lock"],
        ["npm run build"],
    ),
    "pnpm": (
        package({"test": "x", "type-check": "x"}, devDependencies={"lint-staged": "*"})
        | {"pnpm-lock.yaml": ""},
        ["pnpm install --frozen-lockfile"],
        ['pnpm exec lint-staged --diff="$CODA_BASE_SHA...HEAD"', "pnpm run type-check", "pnpm test"],
    ),
    "yarn 4": (
        package({"test": "x"}, packageManager="yarn@4.1.0") | {"yarn.lock": ""},
        ["yarn install --immutable"],
        ["yarn test"],
    ),
    "bun": (package({}) | {"bun.lock": "", "a.test.ts": ""}, ["bun install --frozen-lockfile"], ["bun test"]),
    "rust with a stray script": (
        {"Cargo.toml": "[workspace]\n", "ci/x/test_a.py": ""},
        ["cargo fetch"],
        ["cargo test --workspace"],
    ),
    "go with a front end": (
        {"go.mod": ""} | {f"{f}/package.json": '{"scripts": {"test": "x"}}' for f in ("web ui", "docs")},
        ["cd 'web ui' && npm install --no-package-lock", "go mod download"],
        ["cd 'web ui' && npm test", "go vet ./...", "go test ./..."],
    ),
    "a workspace is one project": (
        package({}, workspaces=["apps/*"]) | {"apps/a/package.json": '{"scripts": {"test": "x"}}'},
        ["npm install --no-package-lock"],
        [],
    ),
    "a top package.json that only holds tools": (
        package({"prepare": "husky"})
        | {"apps/a/package.json": '{"scripts": {"test": "x"}}', "services/b/go.mod": ""}
        | {"examples/c/go.mod": "", "services/testdata/go.mod": ""},
        None,
        ["cd apps/a && npm test", "cd services/b && go vet ./...", "cd services/b && go test ./..."],
    ),
    "make": ({"Makefile": "all:\ncheck: all\n", "package.json": "[]"}, None, ["make check"]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_set_up_is_recognised(make_repo, case):
    files, setup, checks = CASES[case]
    recipe = project_detection.recognise(Repository.around(make_repo(files)), "HEAD")
    assert recipe.checks == checks
    assert setup in (None, recipe.setup)


def test_caches_follow_the_tools_own_variables(make_repo, monkeypatch, home):
    monkeypatch.setenv("CARGO_HOME", "/opt/cargo")
    monkeypatch.setenv("GOCACHE", "/opt/built")
    recipe = project_detection.recognise(
        Repository.around(make_repo({"go.mod": "", "Cargo.toml": ""})), "HEAD"
    )
    expected = ["/opt/built", f"{home}/go/pkg/mod", "/opt/cargo/registry", "/opt/cargo/git"]
    assert list(map(str, recipe.caches)) == expected


def test_a_broken_manifest_is_named(make_repo):
    with pytest.raises(CodaError, match=r"app/package\.json can't be read.*line 1"):
        project_detection.recognise(Repository.around(make_repo({"app/package.json": "{,}"})), "HEAD")


def test_only_env_files_that_tests_may_have_are_offered(make_repo):
    root = make_repo({".gitignore": ".env*\nnode_modules\n", ".worktreeinclude": ".env.local\n", "api/a": ""})
    (root / "node_modules").mkdir()
    for name in (".env", ".env.local", ".env.production", "api/.env.test", "node_modules/.env"):
        (root / name).write_text("A=1\n")
    assert project_detection.ignored_env_files(Repository.around(root)) == [".env", "api/.env.test"]
