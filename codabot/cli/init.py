"""`codabot init`."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from codabot.cli import terminal
from codabot.config import paths
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.config.settings import RepoSettings, TimeLimits
    from codabot.git.repository import Repository
    from codabot.loop.git_hooks import Hook
    from codabot.service.dry_run import DryRun, Result

COLOURS = {"passed": "green", "flaky": "yellow", "red": "yellow", "failed": "red"}
BY_HAND = "Write `setup` and `checks` in .coda/config.yaml yourself, and `codabot init` will try them."


@dataclass(frozen=True)
class Proposal:
    """What would be added, and nothing that is there already."""

    setup: list[str]
    checks: list[str]
    include: list[str]
    caches: list[Path]
    paths: dict[str, list[str]] = field(default_factory=dict)
    """What each check covers, for those that don't cover everything."""
    hooks: list[str] = field(default_factory=list)
    """The names of the git hooks that `git_hooks` would run."""
    knowledge: dict[str, str] = field(default_factory=dict)
    strict: bool = False


@dataclass(frozen=True)
class Scratch:
    """What a scratch worktree is made from."""

    repo: "Repository"
    commit: str
    include: list[str]
    limits: "TimeLimits"

    @contextmanager
    def opened(self, sandbox: str, caches: Sequence[Path] = ()) -> Iterator["DryRun"]:
        from codabot.config.files import LiveFile
        from codabot.config.settings import UserSettings
        from codabot.loop.host import LocalHost
        from codabot.service import dry_run

        host = LocalHost(LiveFile(paths.user_settings_file(), UserSettings), caches=caches)
        with dry_run.scratch(self.repo, self.commit, self.include, self.limits.setup.total_seconds()) as tree:
            yield dry_run.DryRun(host, tree, self.limits, sandbox)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Ask nothing: try the proposal, and write what works.")
@terminal.repo_option
def init(yes: bool) -> None:
    """Propose this repo's `setup`, `checks` and git hooks, and try them in a scratch worktree.

    It only adds to files: commands that you wrote are kept, and tried too. With no terminal and no --yes,
    it prints the proposal and does no more.
    """
    from codabot.config import files
    from codabot.config.settings import RepoSettings, UserSettings
    from codabot.git.repository import Repository
    from codabot.loop import git_hooks
    from codabot.sandbox import confine
    from codabot.service import project_detection

    repo = Repository.around(terminal.chosen_folder())
    user = files.load(paths.user_settings_file(), UserSettings)
    own = files.load(paths.repo_settings_file(repo.root), RepoSettings)
    limits = own.time_limits.model_copy(update=user.time_limits.model_dump(exclude_unset=True))
    base = repo.fresh_base(own.base_branch, limits.git.total_seconds())
    recipe = project_detection.recognise(repo, base.sha)
    proposed = [] if "checks" in own.model_fields_set else recipe.checks
    hooks = _hooks_to_try(repo, base.sha, own, own.check_commands or proposed)
    if any("lint-staged" in hook.text for hook in hooks):
        proposed = [check for check in proposed if not re.match(r"[\w ]+ lint-staged ", check)]
    proposal = Proposal(
        setup=[] if "setup" in own.model_fields_set else recipe.setup,
        checks=proposed,
        paths=recipe.paths,
        hooks=[] if own.git_hooks else [hook.name for hook in hooks],
        include=project_detection.ignored_env_files(repo),
        caches=[c for c in recipe.caches if not any(map(c.is_relative_to, user.agents.sandbox.writable))],
    )
    source = f"{repo.remote}/" if repo.remote_tip(base.branch) else ""
    kinds = ", ".join(recipe.kinds) or "no set-up that codabot knows"
    terminal.say(f"Tasks start from {source}{base.branch}, which has {kinds}.", bold=True)
    proposal = replace(proposal, knowledge=_folders_outside_site(repo, base.sha, own))
    _show(proposal, own.setup, own.check_commands)
    setup, checks = own.setup or proposal.setup, own.check_commands or proposal.checks
    if not checks:
        terminal.say(f"\nThere is no check to propose. {BY_HAND}")
    message = repo.git("log", "-1", "--no-merges", "--format=%B", base.sha, "--")
    checks = checks + [git_hooks.command(hook, base.sha, messages=[message]) for hook in hooks]
    if not (setup or checks or proposal.include or proposal.knowledge):
        return
    if not (yes or sys.stdin.isatty()):
        terminal.say("\nNothing was run or written. `codabot init --yes` tries this, and writes what works.")
        return

    def agree(question: str, default: bool = True) -> bool:
        return default if yes else click.confirm(f"\n{question}", default=default)

    useless: list[str] = []
    level, reason = confine.choose(user.sandbox, own.sandbox)
    if not level:
        terminal.say(f"\n{reason}", fg="yellow")
    how = f"in the `{level}` sandbox" if level else "with no sandbox"
    if (setup or checks) and agree(f"Try these commands in a scratch worktree? They run {how}."):
        scratch = Scratch(repo, base.sha, proposal.include, limits)
        with scratch.opened(own.sandbox, proposal.caches) as run:
            results = _prove(run, setup, checks)
        useless = [command for command, result in results.items() if result.verdict == "failed"]
        if checks and level == "guard" and "sandbox" not in own.model_fields_set:
            proposal = replace(
                proposal, strict=_passes_strict(scratch, setup, checks, proposal.caches, results)
            )
        if set(useless) & set(setup) and not agree("Setup failed. Write this anyway, to edit?", False):
            raise CodaError(
                "Setup failed, so nothing was written.", f"Fix the cause, and try again. Or: {BY_HAND}"
            )
    proposal = replace(proposal, checks=[check for check in proposal.checks if check not in useless])
    if any(map(git_hooks.is_hook, useless)):
        proposal = replace(proposal, hooks=[])
    _write(repo.root, proposal, agree)
    if useless:
        names = ", ".join(f"`{git_hooks.name_of(command)}`" for command in useless)
        fix = "See why above. Once that is fixed, put it in .coda/config.yaml and run `codabot init` again."
        raise CodaError(f"{names} can't be run here.", fix)


