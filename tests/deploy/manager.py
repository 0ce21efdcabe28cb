"""Stands in for systemctl, loginctl and launchctl: it starts what the definition says, and nothing more.

A stop signals the main process alone, and refuses a definition that wouldn't have it so.
"""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

HOME = Path.home()
PID = HOME / "manager.pid"
LOADED = HOME / "manager.loaded"


def pid():
    try:
        number = int(PID.read_text())
        return number * (Path(f"/proc/{number}/stat").read_text().rpartition(")")[2].split()[0] != "Z")
    except OSError:
        return 0


def definition():
    path = Path(LOADED.read_text())
    if path.suffix == ".plist":
        job = plistlib.loads(path.read_bytes())
        assert job["AbandonProcessGroup"]
        return job["ProgramArguments"], job["EnvironmentVariables"], job["WorkingDirectory"]
    pairs = [line.partition("=")[::2] for line in path.read_text().splitlines()]
    assert ("KillMode", "process") in pairs
    program, *arguments = shlex.split(dict(pairs)["ExecStart"])
    variables = dict(shlex.split(value)[0].split("=", 1) for key, value in pairs if key == "Environment")
    return [program.removeprefix(":"), *arguments], variables, dict(pairs)["WorkingDirectory"]


def start():
    argv, variables, cwd = definition()
    with (HOME / "manager.log").open("a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        env = variables | {"HOME": str(HOME)}
        PID.write_text(str(subprocess.Popen(argv, cwd=cwd, env=env, start_new_session=True, **streams).pid))


def stop():
    if pid():
        os.kill(pid(), signal.SIGTERM)
    while pid():
        time.sleep(0.02)


match [word for word in sys.argv[1:] if word != "--user"]:
    case ["systemctl", "enable", path]:
        LOADED.write_text(path)
    case ["systemctl", "restart", "codabot.service"]:
        stop()
        start()
    case ["systemctl", "stop", "codabot.service"] | ["launchctl", "bootout", _]:
        stop()
        LOADED.unlink(missing_ok=True)
    case ["systemctl", "show", "--property=MainPID", "--value", "codabot.service"]:
        print(pid())
    case ["systemctl", "daemon-reload"] | ["systemctl", "disable", _] | ["launchctl", "enable", _]:
        pass
    case ["loginctl", "show-user", _, "--property=Linger"]:
        print("Linger=yes" if (HOME / "linger").exists() else "Linger=no")
    case ["launchctl", "bootstrap", _, path] if not LOADED.exists():
        LOADED.write_text(path)
        start()
    case ["launchctl", "print", target] if LOADED.exists():
        print(f"{target} = {{\n\tpid = {pid()}\n}}")
    case other:
        sys.exit(f"refused: {other}")
