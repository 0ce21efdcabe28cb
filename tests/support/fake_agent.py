"""A misbehaving `claude`, for faults that the real one can't be made to show on demand."""

import json
import sys
import textwrap

PRELUDE = """\
#!{python} -IS
import json, os, pathlib, signal, subprocess, sys, time
if sys.argv[1:3] == ["auth", "status"]:
    sys.exit(print('{{"loggedIn": true}}'))
prompt = sys.stdin.read()
log = pathlib.Path({log!r})
with log.open("a") as file:
    print(json.dumps({{"argv": sys.argv, "prompt": prompt, "env": dict(os.environ)}}), file=file)
run = len(log.read_text().splitlines())
def emit(**event):
    print(json.dumps(event), flush=True)
def say(text):
    emit(type="assistant", message={{"id": "m", "content": [{{"type": "text", "text": text}}]}})
def result(**fields):
    emit(**{{"type": "result", "subtype": "success", "is_error": False}} | fields)
def fix():
    pathlib.Path("calc.py").write_text(f"def add(a, b):\\n    return a + b  # {{run}}\\n")
def done():
    fix()
    result(structured_output={{"outcome": "done", "summary": "Done.", "commit_message": "Fix add()"}})
emit(type="system", subtype="init", session_id="fake-session")
"""


def install(world, behaviour):
    """Route every step to a fake that runs this Python. Returns a function that lists its runs."""
    log, program = world.folder / "fake-agent.jsonl", world.folder / "bin" / "claude"
    program.parent.mkdir(exist_ok=True)
    program.write_text(PRELUDE.format(python=sys.executable, log=str(log)) + textwrap.dedent(behaviour))
    program.chmod(0o755)
    world.env["PATH"] = f"{program.parent}:{world.env['PATH']}"
    world.settings(agents={"routing": dict.fromkeys(("plan", "work", "review", "compound"), "claude")})
    return lambda: [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
