"""Whether a task could start in the repo, and be checked."""

import shlex
import shutil
from collections.abc import Iterator

from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.git.repository import Repository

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
    if not settings.checks:
        detail = "There are none, so a change goes to Review untested."
        yield Diagnosis("checks", "warning", detail, "Run `codabot init`.")
    elif missing := sorted({name for line in settings.setup + settings.checks if (name := _missing(line))}):
        detail = f"`setup` or `checks` run {', '.join(missing)}, which is not on PATH."
        yield Diagnosis("checks", "warning", detail, "Install it. `codabot init` tries them all.")
    else:
        yield Diagnosis("checks", "ok", "; ".join(settings.checks))
    base = repo.fresh_base(settings.base_branch, FETCH_SECONDS)
    if base.offline:
        detail = f"{repo.remote} can't be fetched, so tasks start from an old {base.branch}."
        yield Diagnosis(
            "base", "warning", detail, f"See that `git fetch {repo.remote}` works with no prompt."
        )
    else:
        source = f"{repo.remote}/" if repo.remote_tip(base.branch) else ""
        yield Diagnosis("base", "ok", f"{source}{base.branch} at {base.sha[:7]}")
    if settings.pull_request and repo.remote is None:
        detail = "`pull_request` is on, but the repo has no remote."
        yield Diagnosis("remote", "failed", detail, "Add one with `git remote add origin URL`.")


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
