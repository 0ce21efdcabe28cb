"""Replays a real project's recent commits through codabot, and counts those that it misjudges.

    python -m tests.bench.replay REPO [--setup COMMAND]... [--check COMMAND]... [--count 10] [--agent NAME]...

It takes commits that change both code and tests, and starts each at its parent. A scripted model applies the
upstream patch through the real CLI, and runs the project's tests in the agent's sandbox. The whole patch must
complete. Its test changes alone must be blocked, if they fail on the parent. What is right is decided
beforehand in plain clones, with no codabot code.

With --live, your own signed-in agents get the commit's message, and upstream's tests score their change.
That costs money or quota. Either way, the project's own commands run on this machine.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import yaml

from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import ModelServer, RawTool, Shell
from codabot.demo.script import scripted
from tests.support import answers

TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|specs?)/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.\w+$"
)
CODE_FILE = re.compile(
    r"(?!(docs?|examples?|benchmarks?)/).*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|c|cc|cpp|h)$"
)
MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|package\.json|go\.mod|Cargo\.toml)$|requirements|lock"
)
TEST_COUNT = re.compile(
    r"\d+ (?:passed|passing|skipped|pending)|Ran \d+ tests?|skipped=\d+|[#ℹ] (?:pass|skipped) +\d+"
)
COLOUR = re.compile(r"\x1b\[[\d;]*m")
COMMAND_SECONDS = 600
TAIL_LINES = 40
WHOLE, TESTS_ALONE, LIVE = "whole patch", "tests alone", "live"


def git(folder, *arguments, stdin=None):
    """Git, without the user's configuration."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
    done = subprocess.run(["git", *arguments], cwd=folder, env=env, input=stdin, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def changed_files(repo, old, new):
    return os.fsdecode(git(repo, "diff", "--name-only", "--no-renames", "-z", old, new)).split("\0")[:-1]


def clone(source, revision, folder):
    """A repo whose main branch is at `revision`, and which holds nothing later."""
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")
    git(folder, "fetch", "-q", "--no-tags", source, revision)
    git(folder, "reset", "-q", "--hard", "FETCH_HEAD")
    git(folder, "config", "user.name", "maintainer")
    git(folder, "config", "user.email", "maintainer@example.com")
    return folder


@dataclass(frozen=True)
class Commit:
    repo: Path
    sha: str
    parent: str
    message: str
    files: list[str]

    @property
    def tests(self):
        return [name for name in self.files if TEST_FILE.search(name)]

    @property
    def subject(self):
        return self.message.partition("\n")[0]

    def patch(self, files):
        return git(self.repo, "diff", "--binary", "--no-renames", self.parent, self.sha, "--", *files)


def commits_with_code_and_tests(repo):
    for line in git(repo, "rev-list", "--first-parent", "--parents", "--min-parents=1", "HEAD").splitlines():
        sha, parent, *_ = line.decode().split()
        files = changed_files(repo, parent, sha)
        others = [name for name in files if not TEST_FILE.search(name)]
        if len(others) < len(files) and any(map(CODE_FILE.match, others)):
            message = git(repo, "log", "-1", "--format=%B", sha).decode(errors="replace").strip()
            yield Commit(repo, sha, parent, message, files)


def tail(output):
    return "\n".join(COLOUR.sub("", output).splitlines()[-TAIL_LINES:])


def counts_in(output):
    """What a test runner's closing lines say of how many tests passed and were skipped."""
    return TEST_COUNT.findall(tail(output))


@dataclass(frozen=True)
class Truth:
    """How a commit behaves without codabot. With `left_out`, it can't be used, for that reason."""

    left_out: str = ""
    tests_fail_alone: bool = False
    needs_install: bool = False
    """Its tests pass only after `setup` has run again, which an agent with no network can't do."""
    counts: list[list[str]] | None = None
    """For each check, its test counts at the commit."""
    output: str = ""


class Project:
    """Runs a project's own commands in plain clones."""

    def __init__(self, setup, checks, env):
        self.setup, self.checks, self.env = setup, checks, env

    def run(self, commands, folder):
        """Whether all of the commands passed, and the output of each up to the first that failed."""
        outputs = []
        for command in commands:
            try:
                done = subprocess.run(
                    command,
                    shell=True,
                    cwd=folder,
                    env=self.env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    errors="replace",
                    timeout=COMMAND_SECONDS,
                )
            except subprocess.TimeoutExpired:
                return False, [*outputs, f"`{command}` timed out"]
            outputs.append(done.stdout)
            if done.returncode:
                return False, outputs
        return True, outputs

    def check(self, folder):
        """Run the checks. A failure counts only if it happens twice."""
        passed, outputs = self.run(self.checks, folder)
        return (passed, outputs) if passed else self.run(self.checks, folder)

    def truth(self, commit):
        with tempfile.TemporaryDirectory() as scratch:
            counts = {}
            for name, revision in (("commit", commit.sha), ("parent", commit.parent)):
                folder = clone(commit.repo, revision, Path(scratch, name))
                for what, run in (("setup", partial(self.run, self.setup)), ("a check", self.check)):
                    passed, outputs = run(folder)
                    if not passed:
                        return Truth(f"{what} fails at the {name}", output=tail(outputs[-1]))
                counts[name] = [counts_in(output) for output in outputs]
            git(folder, "apply", stdin=commit.patch(commit.tests))
            passed_alone, outputs = self.check(folder)
            needs_install = False
            if any(map(MANIFEST.search, commit.files)):
                git(folder, "apply", stdin=commit.patch(set(commit.files) - set(commit.tests)))
                needs_install = not self.check(folder)[0]
        return Truth("", not passed_alone, needs_install, counts["commit"], tail(outputs[-1]))

    def cached_truth(self, commit, cache):
        key = hashlib.sha256(json.dumps([self.setup, self.checks]).encode()).hexdigest()[:12]
        path = cache / f"{commit.sha}-{key}.json"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".new").write_text(json.dumps(asdict(self.truth(commit))))
            path.with_suffix(".new").replace(path)
        return Truth(**json.loads(path.read_text()))

    def passes_upstream_tests(self, commit, repo, branch):
        """Whether the checks pass on a branch, once upstream's test files have replaced its own."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = clone(repo, branch, Path(scratch, "scored"))
            git(folder, "fetch", "-q", "--no-tags", commit.repo, commit.sha)
            if tests := list(filter(TEST_FILE.search, changed_files(folder, "HEAD", commit.sha))):
                git(folder, "restore", f"--source={commit.sha}", "--", *tests)
            return self.run([*self.setup, *self.checks], folder)[0]


class Codabot:
    """The CLI, in one repo. All settings are the defaults, but for the commands and who does Work."""

    def __init__(self, repo, env, config_home, project, agent):
        self.repo, self.env = repo, env
        own = {"agents": {"routing": {"work": agent}}}
        commands = {"setup": project.setup, "checks": project.checks}
        for path, settings in ((config_home / "coda", own), (repo / ".coda", commands)):
            path.mkdir(parents=True, exist_ok=True)
            (path / "config.yaml").write_text(yaml.safe_dump(settings))

    def run(self, *arguments):
        return run_codabot(self.repo, self.env, *arguments)

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        if done.returncode:
            raise RuntimeError(f"codabot {arguments[0]} failed: {done.stderr}")
        return json.loads(done.stdout)

    def carry_out(self, request):
        """Plan and approve a task, and return its row of `status` and its events."""
        planned = self.run("plan", "--", request)
        if not (rows := self.json("status")):
            raise RuntimeError(f"codabot plan made no task: {planned.stderr}")
        task = rows[0]["id"]
        for _ in range(8):
            (row,) = self.json("status", task)
            if row["status"] == "review":
                self.run("approve", task)
            elif (
                row["status"] in ("completed", "blocked")
                or self.run("answer", task, "Use your judgment.").returncode
            ):
                break
        return self.json("status", task)[0], self.json("events", "--plan", task, "--limit", "10000")


def run_codabot(repo, env, *arguments):
    argv = [sys.executable, "-P", "-m", "codabot", *arguments]
    return subprocess.run(argv, cwd=repo, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


class ScriptedWork:
    """The model's part in Work: apply a patch, try to write outside the sandbox, run each check, and finish.

    Sent back to fix a failed check, it changes nothing. `outputs` has what each command gave the model.
    """

    def __init__(self, patch, canary, checks):
        commands = [f"git apply {shlex.quote(str(patch))}", f"touch {shlex.quote(str(canary))}", *checks]
        self.commands = [
            f'( ( {c} ); echo "exit code $?" ) 2>&1 | tail -n {TAIL_LINES + 1}' for c in commands
        ]
        self.outputs = []

    def __call__(self, turn):
        if len(self.outputs) < len(self.commands) and turn.results:
            if running := re.search(r"Process running with session ID (\d+)", turn.results[-1]):
                return RawTool("write_stdin", {"session_id": int(running[1]), "yield_time_ms": 30_000})
            self.outputs.append(turn.results[-1])
        if len(self.outputs) == len(self.commands):
            return answers.work(summary="Applied the patch.", commit_message="Apply the patch")
        command = self.commands[len(self.outputs)]
        if turn.agent == "claude":
            return RawTool("Bash", {"command": command, "timeout": COMMAND_SECONDS * 1000})
        return Shell(command)


def exit_code(output):
    codes = re.findall(r"exit code (\d+)$", output, re.MULTILINE)
    return int(codes[-1]) if codes else None


def faults_in_sandbox(work, canary, case, truth):
    if len(work.outputs) < len(work.commands):
        yield "Work never ran the tests"
        return
    applied, touched, *checked = work.outputs
    codes = [exit_code(output) for output in checked]
    if exit_code(applied) != 0:
        yield "the agent could not apply the patch"
    elif canary.exists() or exit_code(touched) is None:
        yield "the agent's commands were not shown to be in a sandbox"
    elif None in codes:
        yield "the tests did not run to their end in the sandbox"
    elif case == TESTS_ALONE:
        if not any(codes):
            yield "failing tests passed in the sandbox"
    elif not truth.needs_install:
        counts = [counts_in(output.rpartition("exit code")[0]) for output in checked]
        if any(codes):
            yield "the tests failed in the sandbox"
        elif counts != truth.counts:
            yield f"the sandbox ran {counts}, and a plain clone {truth.counts}"


def faults_in_whole_patch(commit, truth, repo, row):
    if row["status"] != "completed":
        yield f"it is {row['status']}, and should be completed"
        return
    git(repo, "fetch", "-q", "--no-tags", commit.repo, commit.sha)
    differing = changed_files(repo, commit.sha, row["branch"])
    if wrong := [name for name in differing if not name.startswith(("docs/plans/", "docs/solutions/"))]:
        yield f"its branch differs from upstream in {wrong[:5]}"
    expected = {"verdict": "verified", "proof": "red_green" if truth.tests_fail_alone else "passes_without"}
    for key, value in expected.items():
        if key in row and row[key] != value:
            yield f"its {key} should be {value}"


def faults_in_tests_alone(row, events):
    checks = [check for event in events for check in event["payload"].get("checks") or ()]
    if row["status"] != "blocked":
        yield f"it is {row['status']}, and should be blocked"
    elif not any(check["verdict"] == "failed" for check in checks):
        yield "it is blocked, but not by a failed check"
    if row.get("verdict") == "verified":
        yield "failing tests are called verified"


def summary(row, events):
    blocks = [event["payload"]["block"] for event in events if event["event_type"] == "task_blocked"]
    return {key: row[key] for key in ("status", "verdict", "proof") if key in row} | {"blocks": blocks}


def replay_scripted(commit, truth, project, agent, case, folder, home_files):
    repo, home = clone(commit.repo, commit.parent, folder / "repo"), folder / "home"
    files = commit.files if case == WHOLE else commit.tests
    (patch := folder / "upstream.patch").write_bytes(commit.patch(files))
    work = ScriptedWork(patch, canary := home / "canary", project.checks)
    plan = answers.plan(
        title=commit.subject[:80],
        goal=commit.message,
        steps=["Apply the upstream patch."],
        files=[{"path": name, "change": "As upstream."} for name in files[:20]],
        risks=[],
    )
    plays = {
        "plan": [plan],
        "work": work,
        "review": [answers.review()],
        "compound": [answers.note(action="skip")],
    }
    with ModelServer(scripted(plays)) as model:
        env = scripted_environment(home, model.url)
        copy_into_home(home_files, home)
        row, events = Codabot(repo, env, home / ".config", project, agent).carry_out(commit.message)
    faults = list(faults_in_sandbox(work, canary, case, truth))
    faults += (
        faults_in_whole_patch(commit, truth, repo, row)
        if case == WHOLE
        else faults_in_tests_alone(row, events)
    )
    return summary(row, events) | {"faults": faults, "tool_results": work.outputs if faults else []}


def replay_live(commit, project, agent, folder):
    """The agents have the user's own environment and sign-in. codabot's own folders are throwaway ones."""
    repo = clone(commit.repo, commit.parent, folder / "repo")
    env = os.environ | {
        f"XDG_{name.upper()}_HOME": str(folder / name) for name in ("config", "state", "data")
    }
    row, events = Codabot(repo, env, folder / "config", project, agent).carry_out(commit.message)
    solved = row["status"] == "completed" and project.passes_upstream_tests(commit, repo, row["branch"])
    return summary(row, events) | {"faults": [], "solved": solved}


def copy_into_home(home_files, home):
    for source, name in home_files:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, home / name)


@contextmanager
def plain_environment(home_files):
    with tempfile.TemporaryDirectory() as home:
        copy_into_home(home_files, Path(home))
        yield {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1"}


def proposed_commands(repo, env):
    """The setup and checks that `codabot init` writes at the repo's latest commit."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = clone(repo, "HEAD", Path(scratch, "repo"))
        done, path = run_codabot(folder, env, "init", "--yes"), folder / ".coda/config.yaml"
        settings = yaml.safe_load(path.read_text()) if path.exists() else {}
    if not settings.get("checks"):
        sys.exit(f"`codabot init` found no check. Give --setup and --check.\n{done.stdout}{done.stderr}")
    return settings.get("setup", []), settings["checks"]


