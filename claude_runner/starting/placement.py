"""Where Claude works: in the workspace itself, or in a worktree."""

import os
import stat
from pathlib import Path

from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.options import state_home
from claude_runner.starting.lineage import Parent
from claude_runner.workspace.git import GitError, repository_root
from claude_runner.workspace.tracker import OwnFiles
from claude_runner.workspace.worktree import WORKTREES, Worktree


def own_files(options: Json, run_dir: Path, batch: Json | None) -> tuple[OwnFiles, list[int]]:
    """The runner's own files, and the descriptors that keep their inodes from being reused."""
    paths = [str(run_dir), options["run_root"], options["run_dir_file"], batch and batch["dir"]]
    # A run root that holds the workspace would hide all of the work.
    apart = [path for path in paths if path and not Path(options["workspace"]).is_relative_to(path)]
    pinned = [os.dup(output) for output in (1, 2) if stat.S_ISREG(os.fstat(output).st_mode)]
    identities = [[info.st_dev, info.st_ino] for info in map(os.fstat, pinned)]
    return OwnFiles(apart, identities), pinned


def inherited_worktree(options: Json, parent: Parent | None) -> Worktree | None:
    if not (parent and parent.status["source_workspace"] and options["worktree"]):
        return None
    try:
        worktree = Worktree(Path(parent.record["worktree"]))
        if options["workspace"] not in (parent.status["source_workspace"], str(worktree.workspace)):
            return None
        worktree.workspace.stat()
    except OSError:
        raise Refusal(
            "the run's worktree is gone; go on in the checkout with --no-worktree"
        ) from None
    options["workspace"] = parent.status["source_workspace"]
    return worktree


def new_worktree(options: Json, run_id: str, own: OwnFiles, original: Worktree | None) -> Worktree:
    workspace = Path(options["workspace"])
    root = Path(options["run_root"])
    if root.is_relative_to(repository_root(workspace) or workspace):
        root = Path(os.path.realpath(state_home()), "runs")
    try:
        copied = original.workspace if original else workspace
        return Worktree.create(root / WORKTREES / run_id, copied, own, original)
    except GitError as error:
        raise Refusal(f"--worktree: {error}") from None
    except OSError as error:
        hint = "; it is made under --run-root" * str(error.filename).startswith(str(root))
        raise Refusal(f"--worktree: {error}{hint}") from None
