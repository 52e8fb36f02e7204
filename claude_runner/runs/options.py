"""Every run option, declared once.

The flag, the batch key, the Python keyword and its type, the environment default and what a
continuation inherits all come from the declaration in `Options`.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict

from claude_runner.runs import values
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json

PathLike = str | os.PathLike[str]
Seconds = float | str
Words = str | Sequence[str]
Paths = PathLike | Sequence[PathLike]


class Option(NamedTuple):
    help: str
    read: values.Reader = values.switch
    metavar: str | None = None
    default: Any = None
    variable: str | None = None
    repeatable: bool = False
    negatable: bool = False
    inherited: bool = True
    # Passed to Claude under the same name.
    forwarded: bool = False


def _limit(
    name: str, default: float | None, help: str, read: values.Reader = values.seconds
) -> Option:
    return Option(help, read, "TIME", default, f"CLAUDE_{name}_SECONDS")


def _claude(help: str, metavar: str, read: values.Reader = values.word) -> Option:
    return Option(help, read, metavar, forwarded=True)


def _rules(help: str) -> Option:
    return Option(help, values.text, "RULES", repeatable=True, forwarded=True)


def _per_call(help: str, metavar: str | None = None, read: values.Reader = values.switch) -> Option:
    return Option(help, read, metavar, inherited=False)


_MODES = values.one_of(
    "auto", "acceptEdits", "dontAsk", "manual", "default", "plan", "bypassPermissions"
)


class Options(TypedDict, total=False):
    """None means not given."""

    prompt: Annotated[
        str | None, _per_call("the task; - reads standard input", "TEXT", lambda text: text)
    ]
    prompt_file: Annotated[
        PathLike | None, _per_call("a file that holds the task", "PATH", values.path)
    ]
    workspace: Annotated[
        PathLike | None,
        Option("where Claude works (default: here)", values.path, "DIR", default="."),
    ]
    base: Annotated[
        str | None, _per_call("point Claude at the change since REF", "REF", values.word)
    ]
    name: Annotated[str | None, _per_call("a label for listings", "NAME", values.text)]
    run_root: Annotated[
        PathLike | None,
        Option("where run directories go", values.path, "DIR", variable="CLAUDE_RUNS_DIR"),
    ]
    run_dir: Annotated[
        PathLike | None, _per_call("this exact directory, new or empty", "DIR", values.path)
    ]
    run_dir_file: Annotated[
        PathLike | None,
        _per_call("a file that receives the run directory's path", "PATH", values.path),
    ]
    dry_run: Annotated[
        bool | None, _per_call("write the directory and command.txt, send no prompt")
    ]

    model: Annotated[str | None, _claude("default: the configured model", "MODEL")]
    effort: Annotated[str | None, _claude("default: the configured effort", "LEVEL")]
    agent: Annotated[str | None, _claude("the agent to run as", "NAME")]
    tools: Annotated[Words | None, _rules("the built-in tools that exist for this run")]
    no_tools: Annotated[bool | None, Option("no built-in tools at all")]
    allowed_tools: Annotated[Words | None, _rules("tool rules that need no approval")]
    disallowed_tools: Annotated[Words | None, _rules("tool rules that are always denied")]
    add_dir: Annotated[
        Paths | None,
        Option("another directory to reach", values.path, "DIR", repeatable=True, forwarded=True),
    ]
    max_turns: Annotated[int | None, _claude("fail after this many turns", "N", values.count)]
    max_budget_usd: Annotated[
        float | None, _claude("fail after this much spend", "USD", values.dollars)
    ]
    json_schema: Annotated[
        str | Json | None,
        _claude("require structured output of this schema", "JSON", values.schema),
    ]
    no_session_persistence: Annotated[
        bool | None, Option("save no session, so none can be continued", forwarded=True)
    ]

    permission_mode: Annotated[
        str | None,
        _claude("default: auto, or dontAsk with --read-only or --write-scope", "MODE", _MODES),
    ]
    read_only: Annotated[
        bool | None, Option("Claude can read and search, not write", negatable=True)
    ]
    write_scope: Annotated[
        Paths | None,
        Option(
            "allow edits only under PATH, taken from the workspace",
            values.path,
            "PATH",
            repeatable=True,
        ),
    ]
    no_write_scope: Annotated[
        bool | None, _per_call("drop the write scope that would be inherited")
    ]

    stall_timeout: Annotated[
        Seconds | None, _limit("STALL_TIMEOUT", 300, "quiet allowed; 0 is no limit")
    ]
    busy_timeout: Annotated[
        Seconds | None,
        _limit("BUSY_TIMEOUT", None, "quiet allowed during a tool (default: 3 x stall)"),
    ]
    report_timeout: Annotated[
        Seconds | None,
        _limit("REPORT_TIMEOUT", 90, "quiet allowed with a subagent's report unread"),
    ]
    timeout: Annotated[Seconds | None, _limit("TIMEOUT", 2700, "deadline for the whole run")]
    term_grace: Annotated[Seconds | None, _limit("TERM_GRACE", 5, "time between TERM and KILL")]
    preflight_timeout: Annotated[
        Seconds | None,
        _limit("PREFLIGHT_TIMEOUT", 8, "time for the sign-in check", values.positive_seconds),
    ]
    heartbeat: Annotated[
        Seconds | None,
        _limit("HEARTBEAT", 15, "how often a quiet status is refreshed", values.positive_seconds),
    ]

    verify: Annotated[
        str | None,
        Option("a shell command that must pass after Claude succeeds", values.text, "CMD"),
    ]
    worktree: Annotated[bool | None, Option("work in a git worktree of its own", negatable=True)]
    step_mode: Annotated[
        str | None,
        Option(
            "one turn per process, for gateways that reject tool loops",
            values.one_of("off", "on", "auto"),
            "off|on|auto",
            default="off",
        ),
    ]
    max_steps: Annotated[
        int | None, Option("the most steps in step mode", values.count, "N", default=64)
    ]
    leave_processes: Annotated[
        bool | None, Option("let daemons outlive a run that finished", negatable=True)
    ]
    claude_bin: Annotated[
        PathLike | None, Option("the Claude Code CLI", values.path, "PATH", "claude", "CLAUDE_BIN")
    ]
    claude_flags: Annotated[
        Sequence[str] | None,
        Option("flags for Claude itself", values.text, "FLAG", repeatable=True),
    ]


OPTIONS: dict[str, Option] = {
    name: declaration.__metadata__[0] for name, declaration in Options.__annotations__.items()
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_value(label: str, read: values.Reader, value: Any) -> Any:
    try:
        return read(value)
    except ValueError as error:
        raise Refusal(f"{label}: {error}") from None


def read_option(name: str, value: Any, label: str, origin: str) -> Any:
    """The checked value. Relative paths are taken from the directory `origin`."""
    if name not in OPTIONS:
        from difflib import get_close_matches

        guess = "".join(f"; did you mean {it}?" for it in get_close_matches(name, OPTIONS, 1))
        raise Refusal(f"{label}: no such option{guess}")
    option = OPTIONS[name]

    def read(item: Any) -> Any:
        item = read_value(label, option.read, item)
        keeps_its_form = (
            name == "write_scope"
            or (name == "claude_bin" and "/" not in item)
            or (name == "prompt_file" and item == "-" and not origin)
        )
        if option.read is not values.path or keeps_its_form:
            return item
        # No normalising: `link/..` is not the directory that holds `link`.
        return os.path.join(origin, item) if origin or os.path.isabs(item) else _from_here(item)

    if option.repeatable:
        return [read(item) for item in (value if isinstance(value, list | tuple) else [value])]
    return read(value)


def _from_here(path: str) -> str:
    try:
        return os.path.join(os.getcwd(), path)
    except FileNotFoundError:
        raise Refusal(f"cannot find {path}: the current directory no longer exists") from None


def read_options(given: Mapping[str, Any]) -> Json:
    """The options that were given, checked. None means not given."""
    return {
        name: read_option(name, value, flag(name), "")
        for name, value in given.items()
        if value is not None
    }


def default_of(name: str) -> Any:
    option = OPTIONS[name]
    if option.variable and (value := os.environ.get(option.variable)):
        return read_option(name, value, f"${option.variable}", "")
    if name == "run_root":
        return os.path.join(state_home(), "runs")
    return None if option.default is None else read_option(name, option.default, flag(name), "")


def with_defaults(options: Json) -> Json:
    return {name: options[name] if name in options else default_of(name) for name in OPTIONS}


def inheritable(options: Json) -> Json:
    return {
        name: value
        for name, value in options.items()
        if name in OPTIONS and OPTIONS[name].inherited and value is not None
    }


def state_home() -> str:
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.local/state")
    return os.path.join(base, "claude-runner")
