"""The verb that lists the verbs."""

from codabot.service.actions import ACTIONS
from codabot.service.verbs.verb import VERBS, Call, Param, Reply, Verb, verb

TOPICS = {"create": "Start", "review": "Start", "decide": "Decide", "alerting": "Alerts and schedules"}
"""Headings, by the module that a verb is in. The rest only look."""
USUALLY_BUTTONS = ("say-why", "fix", "dismiss", "post", "review-again", "plan-this", "as-change", "keep")
"""Slack, which may be read on a phone, only names these."""


@verb("help", Param("VERB", "word", "One verb, in full."), needs_repo=False)
def help_(call: Call, verb: str) -> Reply:
    """List what you can ask for."""
    prefix = call.service.settings.slack.command if call.actor.source == "slack" else "codabot"
    if one := VERBS.get(verb.lower()):
        details = [f"- `{param.bare_usage}`: {param.help}" for param in one.params]
        return Reply(markdown="\n".join([f"`{prefix} {one.usage}`", "", one.help, "", *details]).strip())
    topics: dict[str, list[str]] = {}
    deciding = {action.verb for action in ACTIONS.values()}
    for each in VERBS.values():
        if call.place and each.name in USUALLY_BUTTONS:
            continue
        module = "decide" if each.name in deciding else each.function.__module__.rpartition(".")[2]
        topics.setdefault(TOPICS.get(module, "Look"), []).append(_line(each))
    if call.place:
        topics["Decide"].append(f"- Usually buttons: {', '.join(f'`{name}`' for name in USUALLY_BUTTONS)}")
    more = (
        "Mention me in a task's thread to ask or steer." if call.place else "`codabot --help` has the rest."
    )
    parts = [
        f"Begin with `{prefix} plan TEXT`. A task's `ID` is any unique part of its id.",
        *("\n".join([f"## {topic}", *lines]) for topic, lines in topics.items()),
        f"`{prefix} help VERB` gives a verb's options. {more}",
    ]
    return Reply(markdown="\n\n".join(parts))


def _line(verb: Verb) -> str:
    return f"- `{' '.join([verb.name, *(p.usage for p in verb.params if p.positional)])}` {verb.summary}"
