"""Whether the archive is sound, and whether the CLIs are versions that codabot was tested with."""

from collections.abc import Iterator

from codabot.agents.registry import AGENTS
from codabot.config import paths
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.transcripts import compatibility, plugin
from codabot.transcripts.layout import Layout, files_in
from codabot.transcripts.render import count


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    for agent in AGENTS.values():
        if agent.find() and (tested := compatibility.tested(agent.name)):
            found = compatibility.version_in(agent.ask_cli("--version"))
            subject = f"{agent.name} version"
            if found == tested:
                yield Diagnosis(subject, "ok", f"{found}, as tested")
            else:
                detail = f"{found or 'This version'} is untested; codabot was tested with {tested}."
                yield Diagnosis(subject, "warning", detail, f"If runs fail, upgrade codabot or use {tested}.")
    layout = Layout(paths.data_dir())
    whose = (
        "everyday sessions and tasks'" if layout.follows(context.settings.transcripts.follow) else "tasks'"
    )
    hooked = "the plugin is installed" if plugin.is_installed() else "no plugin"
    yield Diagnosis("transcripts", "ok", f"{whose} runs are archived in {layout.root}; {hooked}")
    if s3 := context.settings.s3:
        from codabot.transcripts.bucket import Bucket
        from codabot.transcripts.remote import FOLDER

        bucket = Bucket(s3, FOLDER)
        next(bucket.names(), None)
        if layout.archive.exists() and layout.needs_upload(s3):
            waiting = len(files_in(layout.uploads))
            detail = f"{bucket.address} lacks {count(waiting, 'session') if waiting else 'the archive'}."
            yield Diagnosis("S3", "warning", detail, "Run `codabot transcripts sync`.")
        else:
            yield Diagnosis("S3", "ok", f"{bucket.address} is up to date")
