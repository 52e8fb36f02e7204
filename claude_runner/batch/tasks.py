"""Reading a batch file. Every line is checked before anything starts."""

import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_runner.claude.authority import may_write
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, some_of
from claude_runner.runs.options import read_option
from claude_runner.runs.prompt import read_prompt
from claude_runner.starting.request import inherit, resolve_options
from claude_runner.starting.review import base_instruction
from claude_runner.workspace.git import repository_root

FILE_LIMIT = 256 * 1024 * 1024
# The batch itself decides these.
NOT_FOR_TASKS = ("run_dir", "run_dir_file")
_ID = r"\w[\w.+=@-]*"
_ID_BYTES = 200
_MOST_ERRORS = 20
# Defaults that make it another task. Under a new model or limit, the rest of a batch just goes on.
_DEFINING = ("workspace", "base", "read_only", "write_scope", "json_schema", "verify")


class Task(NamedTuple):
    id: str
    line: int
    # As given, so that defaults come from the machine that runs the task.
    options: Json
    # Of the prompt, the task's own line and the defaults that define it.
    fingerprint: str
    # The repository or directory that the task may write in, unless it has a worktree.
    writes_in: Path | None = None
    # The repository that its worktree is a copy of.
    copies: Path | None = None


def read_tasks(path: Path, defaults: Json, batch_dir: Path) -> list[Task]:
    tasks: dict[str, Task] = {}
    errors = []
    origin = os.path.dirname(os.path.abspath(path))
    for number, line in enumerate(_read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            task = _task(line, number, defaults, origin, batch_dir)
            # On macOS two ids that differ in case are one directory.
            first = tasks.setdefault(task.id.casefold(), task)
            if first is not task:
                raise Refusal(f"id: {task.id} is already used on line {first.line}")
        except Refusal as refusal:
            errors += [f"{path}, line {number}: {it}" for it in refusal.lines()]
    if (rest := len(errors) - _MOST_ERRORS) > 0:
        errors[_MOST_ERRORS:] = [f"and {rest} more errors"]
    if errors or not tasks:
        raise Refusal(*errors or [f"{path} has no tasks"])
    return list(tasks.values())


def refuse_shared_writing(tasks: list[Task]) -> None:
    writers: dict[Path, list[str]] = {}
    for task in tasks:
        if task.writes_in:
            writers.setdefault(task.writes_in, []).append(task.id)
    for place, ids in writers.items():
        sharing = ids + [it for outer in place.parents for it in writers.get(outer, ())]
        if len(sharing) > 1:
            raise Refusal(
                f"tasks {some_of(sharing)} may all write in {place} and would corrupt each "
                "other's work; use --worktree, --read-only or --jobs 1"
            )
    for task in tasks:
        if task.copies in writers:
            raise Refusal(
                f"task {task.id} would copy {task.copies} while {writers[task.copies][0]} writes "
                "in it; use --worktree for both, or --jobs 1"
            )


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(FILE_LIMIT + 1)
        if len(content) > FILE_LIMIT:
            raise Refusal(f"{path} is over {FILE_LIMIT >> 20} MiB; move prompts to prompt_file")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError as error:
        raise Refusal(f"{path} is not UTF-8 text ({error})") from None


def _unique_keys(pairs: list[tuple[str, object]]) -> Json:
    fields: Json = {}
    for key, value in pairs:
        if key in fields:
            raise Refusal(f"{key}: given twice")
        fields[key] = value
    return fields


def _parse(line: str) -> Json:
    try:
        fields = json.loads(line, object_pairs_hook=_unique_keys)
    except Refusal:
        raise
    except json.JSONDecodeError as error:
        raise Refusal(
            f"not JSON ({error.msg}, column {error.colno}); one task goes on each line"
        ) from None
    except (ValueError, RecursionError):
        raise Refusal("a number is too long, or the nesting too deep") from None
    if not isinstance(fields, dict):
        raise Refusal("expected a JSON object with an id and a prompt")
    return fields


def _task(line: str, number: int, defaults: Json, origin: str, batch_dir: Path) -> Task:
    fields = _parse(line)
    read: Json = {}
    errors = []
    for key, value in {"id": None, **fields}.items():
        try:
            if value is not None or key == "id":
                read[key] = _field(key, value, origin)
        except Refusal as refusal:
            errors.append(str(refusal))
    if errors:
        raise Refusal(*errors)
    task_id = read.pop("id")
    claude_flags = defaults.get("claude_flags", []) + read.get("claude_flags", [])
    given = {"name": task_id, "workspace": os.getcwd(), **inherit(read, defaults), **read}
    given["claude_flags"] = claude_flags
    given["workspace"] = os.path.realpath(given["workspace"])
    run = RunDirectory(batch_dir / task_id)
    # What a task that has run needed may be gone by now, and must not hold up the rest.
    has_run = os.path.exists(run.prompt_sent)
    if has_run and not os.path.exists(given.get("prompt_file", "/")):
        given["prompt_file"] = str(run.prompt)
    try:
        # The text that was checked is the one sent, and tasks that share it share one copy.
        given["prompt"] = sys.intern(read_prompt(given))
        given.pop("prompt_file", None)
        own = {key: value for key, value in fields.items() if key not in ("prompt", "prompt_file")}
        identity = [given["prompt"], own, *(given.get(key) or None for key in _DEFINING)]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        task = Task(task_id, number, given, digest)
        with suppress(*[Refusal] * has_run):
            task = _placed(task, batch_dir)
    except Refusal as refusal:
        raise Refusal(_with_keys(str(refusal))) from None
    return task


def _placed(task: Task, batch_dir: Path) -> Task:
    options = resolve_options("run", task.options, {})
    if options["base"]:
        base_instruction(options["workspace"], options["base"])
    workspace = Path(options["workspace"])
    root = repository_root(workspace)
    if root and workspace.is_relative_to(batch_dir) and batch_dir.is_relative_to(root):
        raise Refusal("workspace: the runs would lie among its files; use another batch directory")
    if options["dry_run"]:
        return task
    if options["worktree"]:
        return task._replace(copies=root)
    return task._replace(writes_in=root or workspace) if may_write(options) else task


def _field(key: str, value: object, origin: str) -> object:
    if key in NOT_FOR_TASKS:
        raise Refusal(f"{key}: a task always runs in the batch directory, under its id")
    if key != "id":
        return read_option(key, value, key, origin)
    name = str(value) if type(value) in (str, int) else ""
    if not re.fullmatch(_ID, name) or len(name.encode()) > _ID_BYTES:
        rule = "letters, digits and ._-+=@, starting with a letter or digit"
        raise Refusal(f"id: expected a short name of {rule}, got {json.dumps(value)}")
    return name


def _with_keys(message: str) -> str:
    """In a batch file the option `--prompt-file` is the key `prompt_file`."""
    if "cannot go to Claude" in message or " after -- " in message:
        return f"claude_flags: {message}"
    message = message.replace("--no-read-only", "read_only: false")
    return re.sub(r"(?<![\w/-])--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), message)
