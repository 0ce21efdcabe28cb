"""Jobs use git as they like, and change nothing of the user's or of codabot's."""

import json
import os
import signal

import pytest

from tests.support.waiting import need, until


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("level", ["off", "guard", "strict"])
def test_everyday_git_works_and_stays_in_the_tree(site, level):
    site.settings(f"sandbox: {level}")
    site.write(site.home / "work.config", "[user]\nemail = work@example.com\n")
    site.sh(f"""git config --global 'includeIf.gitdir:{site.root}/.path' ~/work.config
        git tag -am One v1; git commit -q --allow-empty -m Second; echo mine > calc.py; git stash -q
        git remote add origin 'https://example.invalid/a "b".git'; echo '*.local' >> .git/info/exclude
        git update-ref refs/remotes/origin/main HEAD; git remote set-head origin main""")
    worktree, before = site.open(), contents(site.root)
    pointer = (site.tree / ".git").read_text()

    said = site.ok("""git describe | cut -c1-4; git config user.email; git remote get-url origin
        git log -1 --format=%s origin/HEAD; touch a.local; git status --porcelain; git stash list
        echo edit > calc.py; git diff --name-only v1; git checkout -q -- calc.py
        git mv src/lib.py src/moved.py; git commit -qm Moved; git branch -q -f other; git tag -d v1 >/dev/null
        echo stashed > calc.py; git stash -q; git gc -q
        git config core.hooksPath .husky/_
        echo 'exit 1' > "$(git rev-parse --git-common-dir)/hooks/pre-commit"
        """)

    url = 'https://example.invalid/a "b".git'
    assert said.splitlines() == ["v1-1", "work@example.com", url, "Second", "calc.py"]
    assert contents(site.root) == before
    assert (site.tree / ".git").read_text() == pointer
    assert site.sh(f"git ls-tree -r --name-only {worktree.snapshot()}").split() == ["calc.py", "src/moved.py"]
    again = """! git config core.hooksPath || exit 1; ls "$(git rev-parse --git-path hooks)"
        git log -1 --format=%s; git tag; git stash show -p | tail -1"""
    assert site.ok(again).splitlines() == ["Second", "v1", "+stashed"]
    worktree.remove()
    assert [path.name for path in site.tree.parent.iterdir()] == [".lock"]


@pytest.mark.thorough
def test_shallow_sparse_lfs_and_submodules_work_in_a_job(site):
    need("git-lfs")
    library = site.make_repo("library", {"lib.txt": "library\n"})
    site.sh(f"""git lfs install --skip-smudge; git lfs track '*.bin'; echo weights > model.bin
        git submodule -q add {library} vendor; git add .; git commit -qm More
        git clone -q --depth 1 "file://$PWD" ../clone; cd ../clone
        git sparse-checkout set --skip-checks vendor""")
    site.root = site.folder / "clone"
    worktree = site.open()
    said = site.ok("""git log --format=%s; test ! -e src; cat model.bin; git status --porcelain
        git submodule -q update --init --recursive; git submodule -q foreach cat lib.txt
        echo more > model.bin; git stash -q; git stash pop -q
        git -c filter.lfs.process='git-lfs filter-process' checkout -q -- model.bin; cat model.bin""")
    assert said.splitlines() == ["More", "weights", "library", "weights"]
    assert (worktree.snapshot(), worktree.inner_changes()) == (site.sh("git rev-parse HEAD^{tree}"), [])


@pytest.mark.parametrize("damage", ["rm .git", "rm .git; git init -q", "ln -sfn ~ .git"])
def test_the_pointer_is_put_back_whatever_the_run_left(site, damage):
    site.open()
    pointer = (site.tree / ".git").read_text()
    site.ok(damage)
    assert (site.tree / ".git").read_text() == pointer


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["stopped", "lost"])
def test_the_pointer_is_put_back_after_a_stop_or_a_killed_supervisor(site, how):
    site.open()
    pointer = (site.tree / ".git").read_text()
    folder = site.job("touch started; sleep 60")

    def leave():
        if (site.tree / "started").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        site.host.run(folder, site.worktree, leave)
    assert str(site.worktree.private_git) in (site.tree / ".git").read_text()
    if how == "lost":
        os.kill(json.loads((folder / "process.json").read_text())["supervisor"], signal.SIGKILL)
    site.host.stop(folder)
    assert json.loads(until((folder / "exit.json").read_text))["ended"] == how
    assert (site.tree / ".git").read_text() == pointer


def test_links_left_in_the_private_directory_or_in_the_trees_place_are_not_followed(site):
    site.settings("sandbox: off")
    outside = site.write(site.folder / "outside/info/refs/stash", "kept").parents[2]
    worktree, before = site.open(), contents(outside)
    for names in ("objects logs refs config info", "objects/info logs/refs modules"):
        site.ok(f"""cd "$(git rev-parse --git-dir)"; mkdir -p logs
            for name in {names}; do rm -rf $name; ln -s {outside} $name; done""")
    assert site.ok("git log --format=%s") == "First"
    site.ok(f'here=$PWD; cd ..; mv "$here" moved; ln -s {outside} "$here"')
    again = type(worktree)(worktree.repository, site.tree)
    assert not again.exists
    again.remove()
    assert contents(outside) == before
