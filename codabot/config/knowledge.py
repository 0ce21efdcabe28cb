"""Settings for the knowledge base, in the repo's file."""

from codabot.config.values import Section


class KnowledgeSettings(Section):
    plans: str = "docs/plans"
    """Where plans go, under `active/` and `completed/`."""
    solutions: str = "docs/solutions"
    """Where solution notes go, under their category."""
    brainstorms: str = "docs/brainstorms"
    """Where brainstorms go."""
