"""Starts the bridge: `python -I __main__.py RUN_FOLDER LIBRARY_FOLDER…`. See docs/decisions/acp-bridge.md.

It runs outside the sandbox, in a tree that the agent can write to. So it is started with `-I`, which keeps
that tree off the import path, and is told where codabot and its libraries are.
"""

import sys
from importlib.util import find_spec, module_from_spec


def main() -> int:
    sys.path += sys.argv[2:]
    # Importing the SDK's package builds every model of the protocol, which takes longer than the bridge
    # may. This makes its modules importable without that.
    if (sdk := find_spec("acp")) is None:
        sys.exit("The package agent-client-protocol is missing. Install codabot again.")
    sys.modules["acp"] = module_from_spec(sdk)

    from codabot.agents.acp.bridge.run import run

    return run(sys.argv[1])


if __name__ == "__main__":
    sys.exit(main())
