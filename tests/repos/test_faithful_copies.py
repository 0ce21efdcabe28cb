"""What works in the user's checkout works in every tree, and what is copied stays what it was."""

import os
import shutil
import subprocess

import pytest

from tests.support import answers
from tests.support.scripted import writes
from tests.support.waiting import need
from tests.support.world import FIXED

SECRET = "swordfish"


def finished(local, *options, name="fix-add"):
    task = local.approve(local.adopt(*options, name=name))
    assert task.status == "completed", task.block
    assert local.judge(task).verdict == "verified", task.review.checks
    return task


def changed(local, task):
    names = local.git("diff", "--name-only", task.base_sha, task.branch).split("\n")
    return [name for name in names if not name.startswith("docs/")]


def watching(local, *paths):
    """Note the bytes of these files as each step's agent finds them."""
    seen = {}

    def wrap(step, agent):
        def look(run):
            seen[step] = [(run.tree / path).read_bytes() for path in paths]
            return agent(run) if callable(agent) else agent

        return look

    local.agents = {step: wrap(step, agent) for step, agent in local.agents.items()}
    return seen


def all_objects(local):
    every = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(every, cwd=local.repo, capture_output=True, check=True).stdout


def encrypt(local, *patterns):
    need("git-crypt")
    local.git("crypt", "init")
    local.git("crypt", "export-key", str(local.folder / "key"))
    local.commit({".gitattributes": "".join(f"{p} filter=git-crypt diff=git-crypt\n" for p in patterns)})
    local.commit({"a.secret": f"{SECRET}\n"})


@pytest.mark.thorough
def test_git_crypt_files_are_plain_in_every_tree_and_encrypted_in_every_object(local):
    encrypt(local, "*.secret", "docs/**")
    in_a_job = f"git show HEAD -- a.secret && touch a.secret && git diff --quiet && grep {SECRET} a.secret"
    local.repo_settings(checks=[f"git cat-file --filters HEAD:a.secret | grep {SECRET} && {in_a_job}"])
    local.agents["work"] = writes({"calc.py": FIXED, "a.secret": f"{SECRET} 2\n", "b.secret": SECRET})
    seen = watching(local, "a.secret")

    local.cli("plan", "make add() add")
    task = local.approve()

    assert (task.status, task.plan.revision, local.judge().verdict) == ("completed", 1, "verified")
    assert all(seen[step][0].startswith(SECRET.encode()) for step in ("plan", "work", "review", "compound"))
    assert SECRET.encode() not in all_objects(local)
    assert b"## Goal" not in all_objects(local)
    local.git("merge", "-q", task.branch)
    assert (local.repo / "b.secret").read_text() == SECRET
    assert "## Goal" in (local.repo / f"docs/plans/completed/{task.id}.md").read_text()
    assert local.git("status", "--porcelain", "--untracked-files=no") == ""


@pytest.mark.parametrize("how", ["locked", "attribute removed"])
def test_a_decrypted_file_is_not_committed_once_nothing_would_encrypt_it(local, how):
    encrypt(local, "*.secret")

    def work(run):
        run.write({"calc.py": FIXED, "a.secret": f"{SECRET} 2\n"})
        if how == "locked":
            local.git("crypt", "lock")
        else:
            run.write({".gitattributes": ""})
        return answers.work()

    local.agents["work"] = work
    task = local.approve(local.adopt("--quick"))
    assert task.status == "blocked"
    assert "`a.secret`" in task.block.reason
    local.drive(local.act().cancel())
    assert SECRET.encode() not in all_objects(local)
    assert (local.worktree() / "a.secret").read_text() == f"{SECRET} 2\n"


@pytest.mark.thorough
def test_trees_follow_a_lock_and_a_plan_that_cannot_be_encrypted_is_not_paid_for(local):
    encrypt(local, "*.secret", "private/**")
    seen = watching(local, "a.secret")
    finished(local, name="unlocked")
    local.git("crypt", "lock")
    task = finished(local, name="locked")
    assert seen["work"] == seen["review"] == [(local.repo / "a.secret").read_bytes()]
    assert changed(local, task) == ["calc.py"]

    local.repo_settings(knowledge={"plans": "private/plans"})
    local.cli("plan", "make add() add", ok=None)
    assert "git-crypt unlock" in local.task.block.fix
    assert local.runs("plan") == []


