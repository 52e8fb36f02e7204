"""Check a request and make its run directory. A refusal leaves nothing behind."""

import os
import shutil
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

from claude_runner.claude.authority import least_authority
from claude_runner.runs.directory import RunDirectory, new_run_id
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json, replace_json
from claude_runner.runs.options import inheritable
from claude_runner.runs.prompt import read_prompt
from claude_runner.runs.status import add_warning, new_status
from claude_runner.starting import placement, review
from claude_runner.starting.commanding import command_for
from claude_runner.starting.lineage import Lineage, trace
from claude_runner.starting.request import Request, inherit, resolve_options
from claude_runner.supervisor.loop import ENDING_SIGNALS
from claude_runner.supervisor.plan import Plan
from claude_runner.workspace.worktree import Worktree


def prepare(request: Request) -> Plan:
    """Returns with the ending signals blocked; `keep` or `detach` must follow at once."""
    given = request.options
    unprompted = request.mode == "review" and not given.keys() & {"prompt", "prompt_file"}
    prompt = review.DEFAULT_PROMPT if unprompted else read_prompt(given)
    lineage = trace(request)
    parent = lineage.parent
    if lineage.resumed and not parent:
        given = least_authority(given)
    earlier = inheritable(parent.record["options"]) if parent else {}
    inherited = inherit(
        given, {it: earlier[it] for it in request.inherits or earlier if it in earlier}
    )
    options = resolve_options(request.mode, given, inherited)
    options["prompt"] = None
    if options["base"] and lineage.resumed:
        raise Refusal("--base cannot change a session that has begun; name the base in the prompt")

    run_id = new_run_id()
    directory = RunDirectory(Path(options["run_dir"] or os.path.join(options["run_root"], run_id)))
    directory.check_unused()
    own, pinned = placement.own_files(options, directory.path, request.batch)
    with ExitStack() as undo:
        worktree = placement.inherited_worktree(options, parent)
        if options["worktree"] and (request.fork or not worktree) and not options["dry_run"]:
            worktree = placement.new_worktree(options, run_id, own, worktree)
            undo.callback(worktree.remove)
        command = command_for(options, lineage.config_variable, directory, worktree)
        # A run may also be pointed at another's worktree, which must then not be pruned under it.
        used = worktree or Worktree.containing(Path(command.workspace))
        record: Json = {
            "options": options,
            "inherited_flags": len(inherited.get("claude_flags", ())),
            "config_dir": lineage.config_variable,
            "config_path": str(lineage.session.config_dir),
            "resumed_session": lineage.resumed and lineage.resumed.id,
            "previous_run": lineage.previous_run and str(lineage.previous_run),
            "earlier_session_cost": _earlier_cost(lineage),
            "worktree": used and str(used.home),
            "batch": request.batch,
        }
        status = _first_status(request, options, lineage, worktree)
        status |= {"run_id": run_id, "run_dir": str(directory.path), "workspace": command.workspace}
        for code, message in command.warnings.items():
            add_warning(status, code, message)
        arguments = command.arguments(lineage.session.id, record["resumed_session"])
        # From here on there is a run, and a signal must end it with a status.
        signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        undo.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, ENDING_SIGNALS)
        try:
            lock = _claim(directory, undo)
            directory.fill(prompt, arguments, record)
            if used:
                used.add_run(run_id, directory.path)
            _record_in_session(lineage, directory, options, status)
            replace_json(directory.status, status)
        except OSError as error:
            option, path = ("--run-dir", directory.path)
            if not options["run_dir"]:
                option, path = ("--run-root", options["run_root"])
            raise Refusal(
                f"cannot write to {path} ({error.strerror}); use another {option}"
            ) from None
        undo.pop_all()
    return Plan(directory, record, status, command, own, lock, lineage.session_lock, pinned)


def _earlier_cost(lineage: Lineage) -> float | None:
    if not lineage.resumed:
        return 0
    return lineage.parent.status["session_cost_usd"] if lineage.parent else None


def _first_status(
    request: Request, options: Json, lineage: Lineage, worktree: Worktree | None
) -> Json:
    status = new_status(
        mode=request.mode,
        name=options["name"],
        session_id=lineage.session.id,
        resumable=lineage.session is lineage.resumed,
        parent_run=lineage.parent and lineage.parent.status["run_dir"],
        source_workspace=worktree and options["workspace"],
        preflight=dict.fromkeys(("status", "cli_version", "auth_method")),
        routing={
            "requested_model": options["model"],
            "requested_effort": options["effort"],
            "resolved_model": None,
            "permission_mode": None,
        },
    )
    if worktree and (worktree.root / ".gitmodules").exists() and not lineage.resumed:
        add_warning(status, "submodules_empty", "The worktree's submodules are not checked out.")
    return status


def _claim(directory: RunDirectory, undo: ExitStack) -> int:
    existed = directory.path.exists()
    lock = directory.claim()
    if existed:
        undo.callback(directory.path.mkdir, exist_ok=True)
    undo.callback(shutil.rmtree, directory.path, ignore_errors=True)
    return lock


def _record_in_session(
    lineage: Lineage, directory: RunDirectory, options: Json, status: Json
) -> None:
    if options["dry_run"] or options["no_session_persistence"]:
        return
    with suppress(OSError):
        lineage.session.record_run(directory.path)
        return
    add_warning(
        status,
        "config_dir_read_only",
        f"Claude's config directory {lineage.session.config_dir} is not writable, so this run's "
        "turns cannot be saved or continued.",
    )
