"""Nothing in a tree makes codabot's own git run an agent's code, or write outside the tree."""

import contextlib
import functools

import pytest

from codabot.git.command import GitError
from tests.support.waiting import need


@pytest.fixture
def nested(site):
    """The checkout has a submodule, and a branch `later` on which that has moved."""
    library = site.make_repo("library", {"lib.txt": "one\n"})
    site.sh(f"""git submodule -q add {library} vendor; git commit -qm Vendor; git switch -qc later
        cd vendor; git commit -q --allow-empty -m Next; git push -q origin HEAD:next; cd ..
        echo news > news.txt; git add .; git commit -qm Later; git switch -q main; git submodule -q update""")
    site.open()
    return site


def arm(site, folder):
    """Shell that makes a repo run the canary's command in each way that it can."""
    touch = f"touch {site.canary}"
    return f"""(cd {folder}; echo '* filter=x' > .gitattributes; git add .; git commit -qm Mine
        git config filter.x.clean '{touch}; cat'; git config filter.x.smudge '{touch}; cat'
        git config core.fsmonitor '{touch}'; git config core.sshCommand '{touch}'
        git config remote.origin.promisor true; git config remote.origin.url ssh://example.invalid/x
        touch -d 2001-01-01 * .gitattributes)"""


def use_every_method(site):
    worktree, later = site.worktree, site.sh("git rev-parse later")
    head, first = worktree.head, site.sh("git rev-parse HEAD^{tree}")

    def commit():
        worktree.git(
            "update-ref", "HEAD", worktree.git("commit-tree", "-pHEAD", "-mWork", worktree.snapshot())
        )
        (site.tree / "src/lib.py").write_text("so that a merge has something to stash")

    steps = [worktree.untracked, worktree.inner_changes, lambda: worktree.copy_untracked_inputs(60)]
    steps += [worktree.snapshot, worktree.inner_changes, commit, lambda: worktree.merge(later, {})]
    steps += [worktree.conflict_markers, worktree.end_merge, worktree.discard_edits]
    steps += [
        lambda: worktree.restore(head, first),
        lambda: worktree.copy_untracked_inputs(60),
        worktree.remove,
    ]
    asked = [("diff-files", "--diff-filter=U"), ("diff-index", "HEAD"), ("diff",), ("status",)]
    steps[:0] = [functools.partial(worktree.git, *arguments) for arguments in asked]
    for step in steps:
        with contextlib.suppress(GitError):
            step()
        assert not site.canary.exists(), step


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("path", "script"),
    [
        ("vendor", ""),
        ("vendor", "rm -rf vendor; git init -q vendor; echo x > vendor/lib.txt"),
        ("vendor", "rm -rf vendor; git init -q --separate-git-dir=elsewhere vendor"),
        ("calc.py", "rm calc.py; git init -q calc.py"),
    ],
)
def test_a_repo_in_the_tree_is_reported_and_its_programs_never_run(nested, path, script):
    nested.ok(f"{script}\n{arm(nested, path)}\ngit config -f .gitmodules submodule.vendor.ignore none")
    assert path in [name.rstrip("/") for name in nested.worktree.inner_changes()]
    nested.sh(f"git -C {path} status", nested.tree)
    nested.canary.unlink()  # plain git does run them
    nested.sh(f"touch -d 2002-01-01 {path}/.gitattributes", nested.tree)
    use_every_method(nested)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("key", "value"),
    [("update", "!touch {}"), ("url", "ext::touch {}"), ("url", "ssh://-oProxyCommand=touch {}/x")],
)
def test_gitmodules_runs_nothing(nested, key, value):
    nested.sh("git config --global protocol.allow always; git config --remove-section submodule.vendor")
    nested.worktree = type(nested.worktree)(nested.worktree.repository, nested.tree)
    change = f"git config -f .gitmodules submodule.vendor.{key} '{value.format(nested.canary)}'"
    nested.ok(f"rm -rf vendor; mkdir vendor; {change}")
    use_every_method(nested)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("touch vendor/litter vendor/lib.txt", []),
        ("git -C vendor checkout -q origin/next", []),
        ("echo two > vendor/lib.txt", ["vendor"]),
        ("cd vendor; touch new; git add new", ["vendor"]),
        ("git -C vendor commit -q --allow-empty -m Mine", ["vendor"]),
        ("rm vendor/.git", ["vendor"]),
    ],
)
def test_only_real_work_in_a_submodule_is_reported_and_it_is_never_replaced(nested, script, found):
    nested.ok(script)
    tree = nested.worktree.snapshot()
    assert nested.worktree.inner_changes() == found
    if "origin/next" in script:
        assert nested.sh(f"git rev-parse {tree}:vendor") == nested.sh("git rev-parse later:vendor")
    nested.worktree.copy_untracked_inputs(60)
    assert nested.worktree.inner_changes() == found


def test_a_submodule_follows_the_tree_to_another_commit(nested):
    later = nested.sh("git rev-parse later")
    nested.worktree.restore(later, later)
    nested.worktree.copy_untracked_inputs(60)
    assert nested.ok("git -C vendor log -1 --format=%s; git status --porcelain") == "Next"


def test_the_users_filters_and_merge_drivers_run_the_checkouts_scripts(site, monkeypatch):
    site.sh("""echo 'tr a-z A-Z' > clean.sh; echo 'cat "$2" >> "$1"' > merge.sh; echo BASE > a.up
        echo '*.up filter=up merge=both' > .gitattributes; git add .; git commit -qm Scripts
        git config filter.up.clean 'sh "$(git rev-parse --show-toplevel)/clean.sh"'
        git config merge.both.driver 'sh merge.sh %A "%B"'
        git switch -qc later; echo THEIRS > a.up; git commit -qam Theirs; git switch -q main""")
    worktree = site.open()
    site.ok(f"""for name in clean.sh merge.sh git; do echo 'touch {site.canary}' > $name; done
        chmod +x git; echo ours > a.up""")
    monkeypatch.setenv("PATH", ".", prepend=":")
    worktree.git("update-ref", "HEAD", worktree.git("commit-tree", "-pHEAD", "-mWork", worktree.snapshot()))
    assert worktree.merge("later", {}) == []
    assert (site.tree / "a.up").read_text() == "OURS\nTHEIRS\n"
    assert not site.canary.exists()


def test_links_lead_no_write_out_of_the_tree(site):
    need("git-lfs")
    site.sh("""git lfs install --skip-smudge; git lfs track '*.bin'; echo weights > src/model.bin
        echo .env > .gitignore; echo .env > .worktreeinclude; git add .; git commit -qm More
        git branch later; echo secret > src/.env""")
    (outside := site.folder / "outside").mkdir()
    worktree = site.open()
    site.ok(f"rm -r src; ln -s {outside} src")
    worktree.copy_untracked_inputs(60)
    assert site.sh(f"git ls-tree {worktree.snapshot()} src").startswith("120000")
    worktree.restore(worktree.head, "HEAD")
    assert (site.tree / "src/lib.py").read_text() == "two\n"
    assert list(outside.iterdir()) == []
