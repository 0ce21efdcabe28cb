"""The Kubernetes objects: one coordinator with a volume, and workers that keep nothing."""

import hashlib
import re
from dataclasses import dataclass

import yaml

from codabot.deploy.pod_settings import TLS_FOLDER, PodSettings
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

USER = 10001
HOME = "/home/coda"
"""The user's id and home folder, as the image has them."""

# The settings' folder must stay writable, so the read-only file is linked into it.
PREPARE = """\
set -eu
mkdir -p ~/.config/coda ~/repos
ln -sf /etc/coda/config.yaml ~/.config/coda/config.yaml
cd ~/repos
while [ $# -gt 0 ]; do
  if [ -d "./$1" ]; then
    git -C "./$1" pull --ff-only || echo "$1 stays as it was."
  else
    rm -rf ~/cloning
    git clone -- "$2" ~/cloning
    mv ~/cloning "./$1"
  fi
  shift 2
done
"""
HEADER = """\
# Made by `codabot deploy kubernetes`. docs/guides/deploy.md shows how to create the Secrets that it reads:
#   {name}-bot      Slack's, GitHub's and the trackers' tokens
#   {name}-agents   the agents' keys
#   {name}-servers  optional: the keys for S3 and Temporal
#   {name}-git      optional: git's `config`, and the files that it names
"""


@dataclass(frozen=True)
class Cluster:
    name: str
    image: str
    workers: int
    storage: str
    restricted: bool

    def __post_init__(self) -> None:
        rules = {
            "--name": (self.name, r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", "up to 40 of a-z, 0-9 and `-`"),
            "--image": (self.image, r"\w[\w./:@-]*", "a reference like registry.example.com/codabot:1.2.3"),
            "--storage": (self.storage, r"[1-9]\d*[MGT]i?", "a size like 20Gi"),
        }
        for option, (value, pattern, wanted) in rules.items():
            if not re.fullmatch(pattern, value, re.ASCII):
                raise CodaError(f"`{value[:80]}` is not a valid value for {option}.", f"Give {wanted}.")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def render(cluster: Cluster, settings: PodSettings) -> str:
    objects = _coordinator(cluster, settings) + (_workers(cluster, settings) if settings.worker else [])
    tls = (
        f"#   {cluster.name}-tls      Temporal's ca.crt, tls.crt and tls.key\n"
        if settings.has_tls_files
        else ""
    )
    body = yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=200)
    return HEADER.format(name=cluster.name) + tls + body


def _coordinator(cluster: Cluster, settings: PodSettings) -> list[Json]:
    """The coordinator. It is a StatefulSet because two at once would split Slack's traffic between them."""
    # The page listens on loopback only, which an `httpGet` probe can't reach.
    url = f"http://127.0.0.1:{settings.coordinator['web']['port']}/api/health"
    probe = ["curl", "--fail", "--silent", "--noproxy", "*", url]
    config = _config(cluster, "coordinator", settings.coordinator)
    pod = _pod(cluster, settings, config, ["start"], probe, runs_agents=settings.worker is None)
    pod["spec"]["containers"][0]["envFrom"].append({"secretRef": {"name": f"{cluster.name}-bot"}})
    # Kubernetes would take `$(NAME)` in an argument for a variable.
    clones = [word.replace("$", "$$") for pair in settings.clones.items() for word in pair]
    pod["spec"]["initContainers"][0]["command"] += clones
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": cluster.storage}}}
    spec = {
        "serviceName": config["metadata"]["name"],
        "replicas": 1,
        "selector": {"matchLabels": config["metadata"]["labels"]},
        "template": pod,
        "volumeClaimTemplates": [{"metadata": {"name": "home"}, "spec": claim}],
    }
    return [
        config,
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": config["metadata"], "spec": spec},
    ]


def _workers(cluster: Cluster, settings: PodSettings) -> list[Json]:
    config = _config(cluster, "worker", settings.worker or {})
    pod = _pod(cluster, settings, config, ["worker"], ["codabot", "worker", "--check"], runs_agents=True)
    pod["spec"]["volumes"].append({"name": "home", "emptyDir": {}})
    spec = {
        "replicas": cluster.workers,
        "selector": {"matchLabels": config["metadata"]["labels"]},
        "template": pod,
    }
    return [
        config,
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": config["metadata"], "spec": spec},
    ]


def _config(cluster: Cluster, role: str, values: Json) -> Json:
    labels = {"name": "codabot", "instance": cluster.name, "component": role}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": f"{cluster.name}-{role}",
            "labels": {f"app.kubernetes.io/{key}": value for key, value in labels.items()},
        },
        "data": {"config.yaml": yaml.dump(values, Dumper=_Dumper, sort_keys=False)},
    }


def _pod(
    cluster: Cluster,
    settings: PodSettings,
    config: Json,
    args: list[str],
    probe: list[str],
    *,
    runs_agents: bool,
) -> Json:
    def secret(suffix: str, *, optional: bool) -> Json:
        return {
            "secret": {"secretName": f"{cluster.name}-{suffix}", "optional": optional, "defaultMode": 0o440}
        }

    volumes = {
        "settings": ("/etc/coda", {"configMap": {"name": config["metadata"]["name"]}}),
        "git": ("/etc/coda-git", secret("git", optional=True)),
        **({"tls": (TLS_FOLDER, secret("tls", optional=False))} if settings.has_tls_files else {}),
    }
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, (path, _) in volumes.items()]
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    shared = {
        "image": cluster.image,
        "env": [{"name": "GIT_CONFIG_GLOBAL", "value": "/etc/coda-git/config"}],
        "volumeMounts": [{"name": "home", "mountPath": HOME}, *mounts],
        "securityContext": locked,
    }
    keys: list[Json] = [{"name": f"{cluster.name}-servers", "optional": True}]
    if runs_agents:
        keys.append({"name": f"{cluster.name}-agents"})
    check = {"exec": {"command": probe}, "timeoutSeconds": 10}
    needs = {"cpu": "1", "memory": "2Gi"} if runs_agents else {"cpu": "100m", "memory": "256Mi"}
    main = {
        "name": "codabot",
        **shared,
        "args": args,
        "envFrom": [{"secretRef": reference} for reference in keys],
        "resources": {"requests": needs},
        "startupProbe": check | {"periodSeconds": 5, "failureThreshold": 120},
        "readinessProbe": check | {"periodSeconds": 30},
        "livenessProbe": check | {"periodSeconds": 30, "failureThreshold": 5},
    }
    spec: Json = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 300,  # a worker pushes its steps' edits before it ends
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": [{"name": "prepare", **shared, "command": ["sh", "-c", PREPARE, "prepare"]}],
        "containers": [main],
        "volumes": [{"name": name, **source} for name, (_, source) in volumes.items()],
    }
    if runs_agents and not cluster.restricted:
        # The agents' sandboxes make namespaces and mount /proc, which a container's defaults forbid.
        spec["hostUsers"] = False
        unconfined = {"seccompProfile": {"type": "Unconfined"}, "appArmorProfile": {"type": "Unconfined"}}
        main["securityContext"] = locked | unconfined | {"procMount": "Unmasked"}
    digest = hashlib.sha256(config["data"]["config.yaml"].encode()).hexdigest()[:16]
    restart_on_change = {"codabot/settings": digest}
    return {
        "metadata": {"labels": config["metadata"]["labels"], "annotations": restart_on_change},
        "spec": spec,
    }
