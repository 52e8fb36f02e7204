"""A shell script in place of the CLI, for what the real one cannot be made to do."""

import json
import shlex

SIGNED_IN = """echo '{"loggedIn":true,"authMethod":"api_key"}'"""
HANG = "sleep 100"
SAVE_SESSION = (
    'mkdir -p "$PROJECT"; echo \'{"type":"user","message":{"content":"go"}}\' >> "$TRANSCRIPT"'
)


def script(steps, auth):
    return "\n".join(
        [
            "#!/bin/sh",
            f'case "$*" in *"auth status") {auth}; exit;; esac',
            'for word; do case "$last" in --resume|--session-id) SESSION=$word;; esac',
            "last=$word; done",
            'PROJECT="$HOME/.claude/projects/p"; TRANSCRIPT="$PROJECT/$SESSION.jsonl"',
            *(emit(step) if isinstance(step, dict) else step for step in steps),
        ]
    )


def line(row):
    return json.dumps(row, separators=(",", ":"))


def emit(row):
    return f"printf '%s\\n' {shlex.quote(line(row))}"


def await_file(path):
    return f"for _ in $(seq 3000); do [ -s {path} ] && break; sleep 0.02; done"


def repeat(step, times, pause=0.2):
    step = emit(step) if isinstance(step, dict) else step
    return f"for i in $(seq {times}); do {step}; sleep {pause}; done"


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


def stream(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}, "parent_tool_use_id": None}


def delta(text):
    return stream("content_block_delta", index=0, delta={"type": "text_delta", "text": text})


def assistant(*blocks, **message):
    return {"type": "assistant", "message": {"content": list(blocks), **message}}


def said(text, **message):
    return assistant({"type": "text", "text": text}, **message)


def called(key="t1", name="Bash", **arguments):
    return assistant({"type": "tool_use", "id": key, "name": name, "input": arguments})


def returned(key="t1", content="", **fields):
    block = {"type": "tool_result", "tool_use_id": key, "content": content}
    return {"type": "user", "message": {"content": [block]}, **fields}


def task_started(key="a1", kind="local_agent", **fields):
    return system("task_started", task_id=key, task_type=kind, is_backgrounded=True, **fields)


def task_ended(key="a1", status="completed", summary="the report"):
    return system("task_notification", task_id=key, status=status, summary=summary)


def result(text="done", **fields):
    base = {"type": "result", "subtype": "success", "is_error": False, "num_turns": 1}
    return {**base, "result": text, **fields}


INIT = system("init", model="claude-test")
REQUESTING = system("status", status="requesting")
PING = stream("ping")