def add_submodules(local):
    """`vendor`, with `vendor/deep` inside it. Returns the repos that they were cloned from."""
    local.git("config", "--global", "protocol.file.allow", "always")
    deep, library = (
        local.make_repo("deep", {"deep.txt": "deep\n"}),
        local.make_repo("lib", {"lib.txt": "1\n"}),
    )
    for repo, inner, path in ((library, deep, "deep"), (local.repo, library, "vendor")):
        local.git("submodule", "--quiet", "add", str(inner), path, cwd=repo)
        local.git("commit", "-qm", "Add a submodule", cwd=repo)
    local.git("submodule", "--quiet", "update", "--init", "--recursive")
    return library, deep


@pytest.mark.thorough
def test_submodules_come_from_the_checkout_when_their_servers_are_gone(local):
    servers = add_submodules(local)
    for server in servers:
        shutil.rmtree(server)
    local.git("config", "--global", "--unset", "protocol.file.allow")
    local.write({"vendor/lib.txt": "my edit\n"})
    address = f'test "$(git -C vendor remote get-url origin)" = "{servers[0]}"'
    local.repo_settings(checks=[f'git -C vendor/deep log && test -z "$(git status -s -uno)" && {address}'])
    seen = watching(local, "vendor/lib.txt", "vendor/deep/deep.txt")

    local.cli("plan", "make add() add")
    task = local.approve()

    assert seen == dict.fromkeys(("plan", "work", "review", "compound"), [b"1\n", b"deep\n"])  # noqa: RUF024
    assert (local.judge().verdict, changed(local, task)) == ("verified", ["calc.py"])
    assert (local.repo / "vendor/lib.txt").read_text() == "my edit\n"


@pytest.mark.thorough
def test_a_submodule_that_a_merge_bumps_stays_bumped_and_is_brought_along(local):
    library, _ = add_submodules(local)
    local.git("rm", "-q", "lib.txt", cwd=library)
    bumped = local.commit({"new.txt": "2\n"}, repo=library)
    local.repo_settings(checks=["test ! -e calc.py || ! grep BUG calc.py"])

    def work(run):
        if run.number == 1:
            run.write({"calc.py": "BUG\n", "vendor/built.o": "x"})
            other = local.folder / "other"
            local.git("worktree", "add", "-q", "--detach", str(other), local.task.branch)
            local.git("update-index", "--cacheinfo", f"160000,{bumped},vendor", cwd=other)
            local.git("commit", "-qm", "Bump the library", cwd=other)
            local.git("update-ref", f"refs/heads/{local.task.branch}", "HEAD", cwd=other)
        else:
            files = {path.name for path in (run.tree / "vendor").iterdir()}
            assert files == {".git", ".gitmodules", "built.o", "deep", "new.txt"}
            run.write({"calc.py": FIXED})
        return answers.work()

    local.agents["work"] = work
    task = finished(local, "--quick")
    assert len(local.runs("work")) == 2
    assert local.git("rev-parse", f"{task.branch}:vendor") == bumped


@pytest.mark.thorough
def test_branches_and_refs_that_are_in_the_way_get_another_name(local):
    local.git("branch", "coda")
    local.git("update-ref", "refs/coda", "HEAD")
    local.agents["work"] = writes({"calc.py": "BUG\n"}, {"calc.py": FIXED})
    task = finished(local, "--quick")
    assert task.branch == f"coda-{task.id}"
    assert local.git("rev-parse", f"refs/coda-history/{task.id}")

    local.git("branch", "-m", "coda", f"coda/{task.id}-b/mine")
    assert local.adopt(name="fix-add-b").status == "review"

    git = local.service.repo().git
    assert git.possible_branch(f"coda/{task.id}-b") == f"coda/{task.id}-b-2"


