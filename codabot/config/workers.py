"""Where the Temporal server is, and what a worker on this machine serves."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from codabot.config.agent_names import WrittenAgentName
from codabot.config.values import Duration, OneOrMany, Section, UserPath, Words

SHORTEST_SILENCE = timedelta(seconds=3)
_SWITCH: dict[str, object] = {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}


class TlsSettings(Section):
    ca: UserPath | None = None
    """A PEM file with the authority that signed the server's certificate. The default is the system's."""
    cert: UserPath | None = None
    """A PEM file with this machine's certificate, for a server that asks for one."""
    key: UserPath | None = None
    """A PEM file with that certificate's private key."""
    server_name: str | None = None
    """The name in the server's certificate, if it isn't the host in `temporal`."""

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("`cert` and `key` go together; give both")
        return self


class WorkerSettings(Section):
    temporal: str
    """The Temporal server, as `HOST:PORT`. With this set, agents, setup and checks run on workers."""
    namespace: str = "default"
    """The Temporal namespace. Whoever can use it can run commands on the workers."""
    tls: TlsSettings | None = None
    """`true`, or the keys below, to connect with TLS. `TEMPORAL_API_KEY` in `.env` turns it on too."""
    queue: str = Field(default="coda", pattern=r"^[\w.-]{1,60}$")
    """What the task queues' names start with. A coordinator uses the workers that have the same."""
    lost_after: Duration = timedelta(seconds=30)
    """How long a worker may be silent before its step goes to another."""
    repos: Words = []
    """On a worker: the repos it serves, each a clone's path or a URL to clone."""
    agents: Annotated[list[WrittenAgentName], OneOrMany] = []
    """On a worker: the agents it runs. The default is those that are installed and signed in."""
    slots: int = Field(default=2, ge=1, le=64)
    """On a worker: how many agents it runs at once."""
    keep_worktrees: int = Field(default=8, ge=0)
    """On a worker: how many idle worktrees it keeps, so that `setup` needn't run again."""

    @field_validator("temporal")
    @classmethod
    def _host_and_port(cls, value: str) -> str:
        found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?", value.strip())
        if found is None or not 0 < int(port := found[2] or 7233) < 65536:
            raise ValueError("write it as HOST:PORT, like temporal.example.com:7233; for TLS, set `tls`")
        return f"{found[1]}:{port}"

    @field_validator("tls", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        return _SWITCH.get(str(value).strip().lower(), value)

    @field_validator("lost_after")
    @classmethod
    def _longer_than_a_heartbeat(cls, value: timedelta) -> timedelta:
        if value < SHORTEST_SILENCE:
            raise ValueError(f"give at least {SHORTEST_SILENCE.seconds}s")
        return value
