"""`codabot demo`."""

import signal
import sys
import textwrap
from typing import TYPE_CHECKING

import click

from codabot.cli.terminal import console, say
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.demo.installation import DemoInstallation
    from codabot.demo.slack import Message


@click.command()
@click.option(
    "--yes", is_flag=True, help="Approve the plan and land the fix without asking, and exit at the end."
)
def demo(yes: bool) -> None:
    """Watch codabot fix a failing test and land the fix, with no account and no network.

    The bot, the agent CLIs, git and the test are real. Slack is a stand-in, and the model is scripted.
    It all happens in a temporary folder: your settings, sign-ins and repos are not touched.
    """
    from codabot.agents.registry import AGENTS
    from codabot.demo import scenario
    from codabot.demo.installation import DemoInstallation

    if not any(agent.find() for agent in AGENTS.values()):
        fix = "Install either, or install codabot with its `agents` extra, which brings both."
        raise CodaError("The demo runs the real Claude Code or Codex, and neither is installed.", fix)
    _narrate(
        "The model here is scripted, and Slack is a stand-in. The bot, the agent CLIs, git and the test"
        " are real, and run in a temporary folder. Nothing of yours is read, changed or billed."
    )
    for number in (signal.SIGHUP, signal.SIGTERM):  # or a closed terminal would leave the demo's bot running
        signal.signal(number, signal.default_int_handler)
    with DemoInstallation() as stage:
        _narrate("A small repo, whose test fails:")
        _run_test(stage, should_pass=False)
        stage.start_bot()
        _narrate(f"You type in Slack: /coda plan {scenario.REQUEST}")
        stage.slack.slash(f"plan {scenario.REQUEST}")
        screen = _Screen(stage)
        card = screen.until("Approve")
        if not (yes or click.confirm("\nApprove this plan?", default=True)):
            stage.slack.click(card, "Reject")
            screen.until("Say why", with_reply=False)
            _narrate("Rejected, so no code was changed.")
            return
        _narrate("You press Approve, and walk away.")
        stage.slack.click(card, "Approve")
        card = screen.until("Land")
        _show_branch(stage)
        _narrate("You press Land. The queue checks the result once more, and only then moves main.")
        stage.slack.click(card, "Land")
        screen.until("Revert", with_reply=False)
        _narrate("The fix has landed on main:")
        say(stage.run("git", "log", "--format=  %h %s", "main").stdout)
        _run_test(stage, should_pass=True)
        if not yes and sys.stdin.isatty():
            _offer_page(stage)
    _narrate(
        "To use it on your own code: `codabot setup`, then `codabot init` and `codabot start` in your repo."
    )


class _Screen:
    """Prints the thread as it grows, and keeps the card below it up to date."""

    def __init__(self, stage: "DemoInstallation") -> None:
        self._stage = stage
        self._printed: set[str] = set()

    def until(self, button: str, *, with_reply: bool = True) -> "Message":
        """Wait until the card has this button and, if `with_reply`, the thread has something new."""
        from rich.live import Live

        from codabot.demo import cards
        from codabot.demo.slack import GENERAL
        from codabot.service import wording

        slack, width = self._stage.slack, _width()
        card = self._stage.wait_for(lambda: slack.messages(GENERAL))[0]

        def ready() -> "Message | None":
            now = slack.latest(card)
            for reply in slack.replies(card):
                if reply.ts not in self._printed:
                    self._printed.add(reply.ts)
                    console().print(cards.render(reply.blocks, "in the thread"), width=width)
            live.update(cards.render(now.blocks, "#general"), refresh=True)
            is_not_landing = any(wording.LANDING[state] in now.text for state in ("waiting", "refused"))
            if "Retry" in now.buttons or is_not_landing:
                raise CodaError("The demo's task is held up, as its card says.", "Run `codabot doctor`.")
            told = len(self._printed) > already
            return now if button in now.buttons and (told or not with_reply) else None

        already = len(self._printed)
        with Live(console=console(), auto_refresh=False, transient=True) as live:
            card = self._stage.wait_for(ready)
        console().print(cards.render(card.blocks, "#general"), width=width)
        return card


def _narrate(text: str) -> None:
    say(f"\n{textwrap.fill(text, _width(), break_on_hyphens=False, break_long_words=False)}", bold=True)


def _width() -> int:
    return min(console().width, 100)


def _run_test(stage: "DemoInstallation", *, should_pass: bool) -> None:
    from codabot.demo.installation import CHECK

    done = stage.run(*CHECK)
    summary = ". ".join(line for line in done.stderr.splitlines()[-3:] if line)
    say(f"  $ python -m unittest\n  {summary}", fg="red" if done.returncode else "green")
    if (done.returncode == 0) != should_pass:
        raise CodaError("The demo's test did not end as it should:", done.stderr)


def _show_branch(stage: "DemoInstallation") -> None:
    branch = stage.run("git", "branch", "--list", "coda/*").stdout.strip()
    _narrate(f"The checkout is untouched. The change is on {branch}:")
    log = stage.run("git", "log", "--reverse", f"--stat={_width()}", "--format=%n  %s", f"main..{branch}")
    say(log.stdout)


def _offer_page(stage: "DemoInstallation") -> None:
    if click.confirm("\nSee this task on the local web page?", default=True):
        url = stage.codabot("open", "--print")
        say(f"Opening {url}")
        click.launch(url)
        click.pause("Press any key to end the demo and delete its files.")
