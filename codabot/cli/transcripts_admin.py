"""The `codabot transcripts` commands that change the archive. Each imports what it needs as it runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from codabot.cli.terminal import chosen_folder, console, repo_option, say
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError
from codabot.transcripts.api import Transcripts
from codabot.transcripts.layout import agent_homes, everyday_folders
from codabot.transcripts.records import Report
from codabot.transcripts.render import count

if TYPE_CHECKING:
    from codabot.transcripts.recorder import Progress


@click.command("import")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(exists=True, path_type=Path))
def import_(paths: tuple[Path, ...]) -> None:
    """Archive the transcripts in both CLIs' folders, or in these files and folders. Repeat it at will."""
    archive = Transcripts()
    with archive.recorder() as recorder, _progress_bar() as progress:
        recorder.take([path.resolve() for path in paths] or everyday_folders(), progress)
        recorder.take_inbox()
    report = recorder.report
    if not report.files:
        places = " or ".join(map(str, paths or everyday_folders()))
        say(f"There are no transcripts (*.jsonl) in {places}.")
    else:
        say(
            f"Looked at {count(report.files, 'file')}. New: {_amount(report)}, {count(report.turns, 'turn')}."
        )
    example = f"See {report.skipped_in.rpartition('/')[2]}{', for one' if report.skipped > 1 else ''}."
    for number, noun, why in (
        (report.skipped, "line", f"skipped, though archived: not valid JSON, or over 64 MiB. {example}"),
        (report.unfinished, "line", "skipped for now: half-written, and read once complete."),
        (report.empty, "file", "empty."),
        (report.excluded, "file", "left out: excluded or forgotten."),
        (report.foreign, "file", "left out: not a transcript of Claude Code or Codex in UTF-8."),
    ):
        if number:
            say(f"{count(number, noun)} {why}")
    if not paths:
        _opt_in(archive)
    _upload_or_queue(archive)
    _finish(report)


@click.command()
@click.option(
    "--queued", is_flag=True, help="Only handle the sessions that were marked, and retry uploads that failed."
)
def sync(queued: bool) -> None:
    """Archive what is new, and make sure that the bucket holds all of the archive."""
    from codabot.transcripts import plugin

    archive = Transcripts()
    settings = archive.settings()
    with archive.recorder() as recorder:
        recorder.take_inbox()
        if archive.layout.follows(settings.transcripts.follow):
            recorder.take(everyday_folders())
    say(f"Archived {_amount(recorder.report)}.")
    plugin.refresh(settings.transcripts.hooks)
    _upload(archive, thorough=not queued)
    _finish(recorder.report)


@click.command()
def install() -> None:
    """Add the Claude Code plugin, which archives each session and tells a new one of recent work."""
    from codabot.transcripts import plugin

    archive = Transcripts()
    plugin.install(archive.settings().transcripts.hooks)
    say(f"Installed the plugin in {plugin.folder()}. Claude Code loads it in its next session.")
    _opt_in(archive)


@click.command()
def uninstall() -> None:
    """Remove the plugin, and stop following everyday sessions. The archive stays."""
    from codabot.transcripts import plugin

    say(f"Removed {plugin.folder()}." if plugin.uninstall() else "The plugin was not installed.")
    archive = Transcripts()
    archive.layout.following.unlink(missing_ok=True)
    if archive.settings().transcripts.follow:
        say("The bot still archives your everyday sessions, because `transcripts.follow` is on.")


@click.command()
@repo_option
@click.option("--without", default="", metavar="ID", help="Leave out this session.")
def primer(without: str) -> None:
    """Print what the plugin tells a session that starts in this folder."""
    from codabot.service.session_context import primer_for

    if text := primer_for(chosen_folder().absolute(), without, utcnow()):
        say(text)


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--source", is_flag=True, help="Also delete the CLI's own files of the session.")
@click.option("--yes", is_flag=True, help="Don't ask first.")
def forget(ids: tuple[str, ...], source: bool, yes: bool) -> None:
    """Remove sessions from the archive, the index and the bucket. No import or restore brings them back."""
    from codabot.transcripts import sources

    archive = Transcripts()
    sessions = {session.key: session for session in map(archive.session, ids)}
    for session in sessions.values():
        say(f"{session.id}  {session.title}")
    if not yes and sys.stdin.isatty():
        click.confirm("Forget for good?", abort=True)
    relatives = {other for key in sessions for other in archive.relatives(key.id)} - {k.id for k in sessions}
    with archive.recorder() as recorder:
        recorder.forget(set(sessions))
    say(f"Forgot {count(len(sessions), 'session')}.")
    homes = [(key, home) for key in sessions for home in agent_homes(key.agent)]
    for path in [path for key, home in homes for path in sources.locate(key, home) if path.exists()]:
        if source:
            sources.delete(path)
        say(f"Deleted {path}." if source else f"The CLI's own {path} is still there; delete it if you wish.")
    if relatives:
        say(f"These forks or ancestors hold copies of some of its turns: {', '.join(sorted(relatives))}.")
    _upload_or_queue(archive)


