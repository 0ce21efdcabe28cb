"""Chooses a session's model, effort and mode, from among those that the agent offers."""

from acp.connection import Connection
from acp.exceptions import RequestError
from acp.meta import AGENT_METHODS

from codabot.agents.acp.bridge.record import Record
from codabot.agents.acp.bridge.spec import Failure, Json, Spec
from codabot.agents.acp.bridge.tool_calls import mappings

EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
MOST_NAMED = 12


class Options:
    """`offered` is the agent's reply to opening the session."""

    def __init__(self, connection: Connection, session: str, offered: Json, spec: Spec) -> None:
        self._connection, self._session, self._offered, self._spec = connection, session, dict(offered), spec

    @property
    def model(self) -> str:
        """The session's model, if the agent says."""
        match self._option("model"), self._offered:
            case ({"currentValue": str(model)}, _) | (_, {"models": {"currentModelId": str(model)}}):
                return model
        return ""

    async def apply(self, record: Record) -> None:
        spec = self._spec
        if spec.asking_mode:
            await self._request("session/set_mode", modeId=spec.asking_mode)
        if spec.model and spec.model != self.model:
            await self._choose_model(spec.model)
        if spec.effort and (note := await self._choose_effort(spec.effort)):
            record.add("note", text=note)

    async def _choose_model(self, wanted: str) -> None:
        """Raises Failure if it can't: a run on another model would be recorded as this one's."""
        option, label = self._option("model"), self._spec.label
        values = _values(option)
        if not option and isinstance(models := self._offered.get("models"), dict):
            values = [str(one.get("modelId")) for one in mappings(models.get("availableModels"))]
        elif not option:
            fix = f"Leave out the model here, and set it in {label}'s own settings or `command`."
            raise Failure("unfit", f"{label} offers no choice of model over ACP.", fix)
        short = [value for value in values if value.rpartition("/")[2] == wanted]  # without its provider
        value = short[0] if len(short) == 1 and wanted not in values else wanted
        try:
            if option:
                await self._set(option, value)
            else:
                await self._request("session/set_model", modelId=value)
                self._offered["models"] = {"currentModelId": value}
        except RequestError as error:
            some = ", ".join(values[:MOST_NAMED]) + (" and more" if values[MOST_NAMED:] else "")
            fix = f"Choose one that it offers: {some}."
            raise Failure("unfit", f"{label} refused the model `{wanted}`: {error}", fix) from None

    async def _choose_effort(self, wanted: str) -> str:
        """What to tell the user, if the agent can't take this very level."""
        option, label = self._option("thought_level"), self._spec.label
        values = _values(option)
        if wanted in values:
            level = wanted
        elif wanted in EFFORTS and (known := [value for value in EFFORTS if value in values]):
            level = min(known, key=lambda value: abs(EFFORTS.index(value) - EFFORTS.index(wanted)))
        else:
            return f"{label} offers no effort `{wanted}` for this model, so it runs at its default."
        try:
            await self._set(option, level)
        except RequestError as error:
            return f"{label} refused the effort `{level}`, so it runs at its default: {error}"
        return "" if level == wanted else f"{label} has no effort `{wanted}`, so it runs at `{level}`."

    def _option(self, category: str) -> Json:
        options = mappings(self._offered.get("configOptions"))
        return next((one for one in options if category in (one.get("category"), one.get("id"))), {})

    async def _set(self, option: Json, value: str) -> None:
        reply = await self._request(
            AGENT_METHODS["session_set_config_option"], configId=option.get("id"), value=value
        )
        option["currentValue"] = value
        if isinstance(reply, dict) and reply.get("configOptions"):  # the levels of effort depend on the model
            self._offered["configOptions"] = reply["configOptions"]

    async def _request(self, method: str, **parameters: object) -> object:
        return await self._connection.send_request(method, {"sessionId": self._session, **parameters})


def _values(option: Json) -> list[str]:
    """An option's values are listed one by one, or in groups."""
    listed = mappings(option.get("options"))
    listed += [inner for group in listed for inner in mappings(group.get("options"))]
    return [one["value"] for one in listed if isinstance(one.get("value"), str)]
