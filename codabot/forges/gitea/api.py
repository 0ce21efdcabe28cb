"""Gitea's token, its paging, and how it reports errors."""

from collections.abc import Iterator

import httpx

from codabot.config import paths, secrets
from codabot.forges.rest import MOST_PAGES, RestApi
from codabot.net.errors import ApiError, ApiRefused
from codabot.tasks.basics import Json

PAGE = 50
FIXES = {
    401: "Renew GITEA_TOKEN.",
    403: "See that GITEA_TOKEN has the scopes `write:repository` and `write:issue`, and its user may write.",
    404: "See that GITEA_TOKEN may read this repo, and that the repo has pull requests turned on.",
}


class GiteaApi(RestApi):
    def __init__(self, site: str) -> None:
        super().__init__("Gitea", "gitea.url", f"{site}/api/v1", {})

    def find_token(self) -> str:
        if token := secrets.load().get("GITEA_TOKEN", "").strip():
            return token
        fix = f"Make one under Settings, Applications, and put it in {paths.env_file()} as GITEA_TOKEN."
        raise ApiRefused(f"There is no token for {httpx.URL(self.url).host}.", fix, 401)

    def failure(self, response: httpx.Response) -> ApiError:
        status = response.status_code
        try:
            said = str(response.json()["message"])[:300].strip().rstrip(".")
        except (ValueError, LookupError, TypeError):
            said = ""
        fix = FIXES.get(status, "Fix that on Gitea.")
        return ApiRefused(f"Gitea refused (HTTP {status}): {said or response.reason_phrase}.", fix, status)

    def paged(self, path: str, key: str | None = None, **query: str) -> Iterator[Json]:
        """Many of Gitea's lists have no `Link`, and a server may give shorter pages than were asked for."""
        seen, previous = 0, None
        for number in range(1, MOST_PAGES + 1):
            page = self._get(self._address(path, limit=str(PAGE), page=str(number), **query))
            items = (page.json()[key] if key else page.json()) or []
            if not items or items == previous:  # some lists aren't paged, and come whole each time
                return
            yield from items
            seen, previous = seen + len(items), items
            if str(seen) == page.headers.get("x-total-count") and not key:
                return