@click.command()
@click.argument("session_id", metavar="ID")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def extract(session_id: str, folder: Path | None) -> None:
    """Write out a session's original files, secrets included. No file is overwritten.

    With no FOLDER they go back to the CLI's own, so that a session it has deleted can be resumed.
    """
    from codabot.transcripts.restore import extract as extract_files

    archive = Transcripts()
    session = archive.session(session_id)
    target = folder or agent_homes(session.agent)[0]
    with archive.recorder() as recorder:
        for path, written in extract_files(recorder.archive, session.key, target, versions=bool(folder)):
            say(f"Wrote {path}" if written else f"Left {path} as it is")
    if folder is None:
        say(f"Resume it with: {session.resume}")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--session", "ids", multiple=True, metavar="ID", help="Only this session. May be repeated.")
def export(file: Path, ids: tuple[str, ...]) -> None:
    """Write the archive to one .tar.gz bundle, or to stdout for `-`. It is not redacted."""
    from codabot.state.disk import written_whole
    from codabot.transcripts import bundle

    archive = Transcripts()
    only = {archive.session(part).key for part in ids} or None
    if str(file) != "-":
        is_stream = file.exists() and not file.is_file()
        with file.open("wb") if is_stream else written_whole(file) as out:
            report = bundle.export(archive, out, only)
    elif sys.stdout.isatty():
        raise CodaError("A bundle is not text.", "Name a file, or pipe it somewhere.")
    else:
        report = bundle.export(archive, sys.stdout.buffer, only)
    say(f"Exported {_amount(report)}. It holds any secrets that they did.", stderr=True)


@click.command()
@click.argument("file", required=False, type=click.File("rb"))
def restore(file: IO[bytes] | None) -> None:
    """Add a bundle's sessions to the archive (`-` reads stdin), or with no FILE, the bucket's."""
    from codabot.transcripts import bundle, remote

    archive = Transcripts()
    if file is not None:
        report = bundle.restore(archive, file)
    elif settings := archive.settings().s3:
        report = remote.Remote(archive, settings).pull()
    else:
        raise CodaError(
            "There is nothing to restore from.", "Name a bundle, or set `s3.bucket` in the settings."
        )
    say(f"Restored {_amount(report)}.")
    if report.forgotten:
        say(f"Removed {count(report.forgotten, 'session')} that had been forgotten there.")
    _upload_or_queue(archive)
    _finish(report)


@click.command()
def reindex() -> None:
    """Make the index anew from the archive, redacting the secrets that are known now."""
    with Transcripts().recorder(anew=True) as recorder:
        report = recorder.report
    say(f"Indexed {count(report.turns, 'turn')}, and skipped {count(report.skipped, 'line')}.")
    _finish(report)


def _amount(report: Report) -> str:
    size = report.new_bytes
    shown = f"{size / 1e6:,.1f} MB" if size >= 100_000 else count(size, "byte")
    return f"{shown} in {count(report.sessions, 'session')}"


def _opt_in(archive: Transcripts) -> None:
    from codabot.state.disk import write_whole

    if archive.settings().transcripts.follow is None and not archive.layout.following.exists():
        write_whole(archive.layout.following, b"")
        say(
            "From now on codabot archives all your sessions of both CLIs; `transcripts uninstall` stops that."
        )


def _upload(archive: Transcripts, *, thorough: bool = False) -> None:
    if settings := archive.settings().s3:
        from codabot.transcripts.remote import Remote

        remote = Remote(archive, settings)
        report = remote.push(thorough=thorough)
        say(f"{remote.address} is up to date{f': uploaded {_amount(report)}' if report.files else ''}.")
        _finish(report)


def _upload_or_queue(archive: Transcripts) -> None:
    from codabot.transcripts.bucket import BucketError

    try:
        _upload(archive)
    except BucketError as error:
        say(
            f"{error} The bucket's changes are queued for the bot, or `transcripts sync`.",
            stderr=True,
            fg="yellow",
        )


def _finish(report: Report) -> None:
    if report.problems:
        raise CodaError("\n".join(report.problems[:20]), "Everything else was done.")


@contextmanager
def _progress_bar() -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
    with progress.Progress("Importing", *columns, console=console(stderr=True), transient=True) as bar:
        job = bar.add_task("", total=None)
        yield lambda done, total: bar.update(job, completed=done, total=total)


COMMANDS = (import_, sync, install, uninstall, primer, forget, extract, export, restore, reindex)
