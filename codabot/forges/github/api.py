"""GitHub's token, and how it reports errors."""

import contextlib
import shutil
import subprocess
from urllib.parse import urlsplit

import httpx

from codabot.config import paths, secrets
from codabot.forges.rest import RestApi
from codabot.net.errors import ApiError, ApiRefused
from codabot.tasks.basics import Json

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
FIXES = {401: "Renew GITHUB_TOKEN, or run `gh auth login`.", 422: "Fix that on GitHub."}
LACKS_RIGHT = "See that the token may read this repo and write its pull requests."


class GitHubApi(RestApi):
    def __init__(self, url: str) -> None:
        super().__init__("GitHub", "github.api_url", url, HEADERS)
        self._graphql_url = f"{url.removesuffix('/v3')}/graphql"

    @property
    def git_host(self) -> str:
        """github.com and GHE.com serve their API from `api.`; an Enterprise Server, from a path."""
        url = urlsplit(self.url)
        return str(url.hostname) if url.path else str(url.hostname).removeprefix("api.")

    def graphql(self, document: str, **variables: str) -> Json:
        """GraphQL reports its errors, and its rate limit, in an answer with status 200."""
        response = self._call("POST", self._graphql_url, {"query": document, "variables": variables})
        if not (errors := response.json().get("errors")):
            return dict(response.json()["data"])
        kind, said = errors[0].get("type"), errors[0]["message"][:300].rstrip(".")
        if kind in ("RATE_LIMITED", "RATE_LIMIT"):
            self._keep_to(limit := self.rate_limited(response))
            raise limit
        status = 403 if kind in ("FORBIDDEN", "INSUFFICIENT_SCOPES") else 422
        self._token_in_doubt = True
        raise ApiRefused(f"GitHub refused: {said}.", FIXES.get(status, LACKS_RIGHT), status)

    def _is_own(self, url: str) -> bool:
        return url == self._graphql_url or super()._is_own(url)

    def find_token(self) -> str:
        if token := secrets.load().get("GITHUB_TOKEN", "").strip():
            return token
        if gh := shutil.which("gh"):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                token = subprocess.check_output(
                    [gh, "auth", "token", "--hostname", self.git_host],
                    env=secrets.child_environment(),
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    text=True,
                    timeout=20,
                ).strip()
        if not token:
            fix = f"Put GITHUB_TOKEN in {paths.env_file()}, or run `gh auth login`."
            raise ApiRefused(f"There is no token for {self.git_host}.", fix, 401)
        secrets.remember([token])
        return token

    def failure(self, response: httpx.Response) -> ApiError:
        status, said = response.status_code, _message(response)
        if status == 403 and ("retry-after" in response.headers or "rate limit" in said.lower()):
            return self.rate_limited(response)
        fix = FIXES.get(status, LACKS_RIGHT)
        return ApiRefused(f"GitHub refused (HTTP {status}): {said.rstrip('.')}.", fix, status)


def _message(response: httpx.Response) -> str:
    try:
        said = response.json()
        details = [
            error
            if isinstance(error, str)
            else error.get("message") or f"{error['field']} is {error['code']}"
            for error in said.get("errors", [])
        ]
        return ": ".join([said["message"], *details])[:300]
    except (ValueError, LookupError, TypeError, AttributeError):
        return response.reason_phrase
