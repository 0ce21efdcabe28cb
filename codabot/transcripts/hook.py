"""The plugin's hook: `python -I -S hook.py CONFIG_HOME DATA_HOME ACTION...`, with the event on stdin.

It runs in the agent's path, so it uses only the standard library, imports little, and always exits with 0.
"""

# Importing pathlib would slow every event.
# ruff: noqa: PTH100, PTH103, PTH105, PTH119, PTH120, PTH123
import json
import os
import signal
import sys

DEADLINE = 2.0
"""Seconds in which to read the event and leave a note."""
PRIMER_CPU_SECONDS = 2.0
PRIMER_DEADLINE = 15.0
"""The primer is limited by processor time, so a busy machine delays it and doesn't drop it. This is the
longest that a session waits for it."""


def record(inbox: str, transcript: str) -> None:
    """Note that this transcript needs archiving. A later note of the same session replaces it."""
    os.makedirs(os.path.dirname(inbox), 0o700, exist_ok=True)
    os.makedirs(inbox, 0o700, exist_ok=True)
    scratch = f"{inbox}/.{os.getpid()}"
    with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(json.dumps({"path": os.path.abspath(transcript)}).encode())
    os.replace(scratch, f"{inbox}/hook-{os.path.basename(transcript)[-100:]}")


def command(*words: str) -> list[str]:
    """A `codabot transcripts` command. With -P, it imports nothing from the agent's folder."""
    return [sys.executable, "-P", "-m", "codabot", "transcripts", *words]


def archive() -> None:
    """Start the archiver, with nothing that ties it to the agent or that the agent would wait on."""
    import subprocess

    quiet = subprocess.DEVNULL
    subprocess.Popen(
        command("sync", "--queued"), stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )


def recall(event: dict[str, str], seconds: float) -> None:
    """Print the primer as the hook's answer. Raises if it takes too long."""
    import subprocess

    def limit_processor_time() -> None:
        signal.setitimer(signal.ITIMER_PROF, PRIMER_CPU_SECONDS)  # it lasts across exec, and ends the process

    words = command("primer", f"--repo={event['cwd']}", f"--without={event.get('session_id', '')}")
    done = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=seconds,
        check=True,
        preexec_fn=limit_processor_time,
    )
    if primer := done.stdout.decode(errors="replace").strip():
        answer = {"hookEventName": event.get("hook_event_name", "SessionStart"), "additionalContext": primer}
        print(json.dumps({"hookSpecificOutput": answer}), flush=True)


def main() -> None:
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.setitimer(signal.ITIMER_REAL, DEADLINE)
    os.environ["XDG_CONFIG_HOME"], os.environ["XDG_DATA_HOME"], *actions = sys.argv[1:]
    event = json.loads(sys.stdin.buffer.read().decode(errors="replace"))
    if event.get("transcript_path") and ("record" in actions or "archive" in actions):
        record(f"{os.environ['XDG_DATA_HOME']}/coda/inbox", event["transcript_path"])
    try:
        if "recall" in actions:
            signal.setitimer(signal.ITIMER_REAL, PRIMER_DEADLINE + DEADLINE)
            recall(event, PRIMER_DEADLINE)
    finally:
        if "archive" in actions:  # last, so that it doesn't compete with the primer
            archive()


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)
