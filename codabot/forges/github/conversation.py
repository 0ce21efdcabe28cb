"""How GitHub takes a review."""

from codabot.forges.conversation import Conversation
from codabot.tasks.basics import Json


class GitHubConversation(Conversation):
    def clear_draft(self, number: int, mark: str) -> bool:
        """GitHub makes a review whole or not at all, so a draft is a person's. It lists only one's own."""
        with self._api.reading():
            return all(review["state"] != "PENDING" for review in self._reviews(number))

    def _position(self, line: int) -> Json:
        return {"line": line, "side": "RIGHT"}
