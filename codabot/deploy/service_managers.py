"""The system's service manager: systemd for one user, or launchd."""

import os
import plistlib
import re
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from codabot.config import paths
from codabot.doctor.diagnosis import Diagnosis
from codabot.tasks.errors import CodaError


class Manager(ABC):
    file: Path
    logs: str
    """The command that shows what the service printed."""
    restart_command: str
    refused: str
    """What to do when the manager refuses."""

    @abstractmethod
    def describe(self, argv: Sequence[str], variables: Mapping[str, str]) -> str:
        """The text of `file`."""

    @abstractmethod
    def start(self) -> None:
        """Start the service anew from `file`, now and at every login."""

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def pid(self) -> int | None: ...

    @abstractmethod
    def persistence(self) -> Iterator[Diagnosis]:
        """Whether the service outlasts a logout and a reboot."""

    def access_warnings(self, repos: Sequence[Path]) -> Iterator[Diagnosis]:
        """Which of the repos the system may keep a service from reading."""
        return iter(())

    def _run(self, *argv: str, check: bool = True) -> str:
        try:
            done = subprocess.run(argv, input="", capture_output=True, text=True, timeout=90, check=False)
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            if not check:
                return ""
            how = "is not installed" if isinstance(error, FileNotFoundError) else "gave no answer"
            raise CodaError(f"{argv[0]} {how}.", self.refused) from None
        if check and done.returncode:
            raise CodaError(f"`{' '.join(argv)}` failed: {done.stderr.strip()}", self.refused)
        return done.stdout.strip()


UNIT = """\
# Written by `codabot service install`. Put changes of your own in `systemctl --user edit codabot`.
[Unit]
Description=codabot
StartLimitIntervalSec=0

[Service]
ExecStart={command}
WorkingDirectory=/
{environment}
Restart=always
RestartSec=10
# Agents outlive the bot, which picks them up again. The bot outlives an agent that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    NAME = "codabot.service"
    logs = "journalctl --user -u codabot"
    restart_command = "systemctl --user restart codabot"
    refused = (
        "This needs systemd, and a login of your own: not `su` or `sudo`. Without systemd, have your"
        " supervisor run `codabot start`."
    )

    def __init__(self) -> None:
        self.file = paths.config_dir().parent / "systemd" / "user" / self.NAME

    def describe(self, argv: Sequence[str], variables: Mapping[str, str]) -> str:
        command = " ".join(map(_quoted, [f":{argv[0]}", *argv[1:]]))  # after `:`, a `$` is only a `$`
        lines = [f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()]
        return UNIT.format(command=command, environment="\n".join(lines))

    def start(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("enable", str(self.file))  # by path: systemd's XDG_CONFIG_HOME may not be the shell's
        self._systemctl("restart", self.NAME)

    def remove(self) -> None:
        self._systemctl("stop", self.NAME)
        self._systemctl("disable", self.NAME)
        self.file.unlink(missing_ok=True)
        self._systemctl("daemon-reload")

    def pid(self) -> int | None:
        return int(self._systemctl("show", "--property=MainPID", "--value", self.NAME) or 0) or None

    def persistence(self) -> Iterator[Diagnosis]:
        if (
            self._run("loginctl", "show-user", str(os.getuid()), "--property=Linger", check=False)
            == "Linger=yes"
        ):
            yield Diagnosis("lingering", "ok", "it starts at boot, and stays after you log out")
        else:
            detail = "When you log out, systemd ends the bot and its agents."
            yield Diagnosis("lingering", "warning", detail, "Run `loginctl enable-linger`.")

    def _systemctl(self, *arguments: str) -> str:
        return self._run("systemctl", "--user", *arguments)


def _quoted(word: str) -> str:
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'


class Launchd(Manager):
    LABEL = "local.codabot"
    PROTECTED_FOLDERS = ("Documents", "Desktop", "Downloads")
    refused = "This needs you to be logged in at this Mac's screen. Log in, and try again."

    def __init__(self) -> None:
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{self.LABEL}.plist"
        self._output = paths.state_dir() / "service.log"
        self._domain = f"gui/{os.getuid()}"  # where the keychain, with Claude Code's sign-in, is unlocked
        self._target = f"{self._domain}/{self.LABEL}"
        self.logs = f"tail {self._output}"
        self.restart_command = f"launchctl kickstart -k {self._target}"

    def access_warnings(self, repos: Sequence[Path]) -> Iterator[Diagnosis]:
        for repo in dict.fromkeys(repo.resolve() for repo in repos):
            for name in self.PROTECTED_FOLDERS:
                # A Mac's disk usually ignores letter case.
                if Path(str(repo).lower()).is_relative_to(str((Path.home() / name).resolve()).lower()):
                    yield Diagnosis(
                        "repo",
                        "warning",
                        f"{repo} is under ~/{name}, which macOS may keep a service from reading.",
                        f"Move the repo elsewhere, or give {Path(sys.executable).resolve()} Full Disk Access"
                        " in System Settings, under Privacy & Security.",
                    )

    def describe(self, argv: Sequence[str], variables: Mapping[str, str]) -> str:
        job = {
            "Label": self.LABEL,
            "ProgramArguments": list(argv),
            "EnvironmentVariables": dict(variables),
            "WorkingDirectory": "/",
            "RunAtLoad": True,
            "KeepAlive": True,
            "AbandonProcessGroup": True,
            "ProcessType": "Interactive",  # any other type has its builds and tests throttled
            "StandardOutPath": str(self._output),
            "StandardErrorPath": str(self._output),
        }
        return plistlib.dumps(job).decode()

    def start(self) -> None:
        self._unload()
        self._run("launchctl", "enable", self._target)
        self._run("launchctl", "bootstrap", self._domain, str(self.file))

    def remove(self) -> None:
        self._unload()
        self.file.unlink(missing_ok=True)

    def pid(self) -> int | None:
        found = re.search(r"^\s*pid = (\d+)$", self._state(), re.MULTILINE)
        return int(found[1]) if found else None

    def persistence(self) -> Iterator[Diagnosis]:
        yield Diagnosis("login", "ok", "it starts when you log in, and ends when you log out")

    def _state(self) -> str:
        return self._run("launchctl", "print", self._target, check=False)

    def _unload(self) -> None:
        """Unload the job and wait.

        `bootout` may return before it is gone, and `bootstrap` fails until it is.
        """
        self._run("launchctl", "bootout", self._target, check=False)
        deadline = time.monotonic() + 30
        while self._state():
            if time.monotonic() > deadline:
                raise CodaError(
                    "launchd didn't stop the service.", f"Run `launchctl bootout {self._target}`."
                )
            time.sleep(0.2)


def for_this_system() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()
