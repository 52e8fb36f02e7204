"""The command that starts a run again, for a person to paste into a terminal."""

from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.files import Json
from claude_runner.runs.invocation import installed_command
from claude_runner.runs.options import OPTIONS, flag


def rerun_command(directory: RunDirectory, record: Json, status: Json) -> list[str]:
    """Built from the options, so it holds from any directory and whichever interface was used."""
    words = [*installed_command(), status["mode"]]
    if status["parent_run"]:
        words += ["--continue-run", status["parent_run"]]
    elif record["resumed_session"]:
        words += ["--session", record["resumed_session"]]
    if record["resumed_session"] not in (None, status["session_id"]):
        words.append("--fork")
    words += ["--prompt-file", str(directory.prompt)]
    options = record["options"]
    for name, value in options.items():
        option = OPTIONS[name]
        repeats = option.inherited or name in ("base", "name")
        if not repeats or name == "claude_flags" or value in (None, option.default):
            continue
        if value is True:
            words.append(flag(name))
        elif value is False:
            words += [flag(f"no_{name}")] * option.negatable
        else:
            words += [f"{flag(name)}={it}" for it in (value if option.repeatable else [value])]
    passed = (options["claude_flags"] or [])[record["inherited_flags"] :]
    return [*words, "--", *passed] if passed else words
