"""From lines of the stream, or rows of a transcript, to events. Nothing here trusts a type."""

from collections.abc import Iterable, Iterator
from typing import Any

from claude_runner.claude import events as ev
from claude_runner.claude.jsonl import UNREADABLE, mapping, parse, text
from claude_runner.runs.files import Json

# Most of a stream is these, and only their arrival matters. Any other spelling is parsed.
CONTENT_PREFIXES = (
    b'{"type":"stream_event","event":{"type":"content_block_delta"',
    b'{"type": "stream_event", "event": {"type": "content_block_delta"',
    b'{"type":"system","subtype":"thinking_tokens"',
)
_STREAM_EVENTS = {
    "message_start": ev.MESSAGE_STARTED,
    "message_stop": ev.MESSAGE_ENDED,
    "message_delta": ev.CONTENT,
    "content_block_start": ev.CONTENT,
    "content_block_delta": ev.CONTENT,
    "content_block_stop": ev.CONTENT,
}
_STATUSES = {"requesting": ev.REQUESTING, "compacting": ev.COMPACTING, "": ev.STATUS_CLEARED}
_TASK_ENDINGS = {"completed": "completed", "failed": "failed", "killed": "stopped"}
_USAGE = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def _sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e14 else None


def _whole(value: Any) -> int | None:
    return None if _number(value) is None else int(value)


def decode_lines(lines: Iterable[bytes]) -> Iterator[ev.Event]:
    """The events of some lines. A series of deltas may come as a single one."""
    in_series = False
    for line in lines:
        if not line.startswith(CONTENT_PREFIXES):
            in_series = False
            yield from [ev.LINE_LOST] if line is UNREADABLE else decode(parse(line))
        elif not in_series:
            in_series = True
            yield ev.CONTENT


def decode(row: Json) -> Iterable[ev.Event]:
    match row.get("type"):
        case "assistant" if isinstance(row.get("message"), dict):
            return _assistant(row)
        case "user":
            return _user(row)
        case "stream_event":
            mark = _STREAM_EVENTS.get(text(mapping(row.get("event")).get("type")))
            return [ev.CONTENT if by_subagent(row) else mark] if mark else []
        case "system":
            event = _system(row)
            return [event] if event else []
        case "result" if isinstance(row.get("subtype"), str) or row.get("is_error") is True:
            return [_result(row)]
        case "rate_limit_event":
            info = mapping(row.get("rate_limit_info"))
            status, kind = text(info.get("status")), text(info.get("rateLimitType"))
            resets_at = _number(info.get("resetsAt"))
            return [ev.RateLimit(status, kind, resets_at if (resets_at or 0) < 1e11 else None)]
    return []


def by_subagent(row: Json) -> bool:
    return bool(row.get("parent_tool_use_id") or row.get("isSidechain"))


def _blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in _sequence(content) if isinstance(block, dict)]


def _text_of(blocks: list[Json]) -> str:
    return "".join([text(block.get("text")) for block in blocks if block.get("type") == "text"])


def _assistant(row: Json) -> list[ev.Event]:
    message, nested = mapping(row.get("message")), by_subagent(row)
    blocks = _blocks(message.get("content"))
    if row.get("error") or row.get("isApiErrorMessage"):
        return [ev.ApiFailed(_text_of(blocks), text(row.get("error")), nested)]
    if mapping(row.get("local_command_outcome")).get("kind") == "failed":
        return [ev.ApiFailed(_text_of(blocks), ev.COMMAND_FAILED, nested)]
    identifier, model = text(message.get("id")), text(message.get("model"))
    ends_turn = message.get("stop_reason") == "end_turn"
    events: list[ev.Event] = [ev.Said(_text_of(blocks), identifier, model, nested, ends_turn)]
    for block in blocks:
        if block.get("type") == "tool_use":
            name, arguments = text(block.get("name")), mapping(block.get("input"))
            events.append(ev.ToolCalled(text(block.get("id")), name, arguments, nested))
    return events


