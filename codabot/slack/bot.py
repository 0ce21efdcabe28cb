"""Puts the Slack side together, and attaches it to the bot."""

import logging

from codabot.model import utcnow
from codabot.service import presence
from codabot.service.jobs import Jobs
from codabot.service.service import Service
from codabot.slack import bulletins, notifier, summary
from codabot.slack.announcer import Announcer
from codabot.slack.api import Api, web_client
from codabot.slack.connection import Connection
from codabot.slack.gate import Gate
from codabot.slack.home import Home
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
    gate, home = Gate(service, api), Home(service, api)
    service.people.ask_slack = gate.ask_slack
    announcer, listeners = Announcer(service, api, live, gate), Listeners(service, api, live)
    alerts = notifier.Notifier(service, live, gate, home.touch)
    home.listen(listeners)
    listeners.add(f"action:{summary.OPEN}", bulletins.on_open)
    announcer.catch_up()

    def redraw() -> None:
        announcer.show_progress()
        live.redraw()
        home.refresh()

    def post() -> None:
        if gate.has_opened(utcnow()):
            announcer.outbox.release()
        if announcer.outbox.flush():
            redraw_soon()

    def follow() -> None:
        announcer.follow()
        post_soon()
        redraw_soon()

    def alert() -> None:
        if alerts.tick():
            post_soon()
            redraw_soon()

    def prune() -> None:
        alerts.ledger.prune(utcnow())
        announcer.outbox.prune()
        listeners.inbox.prune()

    redraw_soon = jobs.every(TICK_SECONDS, redraw)
    post_soon = jobs.every(TICK_SECONDS, post)
    jobs.every(60, follow, on_change=True)
    jobs.every(notifier.TICK_SECONDS, alert, on_change=True)
    jobs.every(6 * 3600, prune)
    listeners.inbox.replay()
    jobs.thread("slack-socket", Connection(api, app_token, listeners.register).keep)
