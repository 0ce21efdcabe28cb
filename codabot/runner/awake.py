"""Keeps the machine from idle sleep, where the system offers that."""

import shutil
import subprocess

_INHIBITORS = (
    ["caffeinate", "-i"],
    ["systemd-inhibit", "--what=idle:sleep", "--who=codabot", "--why=Tasks are running", "--no-ask-password"],
    ["systemd-inhibit", "--what=idle", "--who=codabot", "--why=Tasks are running"],
)


class StayAwake:
    """The inhibitor runs `cat` on a pipe from this process, so it can't outlive it."""

    def __init__(self) -> None:
        self._untried = [argv for argv in _INHIBITORS if shutil.which(argv[0])]
        self._process: subprocess.Popen[bytes] | None = None

    def set(self, wanted: bool) -> None:
        if self._process and (not wanted or self._process.poll() is not None):
            if self._process.poll() is not None:  # the system refused this one
                self._untried.pop(0)
            self._process.communicate()
            self._process = None
        if wanted and self._process is None and self._untried:
            self._process = subprocess.Popen(
                [*self._untried[0], "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
