"""The verb that lists the verbs, and the groups that it shares with `codabot --help`."""

from collections.abc import Collection

from codabot.service.verbs.verb import VERBS, Call, Param, Reply, Verb, verb

GROUPS = {
    "Get started": "demo setup init doctor start open help",
    "Ask for work": "plan work brainstorm ask review schedule",
    "Decide": "approve revise reject say-why answer tell retry take cancel pause resume",
    "Act on a result": "land revert verify fix dismiss post review-again plan-this as-change keep",
    "See what is happening": "status show logs runs events usage digest",
    "Search notes and transcripts": "search recall history transcripts lint mcp",
    "Choose when you are notified": "quiet focus alerts",
    "Connect and maintain": "service sync worker deploy clean rebuild completion",
}
OTHERS = "Other commands"
"""Where a command goes that no group names."""
USUALLY_BUTTONS = ("say-why", "fix", "dismiss", "post", "review-again", "plan-this", "as-change", "keep")
"""Slack, which may be read on a phone, only names these."""


def grouped(commands: Collection[str]) -> dict[str, list[str]]:
    """These commands under their headings. A group with none of them is left out."""
    groups = {title: [name for name in names.split() if name in commands] for title, names in GROUPS.items()}
    groups[OTHERS] = [name for name in commands if not any(name in names for names in groups.values())]
    return {title: names for title, names in groups.items() if names}


@verb("help", Param("VERB", "word", "The command to explain in full."), needs_repo=False)
def help_(call: Call, verb: str) -> Reply:
    """List what you can ask for."""
    prefix = call.service.settings.slack.command if call.actor.source == "slack" else "codabot"
    if one := VERBS.get(verb.lower()):
        details = [f"- `{param.bare_usage}`: {param.help}" for param in one.params]
        return Reply(markdown="\n".join([f"`{prefix} {one.usage}`", "", one.help, "", *details]).strip())
    listed = [name for name in VERBS if name != "help" and not (call.place and name in USUALLY_BUTTONS)]
    parts = [f"Begin with `{prefix} plan TEXT`. A task's `ID` is any unique part of its id."]
    for title, names in grouped(listed).items():
        parts.append("\n".join([f"## {title}", *(_line(VERBS[name]) for name in names)]))
    if call.place:
        parts.append(f"These are usually buttons: {', '.join(f'`{name}`' for name in USUALLY_BUTTONS)}.")
        more = "Mention me in a task's thread to ask about it or redirect it."
    else:
        more = "`codabot --help` has the rest."
    parts.append(f"`{prefix} help VERB` gives a command's options. {more}")
    return Reply(markdown="\n\n".join(parts))


def _line(verb: Verb) -> str:
    return f"- `{' '.join([verb.name, *(p.usage for p in verb.params if p.positional)])}` {verb.summary}"
