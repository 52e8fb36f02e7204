"""Reading a batch file. Every line is checked before anything starts."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from claude_runner.claude.authority import may_write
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


class Task(NamedTuple):
    id: str
    line: int
    # As given, so that defaults come from the machine that runs the task.
    options: Json
    # Of the prompt and the task's own line.
    fingerprint: str
    # The repository or directory that the task may write in, unless it has a worktree.
    writes_in: Path | None


def read_tasks(path: Path, defaults: Json) -> list[Task]:
    tasks: dict[str, Task] = {}
    errors = []
    origin = os.path.dirname(os.path.abspath(path))
    for number, line in enumerate(_read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            task = _task(line, number, defaults, origin)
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


def _task(line: str, number: int, defaults: Json, origin: str) -> Task:
    try:
        fields = json.loads(line, object_pairs_hook=_unique_keys)
    except json.JSONDecodeError as error:
        raise Refusal(
            f"not JSON ({error.msg}, column {error.colno}); one task goes on each line"
        ) from None
    if not isinstance(fields, dict):
        raise Refusal("expected a JSON object with an id and a prompt")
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
    try:
        prompt = read_prompt(given)
        options = resolve_options("run", given, {})
        if options["base"]:
            base_instruction(options["workspace"], options["base"])
    except Refusal as refusal:
        raise Refusal(_with_keys(str(refusal))) from None
    own = {key: value for key, value in fields.items() if key not in ("prompt", "prompt_file")}
    digest = hashlib.sha256(json.dumps([prompt, own], sort_keys=True).encode()).hexdigest()
    workspace = Path(options["workspace"])
    writes = may_write(options) and not options["worktree"] and not options["dry_run"]
    writes_in = (repository_root(workspace) or workspace) if writes else None
    return Task(task_id, number, given, digest, writes_in)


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
