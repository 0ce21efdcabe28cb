"""Puts the Slack side together, and attaches it to the bot."""

import logging

from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.slack import alert_messages, notifier, summary
from codabot.slack.api import Api, web_client
from codabot.slack.connection import Connection
from codabot.slack.home import Home
from codabot.slack.listeners import Listeners
from codabot.slack.live_messages import LiveMessages
from codabot.slack.quiet_check import QuietCheck
from codabot.slack.task_updates import TaskUpdates
from codabot.tasks.basics import utcnow

log = logging.getLogger(__name__)
TICK_SECONDS = 2


def attach(service: Service, jobs: Jobs) -> None:
    if not (app_token := service.secrets.get("SLACK_APP_TOKEN")):
        bot_status.trouble(
            "slack", text := "SLACK_APP_TOKEN is not set, so Slack is off. Run `codabot setup`."
        )
        log.warning(text)
        return
    if service.settings.slack.owner is None:
        log.warning("`slack.owner` is not set, so nobody may use the bot from Slack. Run `codabot setup`.")
    api = Api(web_client(service.secrets))
    live = LiveMessages(service, api)
    gate, home = QuietCheck(service, api), Home(service, api)
    service.people.ask_slack = gate.ask_slack
    listeners = Listeners(service, api, live)
    announcer = TaskUpdates(service, api, live, gate, listeners.say_where_card_went)
    alerts = notifier.Notifier(service, live, gate, home.touch)
    home.listen(listeners)
    listeners.add(f"action:{summary.OPEN}", alert_messages.on_open)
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
