"""`apply`: from a run to its worktree's change, in the checkout that it came from."""

from pathlib import Path

from claude_runner.runs import locks
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.status import is_live, read_status
from claude_runner.workspace.git import GitError
from claude_runner.workspace.patching import Application, apply_change
from claude_runner.workspace.worktree import Worktree


def apply_run(run: Path, *, check: bool, partial: bool, again: bool) -> Application:
    home = RunDirectory(run).read_record()["worktree"]
    if not home:
        raise Refusal(f"{run} had no --worktree, so its change is in the workspace already")
    try:
        worktree = Worktree(Path(home))
        with worktree.held():
            for other in worktree.runs():
                status = read_status(other)
                outlived = status["state"] == "lost" and locks.is_held(RunDirectory(other).events)
                if is_live(status) or outlived:
                    raise Refusal(f"{other} is still working in the worktree; wait or stop it")
            return apply_change(worktree, check=check, partial=partial, again=again)
    except (GitError, OSError) as error:
        raise Refusal(f"cannot apply the worktree in {home}: {error}") from None
