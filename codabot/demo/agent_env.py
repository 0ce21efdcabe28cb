"""An environment in which the real agent CLIs talk to the scripted model, and to nothing else."""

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