@pytest.mark.thorough
def test_line_endings_and_an_ignored_docs_folder(local):
    local.commit({".gitattributes": "*.sh eol=lf\n*.bat eol=crlf\n", ".gitignore": "docs/\n", "a.bat": "x\n"})
    local.git("config", "core.autocrlf", "true")
    local.git("config", "core.safecrlf", "true")
    local.agents["work"] = writes({"calc.py": FIXED, "a.bat": "x\ny\n"})
    seen = watching(local, "calc.py", "check.sh", "a.bat")

    task = finished(local)

    assert [b"\r\n" in text for text in seen["review"]] == [True, False, True]
    assert (changed(local, task), task.change.added, task.change.removed) == (["a.bat", "calc.py"], 2, 1)
    assert local.git("ls-tree", "-r", task.branch, "docs/plans/completed", "docs/solutions").count("\n") == 1


@pytest.mark.thorough
def test_a_sparse_checkout_gives_sparse_trees_that_still_hold_the_whole_change(local):
    local.commit({"in/a.txt": "a", "out/b.txt": "b"})
    local.git("sparse-checkout", "set", "in")
    local.repo_settings(
        checks=["test -e in/a.txt && test ! -e out/b.txt && test -e out/new.txt"], proof=False
    )
    local.agents["work"] = writes({"calc.py": FIXED, "out/new.txt": "new"})
    task = finished(local, "--quick")
    assert changed(local, task) == ["calc.py", "out/new.txt"]


@pytest.mark.thorough
def test_lfs_files_need_no_server_and_new_ones_are_stored_as_pointers(local):
    need("git-lfs")
    local.git("lfs", "install", "--skip-smudge")
    rules = "".join(f"{pattern} filter=lfs -text\n" for pattern in ("*.bin", "docs/**"))
    local.commit({".gitattributes": rules, "model.bin": "weights\n"})
    shutil.rmtree(local.add_remote())
    local.repo_settings(checks=["grep weights model.bin && grep more new.bin"])
    local.agents["work"] = writes({"new.bin": "more\n"})
    seen = watching(local, "model.bin")

    task = finished(local)

    assert seen["work"] == seen["review"] == [b"weights\n"]
    for path in ("new.bin", f"docs/plans/completed/{task.id}.md"):
        assert "oid sha256" in local.git("show", f"{task.branch}:{path}")


def install_tool(folder, says):
    folder.mkdir(parents=True)
    (folder / "mytool").write_text(f"#!/bin/sh\necho {says}\n")
    (folder / "mytool").chmod(0o755)


@pytest.mark.thorough
def test_a_toolchain_that_nvm_or_direnv_put_in_the_environment_reaches_the_checks(local, monkeypatch):
    install_tool(nvm := local.home / ".nvm/versions/node/v22/bin", "22")
    monkeypatch.setenv("PATH", f"{nvm}:{os.environ['PATH']}")
    monkeypatch.setenv("DIRENV_DIFF", "what direnv would undo outside the checkout")
    local.repo_settings(checks=['test "$(mytool)" = 22 && test -z "$DIRENV_DIFF"'])
    finished(local, "--quick")


@pytest.mark.thorough
def test_mise_gives_jobs_the_checkouts_tools_and_only_shell_jobs_trust_the_tree(local, monkeypatch):
    from codabot.loop import toolchain

    need("mise")
    install_tool((tool := local.folder / "tool") / "bin", "pinned")
    monkeypatch.setenv("MISE_OFFLINE", "1")
    local.commit({"mise.toml": f'[tools]\nnode = "path:{tool}"\n[env]\nWHERE = "{{{{config_root}}}}"\n'})
    subprocess.run(["mise", "trust", "-q"], cwd=local.repo, check=True)
    local.repo_settings(checks=['test "$(mytool)" = pinned && test "$(mise x -- printenv WHERE)" = "$PWD"'])
    finished(local, "--quick")

    shutil.copytree(local.repo, tree := local.folder / "tree")
    variables = {k: v for k, v in toolchain.for_agent(local.repo, tree).items() if v is not None}
    command = ["mise", "x", "--", "sh", "-c", "mytool; echo $WHERE"]
    said = subprocess.run(command, cwd=tree, env=os.environ | variables, capture_output=True, text=True)
    assert said.stdout.split() == ["pinned"], said.stderr
