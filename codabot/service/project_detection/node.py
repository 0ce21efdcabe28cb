"""Node projects: npm, pnpm, yarn and bun."""

import re
import sys

from codabot.service.project_detection.project import Project, Recipe, cache, table

LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
SCRIPTS = (("lint",), ("typecheck", "type-check", "check-types"), ("test", "test:unit"))
"""Of each group, the first that the project has is a check."""
WATCHES = re.compile(r"react-scripts test|craco test|\bvitest\b(?! run)")


def node(project: Project) -> Recipe | None:
    if not project.has("package.json"):
        return None
    package = table(project.json("package.json"))
    named, _, version = str(package.get("packageManager", "")).partition("@")
    tool = named if named in LOCKS else next((t for t, locks in LOCKS.items() if project.has(*locks)), "npm")
    berry = tool == "yarn" and (project.has(".yarnrc.yml") or version[:2] not in ("", "1."))
    if tool == "npm":
        install = "npm ci" if project.has(*LOCKS[tool]) else "npm install --no-package-lock"
    else:
        frozen = " --immutable" if berry else " --frozen-lockfile"
        install = f"{tool} install{frozen if project.has(*LOCKS[tool]) else ''}"

    scripts = {n: str(s) for n, s in table(package, "scripts").items() if "no test specified" not in str(s)}
    names = [name for group in SCRIPTS if (name := next((n for n in group if n in scripts), None))]
    if "build" in scripts and not any(name.startswith("test") for name in names):
        names.append("build")
    checks = [("CI=true " if WATCHES.search(scripts[name]) else "") + _run(tool, name) for name in names]
    if (
        tool == "bun"
        and "test" not in names
        and any(re.search(r"[._](test|spec)\.[jt]sx?$", n) for n in project.names)
    ):
        checks.append("bun test")
    if "lint-staged" in table(package, "devDependencies"):
        runner = {"npm": "npx", "pnpm": "pnpm exec", "yarn": "yarn", "bun": "bunx"}[tool]
        checks.insert(0, f'{runner} lint-staged --diff="$CODA_BASE_SHA...HEAD"')
    store = "~/Library/pnpm" if sys.platform == "darwin" else "~/.local/share/pnpm"
    caches = {
        "npm": cache("~/.npm", "npm_config_cache"),
        "pnpm": cache(store, "PNPM_HOME", below="store"),
        "yarn": cache("~/.yarn/berry/cache" if berry else "yarn", "YARN_CACHE_FOLDER"),
        "bun": cache("~/.bun/install/cache", "BUN_INSTALL_CACHE_DIR"),
    }
    return Recipe([f"Node ({tool})"], [install], checks, [caches[tool]])


def _run(tool: str, script: str) -> str:
    """`bun test` is bun's own runner, and not the script."""
    return f"{tool} test" if script == "test" and tool != "bun" else f"{tool} run {script}"
