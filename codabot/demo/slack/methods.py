"""The Web API methods that the stand-in knows, with their scopes and rate tiers."""

_FAMILIES = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
HISTORY_SCOPES = {kind: f"{family}:history" for kind, family in _FAMILIES.items()}
READ_SCOPES = {kind: f"{family}:read" for kind, family in _FAMILIES.items()}
# Each method's scope, unless that depends on the channel, and how many calls it allows a minute.
METHODS: dict[str, tuple[str | None, int]] = {
    "auth.test": (None, 600),
    "apps.connections.open": (None, 50),
    "bots.info": ("users:read", 50),
    "chat.delete": ("chat:write", 50),
    "chat.getPermalink": (None, 600),
    "chat.postEphemeral": ("chat:write", 100),
    "chat.postMessage": ("chat:write", 60),  # for each channel
    "chat.update": ("chat:write", 50),
    "conversations.history": (None, 50),
    "conversations.info": (None, 50),
    "conversations.open": ("im:write", 50),
    "conversations.replies": (None, 50),
    "dnd.info": ("dnd:read", 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "reactions.add": ("reactions:write", 50),
    "users.info": ("users:read", 100),
    "users.list": ("users:read", 20),
    "views.open": (None, 100),
    "views.publish": (None, 100),
    "views.push": (None, 100),
    "views.update": (None, 100),
}
ALL_SCOPES = frozenset(
    {scope for scope, _ in METHODS.values() if scope}
    | {*HISTORY_SCOPES.values(), *READ_SCOPES.values(), "commands", "app_mentions:read", "files:read"}
)
