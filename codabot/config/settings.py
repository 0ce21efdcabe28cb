"""The two settings files: the user's, and each repo's."""

import re
from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from codabot.config import files, paths
from codabot.config.agent_names import AcpAgentSettings, WrittenAgentName, error_at, why_unknown
from codabot.config.alerts import AlertSettings, Digest, QuietHours
from codabot.config.knowledge import KnowledgeSettings
from codabot.config.s3 import S3Settings
from codabot.config.trackers import Address, TrackerHosts, TrackerSettings
from codabot.config.transcripts import TranscriptSettings
from codabot.config.values import (
    AnyCase,
    Duration,
    OneOrMany,
    Section,
    SlackChannel,
    SlackUser,
    UserPath,
    Words,
)
from codabot.config.workers import WorkerSettings
from codabot.tasks.agent_choice import MODEL_NAME, why_no_effort
from codabot.tasks.agents import ACP_AGENTS, BUILT_IN_AGENTS, PACKAGED_AGENTS, RESERVED_NAMES


class SlackSettings(Section):
    owner: SlackUser | None = None
    """Your member ID. With no owner, nobody may do anything from Slack."""
    allowed_users: Annotated[list[SlackUser], OneOrMany] = []
    """Who else may ask for work and decide on it."""
    approvers: Annotated[list[SlackUser], OneOrMany] | None = None
    """If set, only these of the people above may approve a plan or allow a command."""
    command: str = "/coda"
    """The slash command, as named in your Slack app."""
    channel: SlackChannel | None = None
    """Where cards go for tasks that began outside Slack. The default is the owner's DM."""

    @field_validator("command")
    @classmethod
    def _slash_command(cls, value: str) -> str:
        if not re.fullmatch(r"/[a-z0-9_-]{1,31}", value := "/" + value.strip().lstrip("/").lower()):
            raise ValueError("a command is a slash and up to 31 letters, digits, `-` or `_`")
        return value


class Route(Section):
    agent: WrittenAgentName
    """An agent's name, such as `claude`, `codex` or `goose`; or `other`: one that doesn't do Work."""
    model: str | None = Field(default=None, pattern=MODEL_NAME)
    """The model to ask that agent for. The default is the agent's own."""
    effort: Annotated[str, AnyCase] | None = None
    """How hard it thinks: `low`, `medium`, `high`, `xhigh` or `max`, and for Codex `minimal` or `ultra`.
    The default is the agent's own."""

    @model_validator(mode="after")
    def _known_effort(self) -> Self:
        agent = None if self.agent == "other" else self.agent
        if self.effort is not None and (why := why_no_effort(self.effort, agent)):
            raise error_at(("effort",), why)
        return self

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"agent": value} if isinstance(value, str) else value


class Routing(Section):
    plan: Route | None = None
    """Who plans, brainstorms and answers questions. The default is `claude`."""
    work: Route | None = None
    """Who changes the code. The default is `codex`."""
    review: Route | None = None
    """Who reviews. The default is `other`."""
    compound: Route | None = None
    """Who writes the solution note. The default is `claude`."""

    @property
    def names(self) -> set[str]:
        """The agents that it names."""
        return {route.agent for _, route in self if route} - {"other"}

    def check_names(self, defined: Collection[str]) -> None:
        for step, route in self:
            if route and route.agent != "other" and (why := why_unknown(route.agent, defined)):
                raise error_at(("routing", step, "agent"), why)


class TimeLimits(Section):
    plan: Duration = timedelta(minutes=20)
    """For one Plan, brainstorm or question run."""
    work: Duration = timedelta(hours=1)
    """For one Work run."""
    review: Duration = timedelta(minutes=20)
    """For one Review run."""
    compound: Duration = timedelta(minutes=10)
    """For one run of the note step."""
    setup: Duration = timedelta(minutes=20)
    """For each `setup` command."""
    check: Duration = timedelta(minutes=20)
    """For each check."""
    silence: Duration = timedelta(minutes=15)
    """How long an agent may print nothing before it counts as stalled."""
    git: Duration = timedelta(minutes=2)
    """For a fetch, a push or a signed commit."""


class Sandbox(Section):
    writable: Annotated[list[UserPath], OneOrMany] = []
    """Folders, such as package caches, that Work and the `strict` sandbox may also write to."""
    network: bool = False
    """Whether Work's commands may use the network."""


