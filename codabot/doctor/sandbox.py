"""Which sandbox `setup` and the checks run in on this machine, or why there is none."""

from collections.abc import Iterator

from codabot.config import paths
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.sandbox import confine

EFFECTS = {
    "guard": "They can't read codabot's tokens, or change its files or your checkout.",
    "strict": "They write only to their tree, a temp folder and named caches, and checks have no network.",
}


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    level, reason = confine.choose(context.settings.sandbox, context.repo_settings.sandbox)
    where = " Each worker has a sandbox of its own." if context.settings.workers else ""
    if level:
        detail = f"Setup and checks run in `{level}`, by {confine.NAME}. {EFFECTS[level]}{where}"
        yield Diagnosis("sandbox", "ok", detail)
        return
    if reason == confine.TURNED_OFF:
        fix = f"To confine them, remove that line from {paths.user_settings_file()}."
    elif confine.NAME == "bubblewrap":
        fix = "Install bubblewrap, and allow user namespaces. On Ubuntu, that needs an AppArmor profile."
    else:
        fix = "Start codabot outside any other sandbox."
    yield Diagnosis("sandbox", "warning", f"Setup and checks run with no sandbox. {reason}{where}", fix)
