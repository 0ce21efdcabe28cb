"""Adds up what an agent says that it used. What it leaves out makes the sum partial, and is never guessed."""

import math
from collections import Counter
from typing import Any

from codabot.agents.acp.bridge.record import Record
from codabot.agents.acp.bridge.spec import Counting, Json

KINDS = ("input", "output", "cache_write", "cache_read")


class Meter:
    """Each `usage` event holds the run's sum so far."""

    def __init__(self, record: Record, counting: Counting) -> None:
        self._record, self._counting = record, counting
        self._tokens: Counter[str] = Counter(dict.fromkeys(KINDS, 0))
        self._dollars = 0.0
        self._missed = self._in_turn = self._counted_call = False
        self.session_dollars = 0.0
        """The agent's last figure. It counts from the start of the session."""

    def begin_turn(self) -> None:
        self._in_turn, self._counted_call = True, False
        self._report()

    def on_update(self, update: Json) -> None:
        match update:
            case {
                "sessionUpdate": "usage_update",
                "cost": {"amount": int() | float() as cost, "currency": "USD"},
            }:
                if math.isfinite(cost) and cost > 0 and cost != self.session_dollars:
                    if self._in_turn:  # a lower figure means that the agent counts from zero again
                        self._dollars += cost - (self.session_dollars if cost > self.session_dollars else 0)
                    self.session_dollars = cost
                    self._report()
            case {"_meta": {"usage": dict(used)}} if self._counting == "each_call" and self._in_turn:
                self._counted_call |= self._add(used)
                self._report()

    def end_turn(self, used: Any, *, finished: bool) -> None:
        counted = self._counted_call or (isinstance(used, dict) and self._add(used))
        self._missed |= not (counted and finished) or self._counting == "unknown"
        self._in_turn = False
        self._report()

    def _add(self, used: Json) -> bool:
        names = ("input", "output", "cachedWrite", "cachedRead", "thought", "total")
        given, output, written, read, thought, total = (_count(used.get(f"{name}Tokens")) for name in names)
        # Agents differ on whether the input holds the cached tokens, and the output the thoughts.
        if total in (given + output, given + output + thought):
            given = max(given - written - read, 0)
        if total == given + output + written + read + thought:
            output += thought
        self._tokens.update(dict(zip(KINDS, (given, output, written, read), strict=True)))
        return given + output + written + read > 0

    def _report(self) -> None:
        self._record.add(
            "usage",
            **self._tokens,
            dollars=round(self._dollars, 6),
            session_dollars=self.session_dollars,
            partial=self._missed or self._in_turn,
        )


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**40 else 0
