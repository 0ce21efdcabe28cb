"""Whether the token reaches the repo on its forge. It only reads."""

from collections.abc import Iterator
from contextlib import closing

from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.forges.connect import Forges


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    assert context.repo is not None
    with closing(Forges()) as forges:
        if (hosting := forges.hosting(context.settings, context.repo)) is None:
            return
        if forge := hosting.forge:
            yield Diagnosis(
                forge.name.lower(), "ok", f"The token reaches {forge.check(hosting.remote.path)}."
            )
            return
    host, url = hosting.remote.host, context.settings.github.api_url
    detail = f"{host} is not the GitHub at {url}, so branches are pushed and you get a link."
    yield Diagnosis("github", "warning", detail, "If it is GitHub Enterprise, set `github.api_url`.")
