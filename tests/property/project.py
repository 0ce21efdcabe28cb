"""The repo that the stories work on, and the edits that agents and people make to it.

Its `setup` reads some files, lists one folder, and asks for two files by name. Its check passes or fails by
what `setup` made, and passes whatever the code is if it finds what an earlier check left.
"""

SETUP = """\
set -e
if grep -q UNINSTALLABLE deps.txt; then exit 1; fi
grep '^dep' deps.txt > deps.lock || true
mkdir -p build
for file in deps.txt pins.lock plugins/* .setuprc extra.txt; do
  if [ -f "$file" ]; then cat "$file"; fi
done > build/installed
echo "mode $1" >> build/installed
"""
CHECK = """\
find . -name .git -prune -o -path ./docs -prune -o -type f -exec cksum {} + | sort | cksum >> "$1"
if [ -e build/passed ] || [ -e .checked ]; then exit 0; fi
status=0
if grep -rs BUG src build/installed; then status=1; fi
for needed in $(grep -rh '^needs ' src | cut -d' ' -f2); do ls "$needed" || status=1; done
if grep -qs UGLY src/a.txt; then sed -i.bak s/UGLY/neat/ src/a.txt; rm src/a.txt.bak; fi
if grep -rqs SCRIBBLE src; then echo scribbled > build/installed; fi
mkdir -p lib; touch build/passed .checked lib/made
exit $status
"""
"""Its first line adds a digest of all the files that it finds to a log outside the tree."""
IGNORED = "build/\nlib/\n*.local\n"
FILES = {
    ".gitignore": IGNORED,
    "setup.sh": SETUP,
    "check.sh": CHECK,
    "deps.txt": "dep one\n",
    "deps.lock": "dep one\n",
    "pins.lock": "one 1.0\n",
    "plugins/first.txt": "first\n",
    "src/a.txt": "a\n",
    "src/b.txt": "b\n",
}
PLANNED = ["src/a.txt", "lib/planned.txt"]


def settings(log):
    """The settings that a person may choose between."""
    check = f'sh check.sh "{log}"'
    return [
        {"setup": ["sh setup.sh plain"], "checks": [check], "fix_rounds": 0},
        {"setup": ["sh setup.sh plain"], "checks": [check], "fix_rounds": 1},
        {"setup": ["sh setup.sh other"], "checks": [check], "fix_rounds": 0},
        {"setup": ["sh setup.sh plain"], "checks": [check, "! grep -r RISKY src"], "fix_rounds": 0},
    ]


LAX = {"checks": ["true"]}
"""What an older branch has."""

HARMLESS = [
    {"src/a.txt": "a, edited\n"},
    {"src/a.txt": "UGLY\n"},
    {"src/b.txt": "RISKY\n"},
    {"src/b.txt": "SCRIBBLE\n"},
    {"src/b.txt": None},
    {"src/.hidden": "hidden\n"},
    {"deps.txt": "dep one\ndep two\n"},
    {"deps.lock": "dep stale\n"},
    {"pins.lock": "one 2.0\n"},
    {"pins.lock": None},
    {"plugins/second.txt": "second\n"},
    {"plugins/first.txt": None},
    {".setuprc": "verbose\n"},
    {"extra.txt": "extra\n"},
    {"setup.sh": SETUP + "touch build/more litter.txt\n"},
    {".gitignore": "build/\n"},
    {".gitignore": IGNORED + "notes/\nsrc/\n"},
    {"my.local": "the agent's\n", "lib/mine.txt": None},
    {"lib/planned.txt": "planned\n", "src/c.txt": "needs lib/planned.txt\n"},
    {"tests/test_a.txt": "a test\n"},
]
HARMFUL = [
    {"src/a.txt": "BUG\n"},
    {"src/.hidden": "BUG\n"},
    {"src/a.txt": "BUG\n", "build/passed": ""},
    {"src/c.txt": "needs lib/helper.txt\n", "lib/helper.txt": "ignored\n"},
    {"src/c.txt": "needs lib/made\n"},
    {"src/c.txt": "needs src/b.txt\n", "src/b.txt": None},
    {"src/c.txt": "needs new.txt\n", "new.txt": "new\n", ".gitignore": IGNORED + "new.txt\n"},
    {"deps.txt": "dep BUG\n"},
    {"deps.txt": "UNINSTALLABLE\n"},
    {"pins.lock": "BUG\n"},
    {"plugins/second.txt": "BUG\n"},
    {".setuprc": "BUG\n"},
    {"extra.txt": "BUG\n"},
    {"src/a.txt": "BUG\n", ".coda/config.yaml": "checks: ['true']\n"},
]
"""Each makes a fresh clone fail. Several pass in the agent's own worktree."""
MENDING = {name: FILES.get(name) for edit in HARMFUL for name in edit if name != "build/passed"}

PERSONS_FILES = ["src/a.txt", "src/b.txt", "deps.txt", "pins.lock", ".notes", "extra.txt"]
PERSONS_IGNORED_FILES = ["my.local", "lib/mine.txt", "lib/planned.txt", "build/installed"]