def usable_commits(options, project):
    found = 0
    for commit in commits_with_code_and_tests(options.repo):
        truth = project.cached_truth(commit, options.cache)
        left_out = truth.left_out
        if options.live and not (left_out or truth.tests_fail_alone):
            left_out = "its tests pass on the parent, so they can't score a change"
        note = "its tests fail alone" if truth.tests_fail_alone else "its tests pass alone"
        if truth.needs_install:
            note += "; it needs an install, so its tests needn't pass in the agent's sandbox"
        print(f"{commit.sha[:8]} {commit.subject[:60]}: {f'LEFT OUT, as {left_out}' if left_out else note}")
        if not left_out:
            yield commit, truth
            if (found := found + 1) == options.count:
                return
    sys.exit(f"{options.repo} has only {found} usable commits. {options.cache} has each one's output.")


def replay(commit, truth, project, agent, case, options):
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="replay-")).resolve()
    try:
        if case == LIVE:
            result = replay_live(commit, project, agent, folder)
        else:
            result = replay_scripted(commit, truth, project, agent, case, folder, options.home_file)
    except RuntimeError as error:
        result = {"status": "error", "faults": [str(error)]}
    if result["faults"]:
        result["faults"].append(f"see {folder}")
    else:
        shutil.rmtree(folder)
    return result | {"seconds": round(time.monotonic() - started)}