class AgentSettings(Section):
    routing: Routing = Field(default_factory=Routing)
    max_parallel: int = Field(default=2, ge=1, le=64)
    """How many tasks run at once, over all repos."""
    allowed_commands: Words = []
    """Commands that Claude Code may run, with any arguments, where it has no sandbox."""
    permissions: Annotated[Literal["ask", "deny"], AnyCase] = "ask"
    """What happens when Claude Code wants any other command: `ask` a person, or `deny` it."""
    sandbox: Sandbox = Field(default_factory=Sandbox)
    mcp_servers: Words = []
    """The names of the MCP servers, yours or a project's, that agents get."""
    retry_delay: Duration = timedelta(seconds=30)
    """The pause before a run that hit a temporary error is tried again."""
    on_usage_limit: Literal["wait", "switch"] | list[str] = "wait"
    """`wait` for the limit to reset, `switch` to another agent, or a list of the agents that take over in
    turn, such as `[claude, codex, goose]`."""
    acp: dict[WrittenAgentName, AcpAgentSettings] = Field(default_factory=dict)
    """Agents that speak the Agent Client Protocol, by name: your own, or changes to a built-in one."""

    @model_validator(mode="after")
    def _known_agents(self) -> Self:
        for name, agent in self.acp.items():
            if name in (*PACKAGED_AGENTS, *RESERVED_NAMES):
                raise error_at(("acp", name), "that name is taken; choose another")
            if not agent.command and name not in ACP_AGENTS:
                raise error_at(("acp", name), "it needs a `command`, such as [my-agent, --acp]")
        self.routing.check_names(self.acp)
        for name in self.on_usage_limit if isinstance(self.on_usage_limit, list) else ():
            if why := why_unknown(name, self.acp):
                raise error_at(("on_usage_limit",), f"write `wait`, `switch` or a list of agents: {why}")
        return self

    @field_validator("on_usage_limit", mode="before")
    @classmethod
    def _word_or_agents(cls, value: Any) -> Any:
        written = value if isinstance(value, list) else str(value).split(",")
        words = [str(word).strip().lower() for word in written]
        return words[0] if words in (["wait"], ["switch"]) else words


class Budget(Section):
    dollars: float | None = Field(default=None, gt=0)
    """Counts only where the agent reports dollars, which Claude Code does."""
    tokens: int | None = Field(default=None, gt=0)
    """Input, output and cached tokens, from both agents."""


class Budgets(Section):
    task: Budget = Field(default_factory=Budget)
    day: Budget = Field(default_factory=Budget)


class ServedRepo(Section):
    path: UserPath
    """The repo's checkout."""
    channels: Annotated[list[SlackChannel], OneOrMany] = []
    """Requests made in these channels go to this repo."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class GitSettings(Section):
    sign: bool | None = None
    """Whether codabot signs its commits. The default follows `commit.gpgsign`."""


class GitHubSettings(Section):
    api_url: Address = "https://api.github.com"
    """For GitHub Enterprise Server: `https://HOST/api/v3`. The token is sent nowhere else."""
    poll: Duration = Field(default=timedelta(minutes=1), gt=timedelta())
    """How often open pull requests are looked at."""

    @field_validator("api_url")
    @classmethod
    def _api_of_site(cls, value: str) -> str:
        """People give the address that they browse."""
        scheme, _, rest = value.partition("://")
        if "/" in rest or rest.startswith("api."):
            return value
        return (
            f"{scheme}://api.{rest}"
            if rest == "github.com" or rest.endswith(".ghe.com")
            else f"{value}/api/v3"
        )


class GiteaSettings(Section):
    url: Address | None = None
    """The address of your Gitea or Forgejo, such as `https://codeberg.org`. The token goes nowhere else."""
    poll: Duration = Field(default=timedelta(minutes=1), gt=timedelta())
    """How often open pull requests there are looked at."""

    @field_validator("url")
    @classmethod
    def _site_of_api(cls, value: str | None) -> str | None:
        return value and value.removesuffix("/api/v1")


class WebSettings(Section):
    port: int = Field(default=7717, ge=0, le=65535)
    """The page's port on 127.0.0.1. 0 picks a free one."""


