"""JSON over HTTP for both trackers. It never retries or sleeps: the next sync does that."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import httpx

from codabot.trackers.tracker import TrackerUnavailable

TIMEOUT = httpx.Timeout(20, connect=5)
USUAL_WAIT = 60
LONGEST_WAIT = 3600

# Each sync has a client of its own, and loading these is most of what one costs.
_trusted_certificates = cache(httpx.create_ssl_context)


class Api:
    def __init__(self, name: str, authorization: str) -> None:
        self.name = name
        # Redirects are not followed, so a token goes only where the user's settings say.
        self._client = httpx.Client(
            headers={"Authorization": authorization, "Accept": "application/json", "User-Agent": "codabot"},
            timeout=TIMEOUT,
            verify=_trusted_certificates(),
        )

    def send(self, method: str, url: str, body: Any = None, **params: str | int) -> httpx.Response:
        try:
            response = self._client.request(method, url, json=body, params=params)
        except httpx.HTTPError as error:
            raise TrackerUnavailable(f"{self.name} did not answer ({type(error).__name__}).") from None
        if response.status_code == 429:
            raise self.rate_limited(response)
        if response.status_code >= 500:
            wait = _wait(response) if "retry-after" in response.headers else None
            raise TrackerUnavailable(f"{self.name} is in trouble (HTTP {response.status_code}).", wait=wait)
        if response.is_redirect:
            raise self.strange_answer()
        return response

    def rate_limited(self, response: httpx.Response) -> TrackerUnavailable:
        wait = _wait(response)
        fix = f"Try again in {wait.total_seconds():.0f} seconds."
        return TrackerUnavailable(f"{self.name}'s rate limit is used up.", fix, wait)

    def strange_answer(self) -> TrackerUnavailable:
        return TrackerUnavailable(
            f"The answer does not look like {self.name}'s API.",
            "Check the address under `trackers` in your own config.yaml, and any proxy in between.",
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around code that picks an answer apart: a sign-in page or a proxy's reply is an outage."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.strange_answer() from error

    def close(self) -> None:
        self._client.close()


def _wait(response: httpx.Response) -> timedelta:
    """Jira says how many seconds. Linear says when each of its quotas refills, in epoch milliseconds."""
    headers = response.headers
    waits = [int(headers["retry-after"])] if headers.get("retry-after", "").isdecimal() else []
    for quota in ("requests", "complexity"):
        reset = headers.get(f"x-ratelimit-{quota}-reset", "")
        if reset.isdecimal() and headers.get(f"x-ratelimit-{quota}-remaining") == "0":
            waits.append(math.ceil(int(reset) / 1000 - time.time()))
    return timedelta(seconds=min(max(*waits, 1) if waits else USUAL_WAIT, LONGEST_WAIT))