def _hooks_to_try(repo: "Repository", commit: str, own: "RepoSettings", checks: list[str]) -> list["Hook"]:
    """The repo's hooks, unless they are turned off. One that only repeats a check is left out."""
    from codabot.loop import git_hooks

    if "git_hooks" in own.model_fields_set and not own.git_hooks:
        return []
    return [hook for hook in git_hooks.find(repo, commit) if not hook.is_covered_by(checks)]


def _folders_outside_site(repo: "Repository", commit: str, own: "RepoSettings") -> dict[str, str]:
    """If a documentation site would build codabot's files, say so, and return other folders for them."""
    from codabot.service.project_detection import doc_sites
    from codabot.service.project_detection.project import Project

    top = Project.at(repo, commit)
    if (site := doc_sites.site_over(top, own.knowledge)) is None:
        return {}
    terminal.say(
        f"\n{site.tool} builds {site.folder}/, so plans and notes there may be published, or fail it.",
        fg="yellow",
    )
    others = doc_sites.other_folders(top, own.knowledge, site)
    for key in (key for key in site.holds if key not in others):
        folder = getattr(own.knowledge, key)
        terminal.say(f"{folder}/ holds files already. If you move them, set `knowledge.{key}` too.")
    return others


def _show(proposal: Proposal, own_setup: list[str], own_checks: list[str]) -> None:
    covers = {check: f"   (when {' or '.join(where)} changes)" for check, where in proposal.paths.items()}
    sections = {
        "Setup, as you wrote it": own_setup,
        "Setup, run once in each worktree": proposal.setup,
        "Checks, as you wrote them": own_checks,
        "Checks, which must pass before Review": [check + covers.get(check, "") for check in proposal.checks],
        "Git hooks, which `git_hooks: true` runs as checks": proposal.hooks,
        "Folders, under `knowledge:`": [f"{k}: {v}" for k, v in proposal.knowledge.items()],
        "Ignored files to copy into each worktree, where agents can read them": proposal.include,
        "Package caches that sandboxes may write to": [paths.from_home(path) for path in proposal.caches],
    }
    for title, lines in sections.items():
        if lines:
            terminal.say(f"\n{title}:\n" + "\n".join(f"  {line}" for line in lines))


def _prove(run: "DryRun", setup: list[str], checks: list[str]) -> dict[str, "Result"]:
    """Each command's result. Nothing is run after a setup command that fails."""
    from codabot.loop import git_hooks

    click.echo()
    results = {}
    for command in setup:
        results[command] = _report(command, run.set_up)
        if results[command].verdict == "failed":
            return results
    results |= {command: _report(command, run.check) for command in checks}
    red = [command for command, result in results.items() if result.verdict == "red"]
    if not all(map(git_hooks.is_hook, red)):
        terminal.say("\nA check that is red already won't block a task. New failures in it are still caught.")
    if any(map(git_hooks.is_hook, red)):
        terminal.say(
            "\nHooks were tried with nothing staged, and with the last commit's message. "
            "One that refuses every commit will block every task."
        )
    return results


