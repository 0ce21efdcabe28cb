"""What `codabot doctor` asks of GitHub. It only reads."""

from collections.abc import Iterator
from contextlib import closing

from codabot.github.api import Api
from codabot.github.remote import remote_of
from codabot.service.doctor import Diagnosis, Patient


def examine(patient: Patient) -> Iterator[Diagnosis]:
    assert patient.repo is not None
    url = patient.settings.github.api_url
    if (remote := remote_of(patient.repo, url)) is None:
        return
    if not remote.on_github:
        detail = f"{remote.host} is not the GitHub at {url}, so branches are pushed and you get a link."
        yield Diagnosis("github", "warning", detail, "If it is GitHub Enterprise, set `github.api_url`.")
        return
    with closing(Api(url)) as api, api.reading():
        yield Diagnosis("github", "ok", f"The token reaches {api.get(f'repos/{remote.path}')['full_name']}.")
