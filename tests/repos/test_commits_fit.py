"""A task's commits fit the repo: its hooks, its form of message, and its documentation site."""

import json
import subprocess

import pytest

from codabot.config import files
from codabot.config.settings import RepoSettings
from codabot.loop import commit_style
from codabot.loop.commit_style import History
from tests.support import answers
from tests.support.scripted import Local, writes
from tests.support.world import CHECK, FIXED

NO_MARKER = "#!/bin/sh\n! git diff --cached | grep '^+.*NOCOMMIT'\n"
CONVENTION = """#!/bin/sh
head -n 1 "$1" | grep -qE '^(feat|fix|chore)\\([a-z]+\\): [a-z].{0,50} \\[ENG-[0-9]+\\]$' || {
  echo 'Write type(scope): text [ENG-1]'; exit 1; }
git interpret-trailers --parse "$1" | grep -q '^Signed-off-by: maintainer'
"""
GOOD = "fix(calc): return the sum [ENG-7]\n\nIt subtracted.\n\nSigned-off-by: agent <agent@example.com>"


@pytest.fixture
def local(tmp_path):
    with Local(tmp_path) as local:
        local.repo_settings(checks=[CHECK], git_hooks=True)
        yield local


def install(local, name, text, how="hooksPath"):
    path = {"hooksPath": f".githooks/{name}", "husky": f".husky/{name}", "own": f".git/hooks/{name}"}[how]
    local.write({path: text})
    if how != "husky":
        (local.repo / path).chmod(0o755)
    if how != "own":
        local.git("add", path)
        local.git("commit", "-qnm", "chore(repo): add a hook [ENG-1]")
    if how == "hooksPath":
        local.git("config", "core.hooksPath", ".githooks")
    return path


def results(task):
    return {check.command: check.verdict for check in task.review.checks}


def subjects(local, task):
    return local.git("log", "--reverse", "--first-parent", "--format=%s", f"main..{task.branch}").splitlines()


def refused(local, task):
    """The branch's messages that the real hook refuses."""
    found = []
    for sha in local.git("rev-list", f"main..{task.branch}").split():
        (file := local.folder / "message").write_text(local.git("log", "-1", "--format=%B", sha) + "\n")
        if subprocess.run([local.repo / ".githooks/commit-msg", file], env=local.env).returncode:
            found.append(file.read_text())
    return found


@pytest.mark.thorough
@pytest.mark.parametrize(
    "how", ["hooksPath", *(pytest.param(how, marks=pytest.mark.thorough) for how in ("husky", "own"))]
)
def test_a_refused_marker_goes_back_to_work_which_cannot_switch_the_hook_off(local, how):
    hook = install(local, "pre-commit", NO_MARKER, how)
    marked = {"calc.py": f"{FIXED}# NOCOMMIT\n"}
    weakened = {"hooksPath": {hook: None}, "husky": {hook: "exit 0\n"}, "own": {"a.txt": ""}}[how]
    local.agents["work"] = writes(marked, weakened, {"calc.py": FIXED})
    local.agents["plan"] = answers.plan(goal="Leave no NOCOMMIT marker.")
    task = local.approve(local.plan())
    assert [run.number for run in local.runs("work") if "+# NOCOMMIT" in run.prompt] == [2, 3]
    assert results(task) == {CHECK: "passed", "pre-commit hook": "passed"}
    assert local.judge().verdict == "verified"
    assert set(local.git("diff", "--name-only", "main", task.branch).split()) >= {"calc.py", *weakened}
    assert local.git("symbolic-ref", "HEAD") == "refs/heads/main"


@pytest.mark.thorough
def test_a_hook_that_formats_has_its_edits_kept_and_sees_a_persons_commit(local):
    hook = """#!/bin/sh
test "$(git diff --cached --name-only)" = calc.py && git symbolic-ref HEAD | grep -q coda/ || exit 1
grep -q tidy calc.py || { echo '# tidy' >> calc.py; git add calc.py; }
"""
    install(local, "pre-commit", hook)
    task = local.approve(local.adopt("--quick"))
    assert local.git("show", f"{task.branch}:calc.py") == f"{FIXED}# tidy"
    assert (local.judge().verdict, len(local.runs("work"))) == ("verified", 1)


