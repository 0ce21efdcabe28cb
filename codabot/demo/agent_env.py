"""An environment in which the real agent CLIs talk to the scripted model, and to nothing else."""

import json
import os
from pathlib import Path

CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "{model_url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false

[features]
plugins = false
apps = false
unbounded_connection_retries = false
"""


def scripted_environment(home: Path, model_url: str) -> dict[str, str]:
    """Write the CLIs' settings into `home`, and return the variables to run with. Only PATH is inherited."""
    for folder in (".codex", "tmp"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    (home / ".codex" / "config.toml").write_text(CODEX_CONFIG.format(model_url=model_url))
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),  # Codex warns when its home is inside the temp folder
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "made-up-key-for-claude",
        "SCRIPTED_KEY": "made-up-key-for-codex",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }


def acp_environment(name: str, home: Path, model_url: str) -> dict[str, str]:
    """The variables that one of the built-in ACP agents needs besides those."""
    model, key = "claude-sonnet-4-5", "made-up-key"
    if name in ("gemini", "qwen"):
        settings: dict[str, object] = {"privacy": {"usageStatisticsEnabled": False}}
        settings["security"] = {"auth": {"selectedType": "anthropic" if name == "qwen" else "gemini-api-key"}}
        (home / f".{name}").mkdir(exist_ok=True)
        (home / f".{name}/settings.json").write_text(json.dumps(settings))
    opencode = {
        "model": f"anthropic/{model}",
        "share": "disabled",
        "enabled_providers": ["anthropic"],  # or it may choose a free model on the internet
        "provider": {
            "anthropic": {"options": {"baseURL": f"{model_url}/v1", "apiKey": key}, "models": {model: {}}}
        },
    }
    return {
        "goose": {
            "GOOSE_PROVIDER": "anthropic",
            "GOOSE_MODEL": model,
            "ANTHROPIC_HOST": model_url,
            "GOOSE_DISABLE_KEYRING": "1",
            "GOOSE_TELEMETRY_ENABLED": "false",
            "GOOSE_PROVIDER_SKIP_BACKOFF": "true",
        },
        "opencode": {
            "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
            "npm_config_offline": "true",
            **{
                f"OPENCODE_DISABLE_{part}": "1"
                for part in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
            },
        },
        "copilot": {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": model_url,
            "COPILOT_PROVIDER_API_KEY": key,
            "COPILOT_MODEL": model,
        },
        "qwen": {"ANTHROPIC_MODEL": model},
        "gemini": {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": key,
            "GEMINI_MODEL": "gemini-2.5-pro",
        },
    }.get(name, {})
