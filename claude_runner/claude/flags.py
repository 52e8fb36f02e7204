"""The flags that a caller passes on to Claude, and which of them cannot be."""

from collections.abc import Mapping

from claude_runner.runs.errors import Refusal

_OURS = "the runner sets it"
_NOT_HEADLESS = "it does not make a supervised run; use claude itself"
_RESUME = "use `claude-runner resume --session ID`"

BREAK_THE_CONTRACT = {
    **dict.fromkeys(("--output-format", "-o"), "use --json, or read events.jsonl"),
    "--input-format": "use --prompt or --prompt-file",
    **dict.fromkeys(("--resume", "-r", "--continue", "-c", "--from-pr", "--teleport"), _RESUME),
    **dict.fromkeys(("--resume-session-at", "--rewind-files"), _RESUME),
    "--fork-session": "use `claude-runner resume --fork`",
    "--session-id": f"{_OURS}; to go on with a session, {_RESUME}",
    **dict.fromkeys(("--bg", "--background"), "use --detach"),
    **dict.fromkeys(("--worktree", "-w", "--tmux"), "use --worktree, before the --"),
    **dict.fromkeys(("--cloud", "--remote", "--environment", "--desktop"), _NOT_HEADLESS),
    **dict.fromkeys(("--remote-control", "--help", "-h", "--version", "-v"), _NOT_HEADLESS),
    "--": "what follows it would join the prompt; use --prompt",
    # The verdict depends on knowing these.
    **{
        name: f"use {name}, before the --"
        for name in ("--permission-mode", "--json-schema", "--max-turns", "--max-budget-usd")
    },
}
# Their value is free text, which may itself look like a flag.
_TAKE_TEXT = ("--system-prompt", "--append-system-prompt", "--name", "-n")
_TAKE_NOTHING = (
    *("--bare", "--safe-mode", "--restricted", "--strict-mcp-config", "--verbose", "--no-chrome"),
    *("--print", "-p", "--dangerously-skip-permissions", "--disable-slash-commands"),
)
_DECIDE_SIGN_IN = ("--settings", "--setting-sources", "--bare", "--restricted", "--safe-mode")

Flag = list[str]


def split_flags(words: list[str]) -> list[Flag]:
    """Each flag with its values."""
    flags: list[Flag] = []
    for word in words:
        last = flags[-1] if flags else []
        if word.startswith("-") and not (len(last) == 1 and last[0] in _TAKE_TEXT):
            flags.append([word])
        elif not last or last[0] in _TAKE_NOTHING:
            raise Refusal(
                f"{word!r} after -- is not a flag and would join the prompt; use --prompt"
            )
        else:
            last.append(word)
    return flags


def join_flags(flags: list[Flag]) -> list[str]:
    return [word for flag in flags for word in flag]


def name_of(flag: Flag) -> str:
    return flag[0].partition("=")[0]


def value_of(flag: Flag) -> str:
    return flag[1] if len(flag) > 1 else flag[0].partition("=")[2]


def refuse_any(flags: list[Flag], advice: Mapping[str, str]) -> None:
    for flag in flags:
        # In `-pc` the second letter is a flag too.
        name = name_of(flag) if flag[0].startswith("--") else "-" + flag[0].lstrip("-p")[:1]
        if name in advice:
            raise Refusal(f"{name} cannot go to Claude: {advice[name]}")


def sign_in_flags(flags: list[Flag]) -> list[str]:
    return join_flags([flag for flag in flags if name_of(flag) in _DECIDE_SIGN_IN])
