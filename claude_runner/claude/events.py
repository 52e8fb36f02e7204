"""What the stream and the transcripts can tell us, free of their JSON."""

from typing import Any, NamedTuple

from claude_runner.runs.files import Json


class Mark(NamedTuple):
    """An event with nothing to it but its name."""

    name: str


# Work that matters only as progress: deltas, thinking, a task's step.
CONTENT = Mark("content")
REQUESTING = Mark("requesting")
MESSAGE_STARTED = Mark("message started")
MESSAGE_ENDED = Mark("message ended")
COMPACTING = Mark("compacting")
STATUS_CLEARED = Mark("status cleared")
LINE_LOST = Mark("line lost")


class TurnStarted(NamedTuple):
    session_id: str
    model: str
    permission_mode: str
    cli_version: str
    has_mcp_servers: bool


class Prompted(NamedTuple):
    text: str
    by_subagent: bool


class Said(NamedTuple):
    text: str
    message_id: str
    model: str
    by_subagent: bool
    # Known in transcripts only.
    ends_turn: bool


# The error of a slash command that failed before it reached the model.
COMMAND_FAILED = "command_failed"


class ApiFailed(NamedTuple):
    """An error that the CLI dresses as an assistant message."""

    text: str
    error: str
    by_subagent: bool


class ToolCalled(NamedTuple):
    id: str
    name: str
    arguments: Json
    by_subagent: bool


class ToolReturned(NamedTuple):
    id: str
    failed: bool
    text: str
    # Epoch seconds, if the tool scheduled a wake-up.
    wakes_at: float | None


class ToolDenied(NamedTuple):
    id: str
    name: str
    by_rule: bool


class TaskStarted(NamedTuple):
    id: str
    is_agent: bool
    description: str
    agent_type: str
    tool_use_id: str
    in_background: bool
    nested: bool


class TaskEnded(NamedTuple):
    id: str
    # completed, failed or stopped
    status: str
    report: str


class BackgroundTasks(NamedTuple):
    tasks: tuple[TaskStarted, ...]


class Hook(NamedTuple):
    id: str
    name: str
    running: bool


class Retrying(NamedTuple):
    status: int | None
    error: str


class RateLimit(NamedTuple):
    status: str
    kind: str
    resets_at: float | None


class ModelChanged(NamedTuple):
    original: str
    fallback: str


class Result(NamedTuple):
    subtype: str
    is_error: bool
    text: str
    errors: str
    api_status: int | None
    num_turns: int | None
    # A slash command that the CLI ran by itself, such as `compact`.
    local_command: str
    structured_output: Any
    denials: list[Json]
    subagents_killed: bool
    # This result's own share, subagents included, if the CLI says.
    cost: float | None
    usage: dict[str, int] | None
    session_cost: float | None

    @property
    def is_real(self) -> bool:
        """A resumed session may open with an empty success that answers nothing."""
        answered = self.text or self.local_command or self.structured_output is not None
        return bool(self.is_error or answered or self.num_turns != 0)


Event = (
    Mark
    | TurnStarted
    | Prompted
    | Said
    | ApiFailed
    | ToolCalled
    | ToolReturned
    | ToolDenied
    | TaskStarted
    | TaskEnded
    | BackgroundTasks
    | Hook
    | Retrying
    | RateLimit
    | ModelChanged
    | Result
)

_TELLING_ARGUMENTS = ("command", "file_path", "pattern", "url", "query", "description", "skill")


def describe_call(call: ToolCalled) -> str:
    for name in _TELLING_ARGUMENTS:
        if isinstance(argument := call.arguments.get(name), str):
            return f"{call.name}: {argument[:2000]}"
    return call.name
