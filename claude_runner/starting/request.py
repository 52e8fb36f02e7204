"""What a caller asks for, and the options that come of it."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.claude import read_only
from claude_runner.claude.command import check_options
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.options import with_defaults
from claude_runner.workspace.git import repository_root


class Request(NamedTuple):
    # run, review or resume
    mode: str
    # Only what the caller gave, already checked by `read_options`.
    options: Json
    continue_run: str | None = None
    session: str | None = None
    fork: bool = False
    # The id of a new session, if the caller wants to choose it.
    session_id: str | None = None
    # Where the run belongs, if it is a task of a batch.
    batch: Json | None = None
    # The only options to take from an earlier run, if not all.
    inherits: tuple[str, ...] | None = None


def clear_pointer(pointer: str | None, prompt_file: str | None) -> None:
    """Before anything can be refused, or an old run's path could be taken for the new one's."""
    if not pointer:
        return
    try:
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.lstat(pointer).st_mode):
                raise Refusal(f"--run-dir-file: {pointer} is not a regular file")
            if prompt_file and os.path.realpath(prompt_file) == os.path.realpath(pointer):
                raise Refusal("--run-dir-file names the same file as --prompt-file")
            os.unlink(pointer)
    except OSError as error:
        raise Refusal(f"--run-dir-file: {pointer}: {error.strerror}") from None
    if not os.access(os.path.dirname(os.path.abspath(pointer)), os.W_OK):
        raise Refusal(f"--run-dir-file: the directory of {pointer} is missing or not writable")


def inherit(given: Json, inherited: Json) -> Json:
    """The earlier run's options that still hold beside those now given."""
    kept = dict(inherited)
    for new, replaced in (
        ("tools", "no_tools"),
        ("no_tools", "tools"),
        ("write_scope", "read_only"),
        ("no_write_scope", "write_scope"),
    ):
        if given.get(new) not in (None, False):
            kept.pop(replaced, None)
    return kept


def resolve_options(mode: str, given: Json, inherited: Json) -> Json:
    if given.get("read_only") and given.get("write_scope"):
        raise Refusal("--read-only and --write-scope contradict each other")
    if given.get("write_scope") == []:
        raise Refusal("--write-scope: the list is empty; to allow no edits, use --read-only")
    if given.get("write_scope") and given.get("no_write_scope"):
        raise Refusal("--write-scope and --no-write-scope contradict each other")
    for path in given.get("write_scope", ()):
        if any(part.startswith("*") for part in path.split("/")):
            raise Refusal(f"--write-scope takes a file or a directory, not a pattern like {path}")
    implied = {"read_only": True} if mode == "review" and not given.get("write_scope") else {}
    claude_flags = inherited.get("claude_flags", []) + given.get("claude_flags", [])
    options = with_defaults(implied | inherited | given | {"claude_flags": claude_flags})
    check_options(options)
    for name in ("workspace", "run_root", "run_dir", "run_dir_file"):
        options[name] = options[name] and os.path.realpath(options[name])
    if not os.path.isdir(options["workspace"]):
        raise Refusal(f"--workspace: {options['workspace']} is not a directory")
    if options["read_only"]:
        read_only.refuse_grants(given, options["workspace"])
    for name in ("worktree", "base"):
        if options[name] and not repository_root(Path(options["workspace"])):
            raise Refusal(f"--{name}: {options['workspace']} is not in a git repository")
    # Stored in full, so that continue.sh needs no PATH.
    if found := shutil.which(options["claude_bin"]):
        options["claude_bin"] = os.path.abspath(found)
    return options
