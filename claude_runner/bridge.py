"""The flags and the reply of the common JSON bridge scripts, in terms of an ordinary run."""

import os

from claude_runner.api import Run
from claude_runner.claude.authority import least_authority
from claude_runner.claude.sessions import CONFIG_VARIABLE, config_directory, latest_session_id
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.starting.request import Request

# Those scripts' callers give every flag on every call. A turn keeps only its place and its fences.
_INHERITED = ("workspace", "worktree", "run_root", "claude_bin", "disallowed_tools", "write_scope")
_ALWAYS = (
    *("SESSION_ID", "agent_messages", "model", "subtype"),
    *("total_cost_usd", "usage", "num_turns", "run_dir"),
)


def bridge_request(
    options: Json,
    *,
    full_access: bool | None,
    resume: str | None,
    latest: bool,
    fork: bool,
    session_id: str | None,
) -> Request:
    options = {"step_mode": "auto", **options}
    if full_access:
        options.setdefault("permission_mode", "bypassPermissions")
    if full_access is not None:
        options.setdefault("read_only", not full_access)
    if latest and resume:
        raise Refusal("--continue and --SESSION_ID contradict each other")
    if latest:
        workspace = os.path.realpath(options.setdefault("workspace", os.getcwd()))
        resume = latest_session_id(config_directory(os.environ.get(CONFIG_VARIABLE)), workspace)
        if not resume:
            raise Refusal(f"--continue: there is no session in {workspace}")
    if fork and not resume:
        raise Refusal("--fork-session needs --SESSION_ID or --continue")
    if session_id and resume and not fork:
        raise Refusal("--session-id names a new session; with --SESSION_ID, add --fork-session")
    mode = "resume" if resume else "run"
    return Request(
        mode,
        least_authority(options),
        session=resume or None,
        fork=fork,
        session_id=session_id,
        inherits=_INHERITED,
    )


def failure(error: str) -> Json:
    return {"success": False, **dict.fromkeys(_ALWAYS), "agent_messages": "", "error": error}


def reply(status: Json, *, all_messages: bool) -> Json:
    success = status["state"] == "finished"
    answer = {
        "success": success,
        "SESSION_ID": status["session_id"],
        "agent_messages": status["result"] or "",
        "model": status["routing"]["resolved_model"],
        "subtype": status["result_subtype"],
        "total_cost_usd": status["cost_usd"],
        "usage": status["usage"],
        "num_turns": status["num_turns"],
        "run_dir": status["run_dir"],
    }
    where_they_apply = {
        "error": not success and status["message"],
        "is_error": not success,
        "reason": status["reason"],
        "tools_used": sum((status["tool_counts"] or {}).values()),
        "rate_limited": status["reason"] == "rate_limited",
        **{
            it: status[it]
            for it in ("tools_failed", "tool_counts", "permission_denials", "warnings")
        },
    }
    answer |= {name: value for name, value in where_they_apply.items() if value}
    if status["structured_output"] is not None:
        answer["structured_output"] = status["structured_output"]
    if all_messages and status["reason"] != "storage_error":
        events = Run(status["run_dir"]).events()
        answer["all_messages"] = [it for it in events if it.get("type") != "stream_event"]
    return answer
