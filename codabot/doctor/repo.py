"""Whether a task could start in the repo, and be checked."""

import shlex
import shutil
from collections.abc import Iterator

from codabot.config.settings import RepoSettings
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.git.repository import Repository
from codabot.loop import git_hooks
from codabot.service.project_detection import doc_sites
from codabot.service.project_detection.project import Project

FETCH_SECONDS = 15
SHELL_WORDS = {
    "cd",
    "export",
    "source",
    ".",
    "set",
    "if",
    "for",
    "while",
    "case",
    "exec",
    "eval",
    "exit",
    "!",
}


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    repo, settings = context.repo, context.repo_settings
    assert repo is not None
    repo.require_commit()
    yield Diagnosis("repo", "ok", str(repo.root))
    yield _identity(repo)
    checks = settings.check_commands
    if not checks:
        detail = "There are none, so a change goes to Review untested."
        yield Diagnosis("checks", "warning", detail, "Run `codabot init`.")
    elif missing := sorted({name for line in settings.setup + checks if (name := _missing(line))}):
        detail = f"`setup` or `checks` run {', '.join(missing)}, which is not on PATH."
        yield Diagnosis("checks", "warning", detail, "Install it. `codabot init` tries them all.")
    else:
        yield Diagnosis("checks", "ok", "; ".join(checks))
    base = repo.fresh_base(settings.base_branch, FETCH_SECONDS)
    if base.offline:
        remote = repo.parent or repo.remote
        detail = f"{remote} can't be fetched, so tasks start from an old {base.branch}."
        yield Diagnosis("base", "warning", detail, f"See that `git fetch {remote}` works with no prompt.")
    else:
        source = f"{repo.remote_of(base.branch)}/" if repo.remote_tip(base.branch) else ""
        yield Diagnosis("base", "ok", f"{source}{base.branch} at {base.sha[:7]}")
    yield from _hooks(repo, base.sha, settings)
    yield from _folders(Project.at(repo, base.sha), settings)
    if settings.pull_request and repo.remote is None:
        detail = "`pull_request` is on, but the repo has no remote."
        yield Diagnosis("remote", "failed", detail, "Add one with `git remote add origin URL`.")


def _hooks(repo: Repository, commit: str, settings: RepoSettings) -> Iterator[Diagnosis]:
    found = git_hooks.find(repo, commit, (git_hooks.PRE_COMMIT, git_hooks.COMMIT_MSG, git_hooks.PRE_PUSH))
    always = [check.run for check in settings.checks if not check.paths]
    names = [h.name for h in found if h.name != git_hooks.PRE_PUSH and not h.is_covered_by(always)]
    if names and settings.git_hooks:
        yield Diagnosis("git hooks", "ok", f"Run as checks: {', '.join(names)}")
    elif names and "git_hooks" in settings.model_fields_set:
        yield Diagnosis("git hooks", "ok", f"Skipped, as `git_hooks` is false: {', '.join(names)}")
    elif names:
        detail = f"This repo's hooks are skipped for codabot's commits: {', '.join(names)}."
        yield Diagnosis("git hooks", "warning", detail, "Set `git_hooks: true` in .coda/config.yaml.")
    if any(hook.name == git_hooks.PRE_PUSH and "git lfs" not in hook.text for hook in found):
        yield Diagnosis("pre-push", "ok", "This hook is always skipped. Put what it tests under `checks`.")


def _folders(top: Project, settings: RepoSettings) -> Iterator[Diagnosis]:
    for check in settings.checks:
        if check.paths and not check.covered(top.names):
            detail = f"`{check.run}` covers no file on the base: {', '.join(check.paths)}."
            yield Diagnosis("check paths", "warning", detail, "Correct its `paths` in .coda/config.yaml.")
    site = doc_sites.site_over(top, settings.knowledge)
    if site and doc_sites.other_folders(top, settings.knowledge, site):
        detail = f"{site.tool} builds {site.folder}/, where codabot keeps its {' and '.join(site.holds)}."
        yield Diagnosis("docs site", "warning", detail, "Run `codabot init`, which proposes other folders.")


def _identity(repo: Repository) -> Diagnosis:
    if identity := repo.git("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT", ok=(0, 128)):
        return Diagnosis("identity", "ok", identity.rsplit(" ", 2)[0])
    return Diagnosis(
        "identity",
        "warning",
        "Git doesn't know who you are, so commits are made as codabot <codabot@localhost>.",
        "Run `git config --global user.name NAME`, and the same for `user.email`.",
    )


def _missing(command: str) -> str | None:
    """The program that a command starts with, if that is plainly one from PATH and isn't there."""
    try:
        program = next(word for word in shlex.split(command) if "=" not in word)
    except (ValueError, StopIteration):
        return None
    plain = program.replace("-", "").replace("_", "").isalnum() and program not in SHELL_WORDS
    return program if plain and not shutil.which(program) else None
