"""The entry point. It imports only the command that was asked for, since every start pays."""

import gc
import os
import sys

COMMANDS = {
    "run": ("starting", "hand Claude a task, under supervision"),
    "review": ("starting", "the same, read-only by default"),
    "resume": ("starting", "go on with a session in a new run"),
    "wait": ("waiting", "block until runs end"),
    "status": ("waiting", "show one run"),
    "stop": ("waiting", "end runs and all their processes"),
    "list": ("listing", "show every run"),
    "logs": ("logs", "read a run or a session as a story"),
    "apply": ("upkeep", "bring a worktree run's change into its checkout"),
    "prune": ("upkeep", "remove old runs and their worktrees"),
    "batch": ("batch", "run the tasks of a JSON Lines file"),
    "bridge": ("bridge", "one run, with the flags and reply of the JSON bridge scripts"),
    "doctor": ("setup", "check the CLI, the sign-in, the run root and git"),
    "skill": ("setup", "install the skill for a parent agent"),
    "demo": ("setup", "see it work, with a scripted model and no sign-in"),
}
# What the Python API starts, so that it need not fork.
_INTERNAL = {"_launch": ("starting", "")}


def main() -> None:
    if sys.platform == "win32":
        print("claude-runner: native Windows is not supported; use WSL", file=sys.stderr)
        sys.exit(2)
    if sys.getfilesystemencoding() != "utf-8":
        # Text must reach Claude and the run directory as the same bytes under any locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # A closed standard stream would lend its number to the next file that we open.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    # Imports make nothing but objects that last.
    gc.disable()
    # All output is unbuffered, and an orderly shutdown would add a tenth to a short run.
    os._exit(_dispatch(sys.argv[1:]))


def _dispatch(arguments: list[str]) -> int:
    from claude_runner import __version__
    from claude_runner.cli import console
    from claude_runner.runs.errors import Refusal
    from claude_runner.runs.verdicts import EXIT_REFUSED

    name = arguments[0] if arguments else ""
    try:
        if name in ("-h", "--help", "help", "--version"):
            console.out(f"claude-runner {__version__}" if name == "--version" else _overview())
            return 0
        if not (entry := (COMMANDS | _INTERNAL).get(name)):
            problem = f"no command {name!r}" if name else "name a command"
            raise Refusal(f"{problem}: {', '.join(COMMANDS)}; see --help")
        function = f"{name}_command"
        module = __import__(f"claude_runner.cli.{entry[0]}", fromlist=[function])
        gc.freeze()
        gc.enable()
        return int(getattr(module, function)(arguments[1:]))
    except Refusal as refusal:
        for line in refusal.lines():
            console.note(line)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except OSError as error:
        console.note(str(error))
        return 1


def _overview() -> str:
    commands = "\n".join(f"  {name:8}{summary}" for name, (_, summary) in COMMANDS.items())
    return f"""\
usage: claude-runner COMMAND [options]

Hand Claude Code a task, walk away, and trust the run directory.

{commands}

example:
  RUN=$(claude-runner run --detach --prompt "Fix the failing test")
  "$RUN/monitor.sh" && cat "$RUN/final.md"

Each command has its own --help. --version prints the version."""
