"""`bridge`."""

import argparse

from claude_runner.bridge import bridge_request, failure, reply
from claude_runner.cli import console
from claude_runner.cli.parsing import Parser, given_options
from claude_runner.cli.starting import supervise
from claude_runner.runs.errors import Refusal
from claude_runner.runs.verdicts import EXIT_REFUSED
from claude_runner.starting.preparing import prepare

_OPTIONS = (
    *("prompt", "prompt_file", "workspace", "model", "effort", "agent", "permission_mode"),
    *("read_only", "tools", "allowed_tools", "disallowed_tools", "add_dir", "json_schema"),
    *("max_turns", "max_budget_usd", "no_session_persistence", "step_mode", "max_steps"),
    *("timeout", "stall_timeout", "run_root", "claude_bin"),
)
_ALIASES = {
    "prompt": ["--PROMPT", "--prompt"],
    "workspace": ["--cd"],
    "timeout": ["--timeout", "--timeout-s"],
}
_CLAUDE_SWITCHES = ("--bare", "--safe-mode")
_CLAUDE_VALUES = (
    *("--system-prompt", "--system-prompt-file", "--append-system-prompt"),
    *("--append-system-prompt-file", "--mcp-config", "--settings", "--agents"),
)


def bridge_command(arguments: list[str]) -> int:
    try:
        parsed, unknown = _parser().parse_with_claude_flags(arguments)
        parsed.claude_flags += _claude_flags(parsed)
        request = bridge_request(
            given_options(parsed, unknown),
            full_access=parsed.full_access,
            resume=parsed.SESSION_ID,
            latest=parsed.latest,
            fork=parsed.fork_session,
            session_id=parsed.session_id,
        )
        plan = prepare(request)
    except (Refusal, OSError) as refusal:
        console.out_json(failure(str(refusal)))
        return EXIT_REFUSED
    status = supervise(plan, quiet=not parsed.verbose)
    console.out_json(reply(status, all_messages=parsed.return_all_messages))
    return int(status["exit_code"])


def _parser() -> Parser:
    parser = Parser(
        "bridge", "--PROMPT TEXT [options]", '--cd ~/app --PROMPT "Explain src/cart.py"'
    )
    parser.add_options(_OPTIONS, _ALIASES)
    parser.add_argument("--SESSION_ID", metavar="ID", help="resume this session")
    parser.add_argument("--session-id", metavar="UUID", help="the id for a new session")
    help = "resume the directory's latest session"
    parser.add_argument("--continue", dest="latest", action="store_true", help=help)
    parser.add_switch("--fork-session", "branch the resumed session")
    either = argparse.BooleanOptionalAction
    parser.add_argument("--full-access", action=either, help="bypassPermissions, or read-only")
    parser.add_argument("--extended-thinking", action=either, help="default: as configured")
    formats = ("text", "json", "stream-json")
    parser.add_argument("--output-format", choices=formats, help="the reply is the same for each")
    parser.add_switch("--return-all-messages", "add the stream's messages as all_messages")
    parser.add_switch("--verbose", "progress on standard error")
    for name in _CLAUDE_SWITCHES:
        parser.add_argument(name, dest=name, action="store_true", help="Claude's own")
    for name in _CLAUDE_VALUES:
        parser.add_argument(name, dest=name, metavar="VALUE", action="append", help="Claude's own")
    return parser


def _claude_flags(parsed: argparse.Namespace) -> list[str]:
    given = vars(parsed)
    flags = [name for name in _CLAUDE_SWITCHES if given[name]]
    flags += [word for name in _CLAUDE_VALUES for it in given[name] or () for word in (name, it)]
    if parsed.extended_thinking is not None:
        flags += ["--thinking", "adaptive" if parsed.extended_thinking else "disabled"]
    return flags