@pytest.mark.parametrize(
    ("script", "reason"),
    [("exit 1", "`pre-commit hook` still fails"), ("no-such-linter", "`pre-commit hook` could not run")],
)
def test_a_hook_is_never_excused_as_already_failing(local, script, reason):
    install(local, "pre-commit", f"#!/bin/sh\n{script}\n", "own")
    local.repo_settings(git_hooks=True, fix_rounds=0)
    assert reason in local.approve(local.adopt("--quick")).block.reason


def test_init_proposes_hooks_and_doctor_says_when_they_are_skipped(local):
    def diagnosis():
        rows = json.loads(local.cli("doctor", "--json", ok=None).stdout)
        return next((row["status"], row["detail"]) for row in rows if row["subject"] == "git hooks")

    install(local, "pre-commit", NO_MARKER)
    local.repo_settings(checks=[CHECK], sandbox="guard")
    assert diagnosis() == ("warning", "This repo's hooks are skipped for codabot's commits: pre-commit.")
    assert "pre-commit hook … passed" in local.cli("init", "--yes").stdout
    assert files.load(local.repo / ".coda/config.yaml", RepoSettings).git_hooks
    assert diagnosis() == ("ok", "Run as checks: pre-commit")


def test_init_does_not_propose_one_tool_twice(local):
    local.repo_settings()
    package = json.dumps({"devDependencies": {"lint-staged": "*"}})
    local.commit({".pre-commit-config.yaml": "", "package.json": package})
    install(local, "pre-commit", "#!/bin/sh\n# File generated by pre-commit: https://pre-commit.com\n", "own")
    shown = local.cli("init").stdout
    assert "pre-commit run" in shown and "lint-staged" in shown and "git_hooks" not in shown
    (local.repo / ".git/hooks/pre-commit").unlink()
    install(local, "pre-commit", "npx lint-staged\n", "husky")
    local.commit({"lefthook.yml": "commit-msg:\n  commands: {}\n"})
    shown = local.cli("init").stdout
    assert "lint-staged" not in shown and "as checks:\n  pre-commit\n  commit-msg" in shown


@pytest.mark.thorough
def test_every_commit_passes_the_commit_msg_hook(local):
    install(local, "commit-msg", CONVENTION)

    def work(run):
        run.write({"calc.py": FIXED})
        return answers.work(commit_message="Fix it" if run.number == 1 else GOOD)

    def review(run):
        if run.number == 1:
            local.write({"by-hand.txt": "mine\n"}, local.worktree())
        return answers.review()

    local.agents |= {"work": work, "review": review}
    task = local.approve(local.plan())
    assert "Write type(scope)" in local.runs("work")[1].prompt
    assert subjects(local, task) == [
        'chore(calc): plan "Make add() add" [ENG-7]',
        "fix(calc): return the sum [ENG-7]",
        "chore(calc): keep edits made by hand [ENG-7]",
        "chore(calc): record the solution [ENG-7]",
    ]
    assert refused(local, task) == [] and results(task)["commit-msg hook"] == "passed"
    assert local.judge().verdict == "verified"
    trailers = local.git("log", "-1", "--format=%(trailers:only,keyonly)", f"{task.branch}~2").split()
    assert trailers == ["Signed-off-by", "Signed-off-by", "Requested-by", "Coda-Task"]


@pytest.mark.thorough
def test_a_merge_and_unfinished_work_pass_it_too(local):
    install(local, "commit-msg", CONVENTION)
    local.repo_settings(checks=[CHECK], git_hooks=True, commits={"issue": "ENG-0"}, fix_rounds=0)
    local.git("commit", "-q", "--allow-empty", "-snm", "feat(calc): divide [ENG-2] (#14)")
    task = local.adopt("--quick")
    local.git("switch", "-q", task.branch)
    local.write({"mine.txt": ""})
    local.git("add", "mine.txt")
    local.git("commit", "-qsm", "feat(calc): start on it [ENG-3]")
    mine = local.git("rev-parse", "HEAD")
    local.git("switch", "-q", "main")
    local.git("commit", "-q", "--allow-empty", "-sm", "fix(calc): round [ENG-4]")

    def work(run):
        run.write({"calc.py": FIXED})
        local.act().cancel()

    local.agents["work"] = work
    task = local.approve()
    words = [subject.split()[1] for subject in subjects(local, task)]
    assert words == ["plan", "start", "plan", "merge", "wip", "drop"]
    assert refused(local, task) == [] and mine in local.git("rev-list", task.branch)


