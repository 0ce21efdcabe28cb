"""A real Temporal server on loopback, and real workers for a World."""

import signal
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack

import yaml

from codabot.demo.agent_env import scripted_environment
from tests.support.s3 import free_ports
from tests.support.waiting import need, until


class Temporal(ExitStack):
    """Its state is in a file, so it may be killed and started again."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.program = need("temporal")
        self.port, self._http, self._metrics = free_ports(3)
        self.address = f"127.0.0.1:{self.port}"
        self.start()
        self.callback(self.kill)

    def start(self):
        command = [
            *(self.program, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={self.port}"),
            *(f"--http-port={self._http}", f"--metrics-port={self._metrics}"),
            *(f"--db-filename={self.folder / 'temporal.db'}", "--sqlite-pragma=synchronous=off"),
            "--dynamic-config-value=frontend.enableServerVersionCheck=false",
        ]
        log = self.folder / "temporal.log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env={"HOME": str(self.folder)}, stdout=output, stderr=output
            )

        def ready():
            assert self.process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return "Server:" in log.read_text() and probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(ready, log.read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Worker:
    """A `codabot worker` with a home and a clone of its own."""

    def __init__(self, fleet, name):
        self.name = name
        self.world = world = fleet.world
        self.home = world.folder / name
        self.env = world.env | scripted_environment(self.home, world.model.url) | {"PATH": world.env["PATH"]}
        self.env |= {"WORKER": name, "PYTHONUNBUFFERED": "1"}
        self.clone = self.home / "clone"
        world.git("clone", "-q", str(fleet.remote), str(self.clone))
        self.settings(workers=fleet.settings)
        self.process = None
        world.callback(self.kill)

    def settings(self, **values):
        self.world.write({".config/coda/config.yaml": yaml.safe_dump(values)}, self.home)

    def start(self, *arguments):
        argv = [sys.executable, "-m", "codabot", "worker", "--name", self.name, *arguments]
        with (self.home / "worker.out").open("w") as output:
            self.process = subprocess.Popen(
                argv, cwd=self.clone, env=self.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        return self

    def wait(self):
        until(lambda: "Serving" in self.output or self.process.poll() is not None, lambda: self.output)
        assert self.process.poll() is None, self.output
        return self

    @property
    def output(self):
        return (self.home / "worker.out").read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.output

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def processes(self):
        """Its agents and checks, with their supervisors."""
        import psutil

        found = []
        for process in self.world.processes():
            try:
                found += [process] * (process.environ().get("WORKER") == self.name)
            except psutil.Error:
                continue
        return found


class Fleet:
    """Points a World at Temporal, on queues that no other test uses."""

    def __init__(self, world, temporal, **settings):
        self.world = world
        self.remote = world.add_remote()
        self.settings = {"temporal": temporal.address, "queue": uuid.uuid4().hex[:12]} | settings
        world.settings(workers=self.settings)

    def worker(self, name):
        return Worker(self, name)

    def start(self, *names, arguments=()):
        return [worker.wait() for worker in [self.worker(name).start(*arguments) for name in names]]

    def refs(self):
        return self.world.git("for-each-ref", "--format=%(refname)", cwd=self.remote).split()
