"""Holds the page's port. The web stack is loaded only when the first request comes."""

import errno
import logging
import socket
import threading
from functools import partial
from multiprocessing import connection

from codabot.config import paths
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.web import tokens

log = logging.getLogger(__name__)
HOST = "127.0.0.1"
RETRY_SECONDS = 3


def attach(service: Service, jobs: Jobs) -> None:
    work = partial(_serve, service, jobs, _listen(service), jobs.stopping)
    # Not `jobs.thread`, which the bot waits for when it stops: this one may be asleep on its socket.
    threading.Thread(target=work, name="web", daemon=True).start()


def _listen(service: Service) -> socket.socket | None:
    port, file = service.settings.web.port, paths.user_settings_file()
    try:
        tokens.token()
        listener = socket.create_server((HOST, port), backlog=128)
    except OSError as error:
        text = (
            f"The page is off: port {port} is in use. Free it, or set `web.port` in {file}."
            if error.errno == errno.EADDRINUSE
            else f"The page is off: {error}. Fix that, or choose another `web.port`."
        )
        if bot_status.trouble("web", text):
            log.warning("%s", text)
        return None
    url = f"http://{HOST}:{listener.getsockname()[1]}"
    bot_status.trouble("web", None)
    bot_status.announce(url=url)
    log.info("The page is at %s. `codabot open` signs you in.", url)
    return listener


def _serve(service: Service, jobs: Jobs, listener: socket.socket | None, stop: threading.Event) -> None:
    while listener is None:
        if stop.wait(RETRY_SECONDS):
            return
        listener = _listen(service)
    with listener:
        connection.wait([listener])
        from codabot.web.site import serve

        serve(service, jobs, listener, stop)
