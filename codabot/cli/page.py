"""`codabot open`."""

import webbrowser

import click

from codabot.cli import terminal


@click.command("open")
@click.argument("reference", metavar="[ID]", required=False)
@click.option("--print", "only_print", is_flag=True, help="Print the link, and open no browser.")
@click.option("--token", is_flag=True, help="Print the API's token instead.")
@terminal.repo_option
def open_(reference: str | None, only_print: bool, token: bool) -> None:
    """Open the running bot's page in a browser, signed in. With ID, open that task."""
    from codabot.web import tokens

    if token:
        click.echo(tokens.token())
        return
    url = tokens.signed_in_url(_page_of(reference) if reference else "/ui")
    if not only_print and webbrowser.open(url):
        terminal.say(f"Opened {url.partition('/sign-in')[0]} in your browser.")
        return
    if not only_print:
        terminal.say("No browser could be opened. This link works once, within ten minutes:", stderr=True)
    click.echo(url)


def _page_of(reference: str) -> str:
    from codabot.cli.verbs import open_service

    return f"/ui/tasks/{open_service().find(reference)[1].reference}"
