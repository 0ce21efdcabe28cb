import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from codabot.knowledge.watch import follow
from codabot.state.docs_schema import FIRST_NOTE
from codabot.tasks.errors import NotFound
from tests.support.knowledge import write
from tests.support.waiting import until


def rows(base):
    base.index.refresh()
    facts = f"docs_fts.*, kind, status, id >= {FIRST_NOTE}"
    sql = f"SELECT {facts} FROM docs_fts LEFT JOIN docs ON id = docs_fts.rowid"
    return sorted(base.index.rows(sql, []))


def delete_database(base):
    for file in (base.root / ".coda").glob("state.db*"):
        file.unlink()


def test_no_file_stops_the_rest(base):
    base.note("plain", "zebra")
    base.note("invalid", "---\ntitle: a: b\n---\nzebra")
    base.note("latin", "zebra café".encode("latin-1"))
    base.note("aliases", "---\na: &a [x]\nb: *a\n---\nzebra")
    base.note("huge", "zebra " * 200_000)
    base.write("docs/LOUD.MD", "zebra")
    base.write("docs/site/node_modules/x.md", "zebra")
    os.mkfifo(base.root / "docs/pipe.md")
    assert sorted(base.names("zebra")) == ["LOUD.MD", "invalid", "latin", "plain"]
    aliases, huge = base.index.warnings()
    assert "bugs/aliases.md:3: YAML aliases" in aliases
    assert "bugs/huge.md: the file is over" in huge


def test_edits_leave_the_rows_of_a_rebuild(base):
    for name in "abcd":
        base.note(name, f"---\ntags: [{name}]\n---\nold")
    base.index.refresh()
    base.note("a", "---\ntags: [a]\n---\nnew")
    base.note("b", "old").unlink()
    base.note("c", "old").rename(base.root / "docs/moved.md")
    assert (base.names("new"), sorted(base.names("old"))) == (["a"], ["d", "moved"])
    assert base.index.tags() == {"a": 1, "d": 1}
    followed = rows(base)
    delete_database(base)
    assert rows(base) == followed


def test_only_what_changed_is_read(base):
    note = base.note("a", "one")
    base.note("b", "two")
    calls = []
    for _ in range(2):
        base.index.refresh(lambda *counts: calls.append(counts))
    before = note.stat()
    note.write_text("six")
    os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns))
    base.index.refresh(lambda *counts: calls.append(counts))
    assert calls == [(2, 2), (1, 1)]


def test_a_database_deleted_during_a_build_ends_whole(base):
    for number in range(250):
        base.note(number, "text")
    calls = []
    base.index.refresh(lambda *counts: calls.append(counts) or (len(calls) == 1 and delete_database(base)))
    assert len(base.index.search("", limit=999)) == 250


def test_a_corrupt_database_is_rebuilt(base):
    base.note("a", "zebra")
    base.index.refresh()
    with base.index.database.write() as db:
        db.execute("UPDATE docs_fts_data SET block = x'ffffffffffffffffffff' WHERE id > 10")
    assert base.names("zebra") == ["a"]


def test_refreshes_at_once_index_each_file_once(base):
    for number in range(250):
        base.note(number, "text")

    def refresh(_):
        with closing(base.index.database):
            base.index.refresh()

    with ThreadPoolExecutor() as pool:
        list(pool.map(refresh, range(4)))
    assert base.index.rows("SELECT count(*), count(DISTINCT path) FROM docs_fts", []) == [(250, 250)]


def test_an_unmerged_note_shadows_the_checkout_until_it_goes(base):
    base.note("a", "old zebra")
    write(base.index.unmerged, "task/docs/solutions/bugs/a.md", "new zebra")
    assert [(hit.snippet, hit.unmerged) for hit in base.search("zebra")] == [("new zebra", True)]
    assert base.index.read("docs/solutions/bugs/a.md").body == "new zebra"
    shutil.rmtree(base.index.unmerged / "task")
    assert [(hit.snippet, hit.unmerged) for hit in base.search("zebra")] == [("old zebra", False)]


def test_symlinks_are_followed_only_to_the_repos_own_markdown(base, tmp_path):
    outside = write(tmp_path, "outside/private.md", "zebra")
    note = base.note("a", "zebra")
    links = {
        "out.md": outside,
        "out": outside.parent,
        "env.md": base.write(".env", "zebra"),
        "loop": base.root / "docs",
        "self.md": base.root / "docs/self.md",
        "readme.md": base.write("README.md", "zebra"),
        "guides": base.write("guides/guide.md", "zebra").parent,
    }
    for name, target in links.items():
        (base.root / "docs" / name).symlink_to(target)
    (base.root / "guides/again").symlink_to(base.root / "guides")
    assert sorted(base.names("zebra")) == ["a", "guide", "readme"]
    note.unlink()
    note.symlink_to(outside)
    for path in ("docs/solutions/bugs/a.md", "docs/out.md", ".env", "docs/../.env", str(outside), "\udcff"):
        with pytest.raises(NotFound):
            base.index.read(path)


def test_settings_choose_the_folders(base):
    for path in ("notes/db/a.md", "docs/archive/b.md", "docs/c.draft.md", "docs/d.md"):
        base.write(path, "zebra")
    assert sorted(base.names("zebra")) == ["b", "c.draft", "d"]
    base.configure(solutions="./notes/", exclude=["docs/archive/", "*.draft.md"])
    assert {(hit.path, hit.kind) for hit in base.search("zebra")} == {
        ("notes/db/a.md", "solution"),
        ("docs/d.md", "doc"),
    }
    assert base.index.categories() == {"db": 1}


@pytest.mark.thorough
def test_the_watcher_follows_the_files(base):
    def sees(word, *paths):
        until(lambda: {hit.path for hit in base.index.search(word)} == {*paths}, f"{word} in {paths}", 30)

    stop = threading.Event()
    thread = threading.Thread(target=follow, args=(base.index, stop))
    write(base.index.unmerged, "first/docs/ready.md", "ready")
    thread.start()
    try:
        sees("ready", "docs/ready.md")
        base.write("docs/a/b/note.md", "one")
        sees("one", "docs/a/b/note.md")
        (base.root / "docs/a").rename(base.root / "docs/z")
        sees("one", "docs/z/b/note.md")
        shutil.rmtree(base.root / "docs")  # as a branch switch does
        base.write("docs/z/b/note.md", "two")
        sees("two", "docs/z/b/note.md")
        write(base.index.unmerged, "second/docs/new.md", "three")
        sees("three", "docs/new.md")
        base.write("docs/z/b/note.md", "four")
        sees("four", "docs/z/b/note.md")
    finally:
        stop.set()
        thread.join()
