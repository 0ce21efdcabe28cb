"""What `codabot doctor` asks of GitHub. It only reads."""

from collections.abc import Iterator
from contextlib import closing

from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.github.api import Api
from codabot.github.remote import remote_of


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    assert context.repo is not None
    url = context.settings.github.api_url
    if (remote := remote_of(context.repo, url)) is None:
        return
    if not remote.on_github:
        detail = f"{remote.host} is not the GitHub at {url}, so branches are pushed and you get a link."
        yield Diagnosis("github", "warning", detail, "If it is GitHub Enterprise, set `github.api_url`.")
        return
    with closing(Api(url)) as api, api.reading():
        yield Diagnosis("github", "ok", f"The token reaches {api.get(f'repos/{remote.path}')['full_name']}.")
