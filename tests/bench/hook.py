"""The plugin's hook, when it only records, beside a bare `python -c pass`: `python -m tests.bench.hook`."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(argv, env, stdin):
    began = time.perf_counter()
    subprocess.run(argv, env=env, input=stdin, check=True)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as home:
        plugin = Path(home, ".claude/skills/codabot")
        env = {"HOME": home, "CLAUDE_PLUGIN_ROOT": str(plugin)}
        install = [sys.executable, "-m", "codabot", "transcripts", "install"]
        subprocess.run(install, env=env, check=True, capture_output=True)
        line = json.loads((plugin / "hooks/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"][0][
            "command"
        ]
        event = json.dumps({"transcript_path": f"{home}/session.jsonl", "last_assistant_message": "x" * 5000})
        commands = (["/bin/sh", "-c", line], [sys.executable, "-c", "pass"])
        pairs = [[seconds(argv, env, event.encode()) for argv in commands] for _ in range(60)]
        assert list(Path(home, ".local/share/coda/inbox").iterdir())
    hook, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"hook {hook * 1000:.0f} ms, bare Python {bare * 1000:.0f} ms: {hook / bare:.1f}x")


if __name__ == "__main__":
    main()
