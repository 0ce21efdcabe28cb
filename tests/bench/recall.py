"""Recall's quality beside plain ORed FTS5, on any docs trees.

    python -m tests.bench.recall DOCS QUERIES [DOCS QUERIES ...] [--as-of]

QUERIES is a JSON Lines file. Each line has `query` (a plan's title), `long_query` (with its first paragraph),
`source` (the plan's path) and `relevant` (the paths of the notes that it cites). Paths start with `docs/`.
"""

import argparse
import json
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from codabot.knowledge import words
from codabot.knowledge.recall import recall
from tests.bench.plain_fts import PlainIndex, codabot_index

DATE = re.compile(r"(20\d\d)-?([01]\d)-?([0-3]\d)")


def date_of(file):
    line = re.search(r"(?im)^\W*(?:date|created)\w*\W.*", file.read_text(errors="replace")[:1500])
    found = DATE.search(file.name) or (line and DATE.search(line[0]))
    return "".join(found.groups()) if found else None


def stages(docs, queries, as_of):
    """Files to add, and then the queries to ask."""
    waiting = sorted(docs.rglob("*.md"))
    if not as_of:
        yield waiting, queries
        return
    dates = {file: date_of(file) for file in waiting}
    by_day = defaultdict(list)
    for query in queries:
        by_day[dates[docs / query["source"].removeprefix("docs/")]].append(query)
    for day in sorted(filter(None, by_day)):
        yield [file for file in waiting if dates[file] and dates[file] < day], by_day[day]
        waiting = [file for file in waiting if dates[file] and dates[file] >= day]


def measure(docs, queries, as_of, scratch):
    """For each way of asking, one row a query: the baseline's recall@5 and @30, then codabot's."""
    index, plain, results = codabot_index(scratch, scratch), PlainIndex(), defaultdict(list)
    documents = {file.name for file in docs.rglob("*.md")}
    for files, due in stages(docs, queries, as_of):
        copies = [scratch / "docs" / file.relative_to(docs) for file in files]
        for file, copy in zip(files, copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        index.refresh()
        plain.add(scratch, copies)
        for query in due:
            if not (relevant := {path for path in query["relevant"] if (scratch / path).exists()}):
                continue
            plan = (docs / query["source"].removeprefix("docs/")).read_text(errors="replace")
            touched = sorted(words.mentions(plan) - documents)  # a cited note's name would be the answer
            for way, text, named in (
                ("title", query["query"], []),
                ("paragraph", query["long_query"], []),
                ("paragraph + files", query["long_query"], touched),
            ):
                found = recall(index, text, named)
                rankings = plain.solutions(text, 30), [note.path for note in found.notes + found.more]
                results[way].append(
                    [len(relevant & {*r[:k]}) / len(relevant) for r in rankings for k in (5, 30)]
                )
    return results


def report(name, results):
    for way, rows in results.items():
        plain5, plain30, ours5, ours30 = map(fmean, zip(*rows, strict=True))
        at5 = f"{ours5:.3f} / {plain5:.3f} = {ours5 / (plain5 or 1e-9):.2f}x"
        at30 = f"{ours30:.3f} / {plain30:.3f} = {ours30 / (plain30 or 1e-9):.2f}x"
        print(f"{name:20} {way:18} {len(rows):4} queries   @5 {at5}   @30 {at30}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", nargs="+", type=Path, metavar="DOCS QUERIES")
    parser.add_argument("--as-of", action="store_true", help="index only what is dated before each plan")
    arguments = parser.parse_args()
    if len(arguments.pairs) % 2:
        parser.error("each docs folder needs a queries file")
    pooled = defaultdict(list)
    print("Each figure is codabot / baseline.")
    for docs, file in zip(arguments.pairs[::2], arguments.pairs[1::2], strict=True):
        queries = [json.loads(line) for line in file.read_text().splitlines() if line.strip()]
        with tempfile.TemporaryDirectory() as scratch:
            results = measure(docs, queries, arguments.as_of, Path(scratch))
        report(docs.resolve().parent.name, results)
        for way, rows in results.items():
            pooled[way] += rows
    report("pooled", pooled)


if __name__ == "__main__":
    main()