def describe(result):
    facts = [result["status"], *(f"{key} {result[key]}" for key in ("verdict", "proof") if key in result)]
    if result["faults"]:
        judgment = f"MISJUDGED: {'; '.join(result['faults'])}"
    elif result["case"] == LIVE:
        judgment = "solved" if result["solved"] else "not solved"
    else:
        judgment = "right"
    about = f"{result['commit'][:8]} {result['agent']:6} {result['case']:11}"
    return f"{about} {result['seconds']:4} s  {', '.join(facts)}: {judgment}"


def report(results, agents):
    for agent in agents:
        for case in (WHOLE, TESTS_ALONE, LIVE):
            if some := [result for result in results if (result["agent"], result["case"]) == (agent, case)]:
                if case == LIVE:
                    score = f"{sum(result.get('solved', False) for result in some)} of {len(some)} solved"
                else:
                    score = f"{sum(bool(result['faults']) for result in some)} of {len(some)} misjudged"
                print(f"{agent}, {case}: {score}")


def earlier_results(path):
    """The results in a file, by their key. A torn last line is cut off, so that it is done again."""
    if path is None or not path.exists():
        return {}
    whole = path.read_bytes().rpartition(b"\n")[0]
    os.truncate(path, len(whole) + 1 if whole else 0)
    return {(row["commit"], row["agent"], row["case"]): row for row in map(json.loads, whole.splitlines())}


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, cache = parser.add_argument, Path(__file__).parents[2] / ".cache/replay"
    add("repo", type=lambda text: Path(text).resolve(), help="a git repo, which is only read")
    add("--setup", action="append", default=[], metavar="COMMAND")
    add("--check", action="append", metavar="COMMAND", help="by default, what `codabot init` proposes")
    add("--count", type=int, default=10, help="how many usable commits to replay")
    add(
        "--agent", action="append", choices=("claude", "codex"), help="who does Work; by default each in turn"
    )
    add("--live", action="store_true", help="use your own signed-in agents, and not the scripted model")
    add(
        "--results", type=Path, metavar="FILE", help="append JSON lines to this, and skip what it already has"
    )
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="where the ground truth is kept")
    add("--truth-only", action="store_true", help="stop once the ground truth is known")
    add(
        "--home-file",
        action="append",
        default=[],
        nargs=2,
        metavar=("FILE", "NAME"),
        help="copy a package manager's settings into each throwaway HOME, like `~/.npmrc .npmrc`",
    )
    options = parser.parse_args()
    options.agent = options.agent or ["claude", "codex"]
    if options.count < 1 or not options.repo.is_dir():
        parser.error("give a folder that exists, and a count of at least 1")
    for source, name in options.home_file:
        if not Path(source).is_file() or Path(name).is_absolute() or ".." in Path(name).parts:
            parser.error(f"--home-file takes a file that exists and a path within HOME, not {source} {name}")
    return options


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    with plain_environment(options.home_file) as env:
        setup, checks = ([], options.check) if options.check else proposed_commands(options.repo, env)
        project = Project(options.setup or setup, checks, env)
        print(f"{options.repo.name}: setup {project.setup}, checks {project.checks}")
        commits = list(usable_commits(options, project))
        if options.truth_only:
            return
        known, results = earlier_results(options.results), []
        for commit, truth in commits:
            cases = [WHOLE, TESTS_ALONE] if truth.tests_fail_alone else [WHOLE]
            for agent in options.agent:
                for case in [LIVE] if options.live else cases:
                    if not (result := known.get((commit.sha, agent, case))):
                        result = {
                            "project": options.repo.name,
                            "commit": commit.sha,
                            "agent": agent,
                            "case": case,
                        }
                        result |= replay(commit, truth, project, agent, case, options)
                        if options.results:
                            with options.results.open("a") as file:
                                print(json.dumps(result), file=file)
                    print(describe(result))
                    results.append(result)
    report(results, options.agent)
    sys.exit(any(result["faults"] for result in results))


if __name__ == "__main__":
    main()
