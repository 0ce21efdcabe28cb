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
            fork = f" Branches are pushed to its fork {hosting.fork.path}." if hosting.fork else ""
            detail = f"The token reaches {forge.check(hosting.remote.path)}.{fork}"
            yield Diagnosis(forge.name.lower(), "ok", detail)
            return
    detail = (
        f"{hosting.remote.site} is not a forge in your settings, so branches are pushed and you get a link, "
        "but nothing can be landed."
    )
    fix = "For Gitea or Forgejo, set `gitea.url`. For GitHub Enterprise, set `github.api_url`."
    yield Diagnosis("github", "warning", detail, fix)
