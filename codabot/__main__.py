"""The entry point."""

import atexit
import gc


def run() -> None:
    # Imports make many objects and no garbage, and nothing needs collecting at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from codabot.cli.main import main

    main(prog_name="codabot")


if __name__ == "__main__":
    run()