def _user(row: Json) -> list[ev.Event]:
    blocks = _blocks(mapping(row.get("message")).get("content"))
    milliseconds = _number(mapping(row.get("tool_use_result")).get("scheduledFor"))
    returns: list[ev.Event] = [
        ev.ToolReturned(
            text(block.get("tool_use_id")),
            block.get("is_error") is True,
            _text_of(_blocks(block.get("content"))),
            milliseconds / 1000 if milliseconds else None,
        )
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    return returns or [ev.Prompted("" if row.get("isMeta") else _text_of(blocks), by_subagent(row))]


def _system(row: Json) -> ev.Event | None:
    def field(name: str) -> str:
        return text(row.get(name))

    match subtype := field("subtype"):
        case "init":
            described = map(field, ("session_id", "model", "permissionMode", "claude_code_version"))
            session_id, model, mode, version = described
            return ev.TurnStarted(session_id, model, mode, version, bool(row.get("mcp_servers")))
        case "status":
            return None if by_subagent(row) else _STATUSES.get(field("status"))
        case "thinking_tokens" | "task_progress" | "hook_progress" | "compact_boundary":
            return ev.CONTENT
        case "hook_started" | "hook_response":
            return ev.Hook(field("hook_id"), field("hook_name"), subtype == "hook_started")
        case "api_retry":
            return ev.Retrying(_whole(row.get("error_status")), field("error"))
        case "model_fallback":
            return ev.ModelChanged(field("original_model"), field("fallback_model"))
        case "permission_denied":
            by_rule = field("decision_reason_type") in ("rule", "hook")
            return ev.ToolDenied(field("tool_use_id"), field("tool_name"), by_rule)
        case "task_started":
            return _task(row, row.get("is_backgrounded") is True)
        case "task_updated":
            ending = _TASK_ENDINGS.get(text(mapping(row.get("patch")).get("status")))
            return ev.TaskEnded(field("task_id"), ending, "") if ending else ev.CONTENT
        case "task_notification":
            status = field("status") or "completed"
            # A stopped task's summary is only its description.
            return ev.TaskEnded(field("task_id"), status, field("summary") * (status != "stopped"))
        case "background_tasks_changed":
            tasks = _sequence(row.get("tasks"))
            return ev.BackgroundTasks(tuple(_task(mapping(task), True) for task in tasks))
    return None


def _task(row: Json, in_background: bool) -> ev.TaskStarted:
    return ev.TaskStarted(
        id=text(row.get("task_id")),
        is_agent=row.get("task_type") in ("local_agent", "local_workflow"),
        description=text(row.get("description")),
        agent_type=text(row.get("subagent_type") or row.get("workflow_name")),
        tool_use_id=text(row.get("tool_use_id")),
        in_background=in_background,
        nested=bool(row.get("parent_task_id")),
    )


def _result(row: Json) -> ev.Result:
    cost, usage = None, None
    if isinstance(share := row.get("model_usage_since_last_result"), dict):
        models = [mapping(model) for model in share.values()]
        cost = sum(_number(model.get("costUSD")) or 0 for model in models)
        usage = {
            ours: sum(_whole(model.get(theirs)) or 0 for model in models)
            for ours, theirs in _USAGE.items()
        }
    elif own := mapping(row.get("usage")):
        usage = {name: _whole(own.get(name)) or 0 for name in _USAGE}
    subtype = text(row.get("subtype"))
    killed = mapping(mapping(row.get("subagent_stats")).get("killed"))
    return ev.Result(
        subtype=subtype,
        is_error=bool(row.get("is_error")) or subtype != "success",
        text=text(row.get("result")),
        errors=" ".join(map(text, _sequence(row.get("errors")))),
        api_status=_whole(row.get("api_error_status")),
        num_turns=_whole(row.get("num_turns")),
        local_command=text(row.get("local_command")),
        structured_output=row.get("structured_output"),
        denials=[it for it in _sequence(row.get("permission_denials")) if isinstance(it, dict)],
        subagents_killed=bool(_number(killed.get("system"))),
        cost=cost,
        usage=usage,
        session_cost=_number(row.get("total_cost_usd")),
    )
