"""The ways in which a call to a forge or a tracker can fail."""

from datetime import timedelta

from codabot.tasks.errors import CodaError


class ApiError(CodaError):
    """A call to an outside service failed."""


class ApiRefused(ApiError):
    """The service turned this call down. Other calls may work. `status` is HTTP's, where that is known."""

    def __init__(self, cause: str, fix: str = "", status: int | None = None) -> None:
        super().__init__(cause, fix)
        self.status = status


class ApiUnavailable(ApiError):
    """No call will work for now, and a write may or may not have been made.

    `wait` is how long the service asked to be left alone.
    """

    def __init__(self, cause: str, fix: str = "Try again later.", wait: timedelta | None = None) -> None:
        super().__init__(cause, fix)
        self.wait = wait