def _passes_strict(
    scratch: Scratch, setup: list[str], checks: list[str], caches: list[Path], guarded: dict[str, "Result"]
) -> bool:
    """If all passed in `guard`, try `strict`. A check that waits for the network there is cut short."""
    from codabot.loop.git_hooks import name_of

    if any(result.verdict != "passed" for result in guarded.values()):
        return False
    patience = timedelta(seconds=30 + 3 * max(guarded[check].seconds for check in checks))
    limits = scratch.limits.model_copy(update={"check": min(patience, scratch.limits.check)})
    terminal.say("\nTrying the `strict` sandbox, where checks have no network and write only to their tree.")
    with replace(scratch, limits=limits).opened("strict", [c for c in caches if c.is_dir()]) as run:
        for commands, attempt in ((setup, run.set_up), (checks, run.check)):
            for command in commands:
                if (result := attempt(command)).verdict != "passed":
                    terminal.say(f"`{name_of(command)}` doesn't pass there, so this repo stays with `guard`.")
                    _show_output(result)
                    return False
    terminal.say("Everything passes there too.", fg="green")
    return True


def _show_output(result: "Result") -> None:
    if result.output:
        terminal.say("\n".join(f"    {line}" for line in result.output.splitlines()[-12:]), dim=True)


def _report(command: str, run: Callable[[str], "Result"]) -> "Result":
    from codabot.loop.git_hooks import name_of

    terminal.say(f"{name_of(command)} … ", nl=False)
    result = run(command)
    terminal.say(f"{result.verdict} ({result.seconds:.0f}s)", fg=COLOURS[result.verdict])
    if result.verdict != "passed":
        _show_output(result)
    if result.changed:
        terminal.say(f"    It edits {', '.join(result.changed[:5])}. A task's commit keeps such edits.")
    return result


def _with_commands(path: Path, proposal: Proposal) -> str:
    """The settings file's text. `editing` adds only text, so a check with paths replaces a marker."""
    from codabot.config import editing

    markers = {
        check: f"coda-check-{n}-here" for n, check in enumerate(proposal.checks) if check in proposal.paths
    }
    commands = {("setup",): proposal.setup, ("checks",): [markers.get(c, c) for c in proposal.checks]}
    changes: dict[editing.Keys, editing.Value] = {keys: lines for keys, lines in commands.items() if lines}
    text = editing.with_settings(path, changes)
    for check, marker in markers.items():
        run, covered = (json.dumps(value, ensure_ascii=False) for value in (check, proposal.paths[check]))
        text = text.replace(marker, f"{{run: {run}, paths: {covered}}}")
    return text


def _write(root: Path, proposal: Proposal, agree: Callable[[str], bool]) -> None:
    from codabot.config import editing
    from codabot.state.disk import write_whole

    def save(path: Path, text: str, what: str = "") -> None:
        if not path.resolve().is_relative_to(root):
            raise CodaError(f"{path} is a link out of the repo.", "Add the lines above to it yourself.")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        terminal.say(f"Wrote {what}{path.relative_to(root)}. Commit it to share it.", fg="green")

    path = paths.repo_settings_file(root)
    if (proposal.setup or proposal.checks) and agree("Add the commands to .coda/config.yaml?"):
        save(path, _with_commands(path, proposal))
    if proposal.hooks and agree("Run this repo's git hooks as checks?"):
        save(path, editing.with_settings(path, {("git_hooks",): "true"}), "`git_hooks: true` to ")
    if proposal.knowledge and agree(f"Keep codabot's files in {', '.join(proposal.knowledge.values())}?"):
        folders: dict[editing.Keys, str] = {("knowledge", k): v for k, v in proposal.knowledge.items()}
        save(path, editing.with_settings(path, folders), "the folders to ")
    if proposal.include and agree(f"Add {', '.join(proposal.include)} to .worktreeinclude?"):
        patterns = ["/" + re.sub(r"([\\*?\[])", r"\\\1", name) for name in proposal.include]
        save(path := root / ".worktreeinclude", editing.with_lines(editing.read(path), patterns))
    caches = [paths.from_home(path) for path in proposal.caches if path.is_dir()]
    caches_named = bool(caches) and agree(
        f"Let Work's sandbox, and the strict one, write to {', '.join(caches)}, in every repo?"
    )
    if caches_named:
        path = paths.user_settings_file()
        write_whole(path, editing.with_settings(path, {("agents", "sandbox", "writable"): caches}).encode())
        terminal.say(f"Added {', '.join(caches)} to `agents.sandbox.writable` in {path}.", fg="green")
    if proposal.strict and (caches_named or not caches) and agree("Use the `strict` sandbox in this repo?"):
        path = paths.repo_settings_file(root)
        save(path, editing.with_settings(path, {("sandbox",): "strict"}), "`sandbox: strict` to ")
