"""Turns the settings of this machine into those of a coordinator's and a worker's pod."""

import copy
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from codabot.config import editing, files, paths
from codabot.config.secrets import SECRET_NAME
from codabot.config.settings import Routing, UserSettings, WebSettings
from codabot.git.repository import Repository
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

TLS_FOLDER = "/etc/coda-tls"
TLS_FILES = {"ca": "ca.crt", "cert": "tls.crt", "key": "tls.key"}
THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1")


@dataclass(frozen=True)
class PodSettings:
    """The pods' settings.

    `clones` maps folders under `~/repos` to URLs. Without workers, `worker` is None.
    """

    coordinator: Json
    worker: Json | None
    clones: dict[str, str]
    has_tls_files: bool
    warnings: list[str]


def for_pods(path: Path, here: Repository | None, *, restricted: bool) -> PodSettings:
    settings = files.load(path, UserSettings)
    _refuse_what_pods_cannot_use(settings)
    values = editing.plain(yaml.compose(editing.read(path))) or {}
    values = {key: value for key, value in values.items() if value is not None}
    repos = {served.path: (Repository.around(served.path), served.channels) for served in settings.repos}
    served: dict[Path, tuple[Repository, list[str]]] = {here.root: (here, [])} if here else {}
    served |= {r.root: (r, c) for r, c in repos.values()}
    clones = {repo.root.name: _url(repo) for repo, _ in served.values()}
    if not clones:
        raise CodaError("There is no repo to serve.", "Run this in one, or list some under `repos:`.")
    if len(clones) < len(served):
        raise CodaError("Two of the repos have the same folder name.", "Rename one.")

    values["repos"] = [{"path": f"~/repos/{r.root.name}", "channels": c} for r, c in served.values()]
    values["web"] = values.get("web", {}) | {"port": settings.web.port or WebSettings().port}
    values["keep_awake"] = False
    values.get("s3", {}).pop("profile", None)
    agents = values.setdefault("agents", {})
    if writable := settings.agents.sandbox.writable:
        agents["sandbox"]["writable"] = [paths.from_home(folder) for folder in writable]
    if restricted:
        own = {step: route for step, route in settings.agents.routing if route and route.agent == "claude"}
        agents["routing"] = {
            step: agents["routing"][step] if step in own else "claude" for step in Routing.model_fields
        }

    worker, mounted = None, {}
    if settings.workers:
        if tls := settings.workers.tls:
            mounted = {key: f"{TLS_FOLDER}/{name}" for key, name in TLS_FILES.items() if getattr(tls, key)}
            values["workers"]["tls"] = tls.model_dump(mode="json", exclude_none=True) | mounted or True
        values["workers"] |= {"repos": list(clones.values())} | ({"agents": ["claude"]} if restricted else {})
        worker = copy.deepcopy({key: values[key] for key in ("agents", "s3", "workers") if key in values})
    warnings = [_uncommitted(repo) for repo, _ in served.values()]
    return PodSettings(values, worker, clones, bool(mounted), list(filter(None, warnings)))


def _refuse_what_pods_cannot_use(settings: UserSettings) -> None:
    if settings.slack.owner is None:
        raise CodaError("There is no owner, so nobody could use the bot.", "Run `codabot setup` first.")
    for name, agent in settings.agents.acp.items():
        if secret := next(filter(SECRET_NAME.search, agent.env), None):
            raise CodaError(
                f"`agents.acp.{name}.env` holds {secret}, which would be written to a ConfigMap.",
                "Remove it there, and put it in the Secret `codabot-agents`.",
            )
    addresses = {
        "workers.temporal": settings.workers and f"//{settings.workers.temporal}",
        "s3.endpoint": settings.s3 and settings.s3.endpoint,
    }
    for key, address in addresses.items():
        if isinstance(address, str) and THIS_MACHINE.fullmatch(urlsplit(address).hostname or ""):
            raise CodaError(f"`{key}` names this machine.", "Set it to an address that pods can reach.")


def _url(repo: Repository) -> str:
    """Where a pod can clone the repo from, without any sign-in that the URL carries."""
    url = repo.setting(f"remote.{repo.remote}.url") if repo.remote else ""
    if not re.match(r"(https?|ssh|git)://|[^/]+:(?!//)", url):
        fix = "Push it to a server, and add that with `git remote add origin URL`."
        raise CodaError(f"{repo.root} has no remote that a pod could clone.", fix)
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def _uncommitted(repo: Repository) -> str | None:
    local = editing.read(path := paths.repo_settings_file(repo.root))
    tip = repo.remote_tip(repo.default_branch())
    pushed = (tip and repo.read(tip, ".coda/config.yaml")) or ""
    return None if local.split() == pushed.split() else f"Pods get {path} as it was pushed, which differs."
