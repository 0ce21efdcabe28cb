"""Puts the Slack side together, and attaches it to the bot."""

import logging

from codabot.service import presence
from codabot.service.jobs import Jobs
from codabot.service.service import Service
from codabot.slack.announcer import Announcer
from codabot.slack.api import Api, web_client
from codabot.slack.connection import Connection
from codabot.slack.listeners import Listeners
from codabot.slack.live import Live

log = logging.getLogger(__name__)
TICK_SECONDS = 2


def attach(service: Service, jobs: Jobs) -> None:
    if not (app_token := service.secrets.get("SLACK_APP_TOKEN")):
        presence.trouble("slack", text := "SLACK_APP_TOKEN is not set, so Slack is off. Run `codabot setup`.")
        log.warning(text)
        return
    if service.settings.slack.owner is None:
        log.warning("`slack.owner` is not set, so nobody may use the bot from Slack. Run `codabot setup`.")
    api = Api(web_client(service.secrets))
    live = Live(service, api)
    announcer, listeners = Announcer(service, api, live), Listeners(service, api, live)
    announcer.catch_up()

    def redraw() -> None:
        announcer.show_progress()
        live.redraw()

    def post() -> None:
        if announcer.outbox.flush():
            redraw_soon()

    def follow() -> None:
        announcer.follow()
        post_soon()
        redraw_soon()

    def prune() -> None:
        announcer.outbox.prune()
        listeners.inbox.prune()

    redraw_soon = jobs.every(TICK_SECONDS, redraw)
    post_soon = jobs.every(TICK_SECONDS, post)
    jobs.every(60, follow, on_change=True)
    jobs.every(6 * 3600, prune)
    listeners.inbox.replay()
    jobs.thread("slack-socket", Connection(api, app_token, listeners.register).keep)
