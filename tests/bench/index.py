"""The index's speed beside ripgrep, plain inserts and a bare stat walk.

    python -m tests.bench.index DOCS [DOCS ...] [--documents 10000]

The trees are copied until there are that many documents. Queries are the titles of their plans.
"""

import argparse
import itertools
import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from codabot.knowledge import words
from codabot.knowledge.recall import recall
from tests.bench.plain_fts import PlainIndex, codabot_index


def replicate(trees, root, count):
    originals = [(tree, file) for tree in trees for file in sorted(tree.rglob("*.md"))]
    for number, (tree, file) in zip(range(count), itertools.cycle(originals)):
        copy = root / "docs" / file.relative_to(tree).with_stem(f"{file.stem}-{number}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def timed(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def stat_walk(folder):
    for entry in os.scandir(folder):
        if entry.is_dir():
            stat_walk(entry.path)
        elif entry.name.endswith(".md"):
            entry.stat()


def ripgrep(root, text):
    patterns = [part for term in dict.fromkeys(words.terms(text)) for part in ("-e", term)]
    subprocess.run(["rg", "-il", "-F", *patterns, root / "docs"], capture_output=True, check=False)


def longest_wait(index):
    """How long another writer to the same database waits, at worst, during a build."""

    def write():
        with index.database.write() as db:
            db.execute("CREATE TABLE IF NOT EXISTS other (x)")

    build, waits = threading.Thread(target=index.refresh), [timed(write)]
    build.start()
    while build.is_alive():
        waits.append(timed(write))
        time.sleep(0.05)
    return max(waits[1:], default=0)


def compare(name, ours, theirs, against):
    print(f"{name:18} {ours * 1000:9.1f} ms   {against:14} {theirs * 1000:9.1f} ms   {ours / theirs:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trees", nargs="+", type=Path, metavar="DOCS")
    parser.add_argument("--documents", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        replicate(arguments.trees, root, arguments.documents)
        index, plain = codabot_index(root, root), PlainIndex(root / "plain.db")
        compare(
            "cold build", timed(index.refresh), timed(plain.add, root, root.rglob("*.md")), "plain insert"
        )
        scans = [(timed(index.refresh), timed(stat_walk, root / "docs")) for _ in range(21)]
        compare("rescan", *map(median, zip(*scans, strict=True)), "stat walk")
        titles = sorted({title for (title,) in index.rows("SELECT title FROM docs WHERE kind = 'plan'", [])})
        queries = random.Random(0).sample(titles, min(len(titles), 20))
        for name, ask, texts in (
            ("search, a title", index.search, queries),
            ("search, one word", index.search, [max(words.terms(text), key=len) for text in queries]),
            ("recall, a title", lambda text: recall(index, text), queries),
        ):
            times = [(timed(ask, text), timed(ripgrep, root, text)) for text in texts]
            compare(name, *map(median, zip(*times, strict=True)), "rg -il")
        wait = longest_wait(codabot_index(root, root / "again"))
        print(f"longest wait for another writer: {wait * 1000:.0f} ms")


if __name__ == "__main__":
    main()
