"""`codabot init`."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from codabot.cli import terminal
from codabot.config import paths
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.config.settings import TimeLimits
    from codabot.git.repository import Repository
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
    """Propose this repo's `setup` and `checks`, and try them in a scratch worktree.

    It only adds to files: commands that you wrote are kept, and tried too. With no terminal and no --yes,
    it prints the proposal and does no more.
    """
    from codabot.config import files
    from codabot.config.settings import RepoSettings, UserSettings
    from codabot.git.repository import Repository
    from codabot.sandbox import confine
    from codabot.service import project_detection

    repo = Repository.around(terminal.chosen_folder())
    user = files.load(paths.user_settings_file(), UserSettings)
    own = files.load(paths.repo_settings_file(repo.root), RepoSettings)
    limits = own.time_limits.model_copy(update=user.time_limits.model_dump(exclude_unset=True))
    base = repo.fresh_base(own.base_branch, limits.git.total_seconds())
    recipe = project_detection.recognise(repo, base.sha)
    proposal = Proposal(
        setup=[] if "setup" in own.model_fields_set else recipe.setup,
        checks=[] if "checks" in own.model_fields_set else recipe.checks,
        include=project_detection.ignored_env_files(repo),
        caches=[c for c in recipe.caches if not any(map(c.is_relative_to, user.agents.sandbox.writable))],
    )
    source = f"{repo.remote}/" if repo.remote_tip(base.branch) else ""
    kinds = ", ".join(recipe.kinds) or "no set-up that codabot knows"
    terminal.say(f"Tasks start from {source}{base.branch}, which has {kinds}.", bold=True)
    _show(proposal, own.setup, own.checks)
    setup, checks = own.setup or proposal.setup, own.checks or proposal.checks
    if not checks:
        terminal.say(f"\nThere is no check to propose. {BY_HAND}")
    if not (setup or checks or proposal.include):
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
                "Setup failed, so nothing was written.", f"Mend the cause, and try again. Or: {BY_HAND}"
            )
    proposal = replace(proposal, checks=[check for check in proposal.checks if check not in useless])
    _write(repo.root, proposal, agree)
    if useless:
        names = ", ".join(f"`{command}`" for command in useless)
        fix = "See why above. Once that is mended, have it in .coda/config.yaml and run `codabot init` again."
        raise CodaError(f"{names} can't be run here.", fix)


def _show(proposal: Proposal, own_setup: list[str], own_checks: list[str]) -> None:
    sections = {
        "Setup, as you wrote it": own_setup,
        "Setup, run once in each worktree": proposal.setup,
        "Checks, as you wrote them": own_checks,
        "Checks, which must pass before Review": proposal.checks,
        "Ignored files to copy into each worktree, where agents can read them": proposal.include,
        "Package caches that sandboxes may write to": [paths.from_home(path) for path in proposal.caches],
    }
    for title, lines in sections.items():
        if lines:
            terminal.say(f"\n{title}:\n" + "\n".join(f"  {line}" for line in lines))


def _prove(run: "DryRun", setup: list[str], checks: list[str]) -> dict[str, "Result"]:
    """Each command's result. Nothing is run after a setup command that fails."""
    click.echo()
    results = {}
    for command in setup:
        results[command] = _report(command, run.set_up)
        if results[command].verdict == "failed":
            return results
    results |= {command: _report(command, run.check) for command in checks}
    if any(result.verdict == "red" for result in results.values()):
        terminal.say("\nA check that is red already won't block a task. New failures in it are still caught.")
    return results


def _passes_strict(
    scratch: Scratch, setup: list[str], checks: list[str], caches: list[Path], guarded: dict[str, "Result"]
) -> bool:
    """If all passed in `guard`, try `strict`. A check that waits for the network there is cut short."""
    if any(result.verdict != "passed" for result in guarded.values()):
        return False
    patience = timedelta(seconds=30 + 3 * max(guarded[check].seconds for check in checks))
    limits = scratch.limits.model_copy(update={"check": min(patience, scratch.limits.check)})
    terminal.say("\nTrying the `strict` sandbox, where checks have no network and write only to their tree.")
    with replace(scratch, limits=limits).opened("strict", [c for c in caches if c.is_dir()]) as run:
        for commands, attempt in ((setup, run.set_up), (checks, run.check)):
            for command in commands:
                if (result := attempt(command)).verdict != "passed":
                    terminal.say(f"`{command}` doesn't pass there, so this repo stays with `guard`.")
                    _show_output(result)
                    return False
    terminal.say("Everything passes there too.", fg="green")
    return True


def _show_output(result: "Result") -> None:
    if result.output:
        terminal.say("\n".join(f"    {line}" for line in result.output.splitlines()[-12:]), dim=True)


def _report(command: str, run: Callable[[str], "Result"]) -> "Result":
    terminal.say(f"{command} … ", nl=False)
    result = run(command)
    terminal.say(f"{result.verdict} ({result.seconds:.0f}s)", fg=COLOURS[result.verdict])
    if result.verdict != "passed":
        _show_output(result)
    if result.changed:
        terminal.say(f"    It edits {', '.join(result.changed[:5])}. A task's commit keeps such edits.")
    return result


def _write(root: Path, proposal: Proposal, agree: Callable[[str], bool]) -> None:
    from codabot.config import editing
    from codabot.state.disk import write_whole

    def save(path: Path, text: str, what: str = "") -> None:
        if not path.resolve().is_relative_to(root):
            raise CodaError(f"{path} is a link out of the repo.", "Add the lines above to it yourself.")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        terminal.say(f"Wrote {what}{path.relative_to(root)}. Commit it to share it.", fg="green")

    commands = {("setup",): proposal.setup, ("checks",): proposal.checks}
    changes: dict[editing.Keys, editing.Value] = {keys: lines for keys, lines in commands.items() if lines}
    if changes and agree("Add the commands to .coda/config.yaml?"):
        save(path := paths.repo_settings_file(root), editing.with_settings(path, changes))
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