@pytest.mark.thorough
def test_a_form_that_cannot_be_derived_is_asked_for_and_a_pushed_commit_is_never_reworded(local):
    install(local, "commit-msg", "#!/bin/sh\ngrep -qE '^(Add|Make|Note) ' \"$1\"\n")
    task = local.approve(local.adopt("--quick"))
    assert "`commits.subject`" in task.block.fix and len(local.runs("work")) == 1
    local.repo_settings(checks=[CHECK], git_hooks=True, commits={"subject": "Note {text} [{issue}]"})
    local.add_remote()
    pushed = local.git("rev-parse", task.branch)
    assert local.drive(local.act().retry()).block and local.git("rev-parse", task.branch) == pushed
    local.git("push", "-q", "origin", f":{task.branch}")
    task = local.drive(local.act().retry())
    assert subjects(local, task)[0] == 'Note plan "Make add() add (fix-add)"' and refused(local, task) == []


@pytest.mark.parametrize(
    ("rules", "kind"),
    [("extends: ['@commitlint/config-conventional']", "docs"), ("type-enum: [feat, fix]", "feat")],
)
def test_a_plan_is_not_called_a_feature_if_commitlint_allows_docs(local, rules, kind):
    local.commit({".commitlintrc.yml": rules, ".husky/commit-msg": "commitlint --edit $1"}, "feat: lint")
    local.commit({"a": ""}, "feat: add a")
    assert subjects(local, local.adopt())[0].startswith(f"{kind}: plan")


@pytest.mark.parametrize(
    ("usual", "expected"),
    [
        ("feat(api)!: add it [ENG-1] (#12)", "feat(api): merge main [ENG-9]"),
        ("ENG-1: Add it.", "ENG-9: Merge main."),
        ("[ENG-1] fix: add it", "[ENG-9] fix: merge main"),
        ("fix(ENG-1): add it", "fix(ENG-9): merge main"),
        ("✨ Add it #4", "✨ Merge main"),
        ("Read it as UTF-8", "Merge main"),
    ],
)
def test_the_form_is_taken_from_history_without_its_issues(usual, expected):
    assert str(History([usual, usual, "Begin"]).usual.about("ENG-9").saying("Merge main")) == expected


def test_git_sees_every_trailer():
    message = "Fix it\nReviewed-by: a\n\n---\nWhy.\n\nBREAKING CHANGE: x\nSee: y\n\n"
    message += "Refs: ENG-1\n  and more\n\r\nSigned-off-by: b\n"
    text, trailers = commit_style.split_trailers(message)
    whole = commit_style.with_trailers(text, [*trailers, "Coda-Task: t"])
    seen = subprocess.check_output(["git", "interpret-trailers", "--parse"], input=whole, text=True)
    assert seen == "Reviewed-by: a\nSee: y\nRefs: ENG-1 and more\nSigned-off-by: b\nCoda-Task: t\n"


@pytest.mark.parametrize(
    ("site", "moved"),
    [
        ({"docs/conf.py": ""}, ["plans", "solutions", "brainstorms"]),
        ({"mkdocs.yml": "strict: true\n", "docs/solutions/a.md": ""}, ["plans", "brainstorms"]),
        (
            {"site/docusaurus.config.js": "{docs: {path: '../docs'}}"},
            ["plans", "solutions", "brainstorms"],
        ),
        ({"docs/source/conf.py": "", "mkdocs.yml": "docs_dir: manual\n"}, []),
    ],
)
def test_init_keeps_plans_out_of_a_documentation_site(local, site, moved):
    local.commit(site)
    local.repo_settings(fix_rounds=1)
    local.cli("init", "--yes")
    knowledge = files.load(local.repo / ".coda/config.yaml", RepoSettings).knowledge
    assert knowledge.model_dump(exclude_unset=True) == {key: f"project-notes/{key}" for key in moved}
    task = local.adopt()
    added = local.git("diff", "--name-only", "main", task.branch)
    assert added.startswith("project-notes/plans/" if moved else "docs/plans/")
