"""How Gitea takes a review."""

from codabot.forges.conversation import Conversation
from codabot.net.errors import ApiRefused
from codabot.tasks.basics import Json


class GiteaConversation(Conversation):
    def clear_draft(self, number: int, mark: str) -> bool:
        """Gitea adds each comment to the user's draft, and then submits all that is in it.

        A call that broke off leaves comments behind. The next would publish those, and the user's own.
        """
        with self._api.reading():
            for draft in [review for review in self._reviews(number) if review["state"] == "PENDING"]:
                address = f"{self._repo}/pulls/{number}/reviews/{draft['id']}"
                comments = self._api.get(f"{address}/comments") or []
                if not all(mark in part["body"] for part in (draft, *comments) if part["body"]):
                    if self._is_own(draft):
                        return False
                elif comments:
                    self._api.write("DELETE", address, {})
        return True

    def _is_own(self, draft: Json) -> bool:
        """A site's admin is shown everyone's drafts. When in doubt, it is the user's."""
        try:
            return bool(draft["user"]["id"] == self._api.get("user")["id"])
        except ApiRefused:
            return True

    def _position(self, line: int) -> Json:
        return {"new_position": line}
