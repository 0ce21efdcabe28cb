"""A model for the scripted server that plays each step of the loop from a short list of moves."""

from collections.abc import Callable, Mapping, Sequence

from codabot.demo.model_server import Step, Turn

Play = Sequence[Step] | Callable[[Turn], Step]
"""The moves for one prompt, the last of which ends the turn; or a function that picks the next."""

HEADINGS = {
    "# Plan a change": "plan",
    "# Carry out an approved plan": "work",
    "# Review a change": "review",
    "# Keep what was learned": "compound",
    "# Explore the options": "brainstorm",
    "# Answer a question": "ask",
}


def step_of(turn: Turn) -> str:
    """Which of codabot's steps a session is, by the heading of its first prompt."""
    return HEADINGS[turn.prompts[0].partition("\n")[0]]


def next_move(moves: Sequence[Step], turn: Turn) -> Step:
    return moves[min(len(turn.results), len(moves) - 1)]


def scripted(plays: Mapping[str, Play]) -> Callable[[Turn], Step]:
    def script(turn: Turn) -> Step:
        play = plays[step_of(turn)]
        return play(turn) if callable(play) else next_move(play, turn)

    return script