class UserSettings(Section):
    slack: SlackSettings = Field(default_factory=SlackSettings)
    agents: AgentSettings = Field(default_factory=AgentSettings)
    sandbox: Annotated[Literal["guard", "strict", "off"], AnyCase] = "guard"
    """For `setup` and checks here: `guard` lets each repo choose, `strict` holds for all, `off` is none."""
    time_limits: TimeLimits = Field(default_factory=TimeLimits)
    budgets: Budgets = Field(default_factory=Budgets)
    quiet_hours: QuietHours = Field(default_factory=QuietHours)
    digest: Digest = Field(default_factory=Digest)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    repos: Annotated[list[ServedRepo], OneOrMany] = []
    """Repos that the bot serves besides the one it was started in."""
    hooks: dict[str, Words] = Field(default_factory=dict)
    """Event types, or `*`, mapped to commands that get the event as JSON on stdin."""
    keep_awake: bool = True
    """Keep the machine from idle sleep while work is running or due."""
    git: GitSettings = Field(default_factory=GitSettings)
    github: GitHubSettings = Field(default_factory=GitHubSettings)
    gitea: GiteaSettings = Field(default_factory=GiteaSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    transcripts: TranscriptSettings = Field(default_factory=TranscriptSettings)
    s3: S3Settings | None = None
    workers: WorkerSettings | None = None
    trackers: TrackerHosts = Field(default_factory=TrackerHosts)

    @model_validator(mode="after")
    def _known_worker_agents(self) -> Self:
        for name in self.workers.agents if self.workers else ():
            if why := why_unknown(name, self.agents.acp):
                raise error_at(("workers", "agents"), why)
        return self


class RepoAgentSettings(Section):
    routing: Routing = Field(default_factory=Routing)

    @model_validator(mode="before")
    @classmethod
    def _defines_no_agent(cls, value: Any) -> Any:
        if isinstance(value, dict) and "acp" in value:
            own = paths.from_home(paths.user_settings_file())
            raise error_at(("acp",), f"a repo can't define an agent; move this to your own settings, {own}")
        return value

    @model_validator(mode="after")
    def _known_agents(self) -> Self:
        """A repo may name an agent that the user has defined."""
        if not self.routing.names.issubset(BUILT_IN_AGENTS):
            self.routing.check_names(files.load(paths.user_settings_file(), UserSettings).agents.acp)
        return self


class CheckSetting(Section):
    run: str = Field(pattern=r"\S")
    """The command. A check with no `paths` may be written as its command alone."""
    paths: Words = []
    """The files that it covers, in gitignore's syntax. It then runs only if one of them changed."""

    @model_validator(mode="before")
    @classmethod
    def _command_alone(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1 and " " in next(iter(value)):
            raise ValueError("expected text; put quotes around text that has `: ` in it")
        return {"run": value} if isinstance(value, str) else value

    @field_validator("paths")
    @classmethod
    def _patterns(cls, value: list[str]) -> list[str]:
        from pathspec import GitIgnoreSpec

        patterns = [re.sub(r"^(!?)\./", r"\1/", pattern.strip()) for pattern in value]
        for pattern in patterns:
            if re.search(r"\\\w|\{.*,.*\}|,\s|(^|/)\.\.(/|$)", pattern):
                raise ValueError(f"`{pattern}` is not a gitignore pattern; list each like services/api/")
        if patterns and not any(pattern.include for pattern in GitIgnoreSpec.from_lines(patterns).patterns):
            raise ValueError("these patterns match no file; list what the check covers, like services/api/")
        return patterns

    def covered(self, files: Iterable[str]) -> list[str]:
        """Those of the files that this check covers."""
        from pathspec import GitIgnoreSpec

        spec = GitIgnoreSpec.from_lines(self.paths or ["*"])
        return [file for file in files if spec.match_file(file)]


class CommitSettings(Section):
    subject: str = ""
    """The subject of codabot's own commits, such as `"{type}(coda): {text} [{issue}]"`. See commits.md."""
    issue: str = ""
    """The issue key for commits of a task that has none."""
    sign_off: bool | None = None
    """Whether codabot adds your `Signed-off-by`. The default follows the repo's history and its hook."""

    @field_validator("subject")
    @classmethod
    def _template(cls, value: str) -> str:
        rest = re.sub(r"\{(type|text|Text|issue)\}", "", value)
        if value and ("{text}" not in value.lower() or re.search(r"[{}]", rest)):
            raise ValueError(
                "a subject has {text} or {Text}, may have {type} and {issue}, and no other braces"
            )
        return value


class LandingSettings(Section):
    method: Annotated[Literal["squash", "merge", "rebase"] | None, AnyCase] = None
    """How a task lands: `squash`, `merge` or `rebase`. The default follows the base's history."""


class RepoSettings(Section):
    base_branch: str | None = Field(default=None, pattern=r"^[^-\s]\S*$")
    """The branch that tasks start from. The default is the remote's, or else `main` or `master`."""
    branch: str = Field(default="coda/{id}", pattern=r"^[\w./-]*\{id\}[\w./-]*$")
    """The name of a task's branch."""
    setup: Words = []
    """Commands run once in a worktree, before Work."""
    checks: list[CheckSetting] = []
    """Commands that must pass before Review."""
    git_hooks: bool = False
    """Run the repo's `pre-commit` and `commit-msg` hooks in the sandbox, as checks."""
    commits: CommitSettings = Field(default_factory=CommitSettings)
    sandbox: Annotated[Literal["guard", "strict"], AnyCase] = "guard"
    """How `setup` and the checks are confined: `guard` or `strict`."""
    proof: bool = True
    """Run the checks with a change's tests and without the rest of it. Turn it off for a slow suite."""
    test_files: Words = []
    """More patterns for test files, in gitignore's syntax. `!` marks a file as no test."""
    parallel_checks: bool = False
    """Let several tasks run this repo's checks at once."""
    fix_rounds: int = Field(default=2, ge=0, le=20)
    """How often failed checks or P1 findings go back to Work before the task is blocked."""
    pull_request: bool = False
    """Push each finished branch, open a draft pull request, and land through that."""
    auto_fix_rounds: int = Field(default=0, ge=0, le=20)
    """How many failed CI runs, conflicts or reviews on a pull request are fixed without asking."""
    landing: LandingSettings = Field(default_factory=LandingSettings)
    agents: RepoAgentSettings = Field(default_factory=RepoAgentSettings)
    time_limits: TimeLimits = Field(default_factory=TimeLimits)
    knowledge: KnowledgeSettings = Field(default_factory=KnowledgeSettings)
    tracker: TrackerSettings | None = None

    @field_validator("checks", mode="before")
    @classmethod
    def _one_check(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | dict) else value

    @property
    def check_commands(self) -> list[str]:
        """Every check's command, whatever it covers."""
        return [check.run for check in self.checks]
