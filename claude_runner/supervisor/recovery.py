"""Ending a run whose supervisor died: by its keeper, or failing that by whoever asks next."""

from collections.abc import Callable
from contextlib import suppress

from claude_runner.runs import locks
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.errors import Refusal
from claude_runner.runs.files import Json
from claude_runner.runs.status import is_live, is_local, read_stored, with_verdict
from claude_runner.runs.verdicts import LOST, Verdict, ended, storage_error
from claude_runner.supervisor.changes import Changes
from claude_runner.supervisor.ledger import Ledger
from claude_runner.supervisor.plan import Plan
from claude_runner.supervisor.processes import ProcessTree

_KILLED = ended(
    "supervisor_died", "The supervisor died, so the run was ended; continue with continue.sh."
)


def take_over(plan: Plan, tree: ProcessTree) -> Json:
    """The keeper's part. Returns the terminal status, with the answer as `result`."""
    directory, status = plan.directory, plan.status
    with suppress(Refusal, OSError):
        directory.check_not_removed()
        status = read_stored(directory.path)
    if is_live(status):
        tree.end(plan.record["options"]["term_grace"])
        try:
            directory.check_not_removed()
            ledger = Ledger(directory, plan.record, status)
        except OSError as error:
            return {**with_verdict(status, storage_error(error.strerror)), "result": None}
        if not status["verify"]:
            changes = Changes(directory)
            changes.take_over()
            ledger.note_changes(changes, plan.command.scope, _KILLED)
        status = _close(ledger, _KILLED, lambda: locks.release(plan.session_lock))
    return {**status, "result": directory.read_answer()}


def settle_lost(directory: RunDirectory, status: Json) -> Json:
    """Store a `lost` that so far only readers know of, with the answer up to then."""
    # From another host it is only a guess, and a supervisor that was paused may yet write.
    if not status["ended_at"] and is_local(status):
        return _store_lost(directory, status)
    return status


def sweep_lost(directory: RunDirectory, status: Json) -> Json:
    """End what provably belongs to a lost run, and keep what it wrote meanwhile."""
    grace = 5
    with suppress(Refusal):
        grace = directory.read_record()["options"]["term_grace"]
    found = is_local(status) and ProcessTree(status, adopt=False).end(grace)
    return _store_lost(directory, status) if found or _went_on(directory, status) else status


def _went_on(directory: RunDirectory, status: Json) -> bool:
    """Whether Claude wrote more after the answer was stored, and then ended by itself."""
    with suppress(OSError):
        return (
            is_local(status) and directory.events.stat().st_mtime >= directory.final.stat().st_mtime
        )
    return False


def _store_lost(directory: RunDirectory, status: Json) -> Json:
    # A reader may have no right to write, and then its answer is no less true.
    with suppress(OSError, Refusal), locks.holding_directory(directory.path):
        ledger = Ledger(directory, directory.read_record(), status)
        if not directory.diff.exists():
            ledger.warn("no_diff", "There is no workspace.diff: nobody saw the run end.")
        return _close(ledger, LOST, lambda: None)
    return status


def _close(ledger: Ledger, verdict: Verdict, free_session: Callable[[], None]) -> Json:
    ledger.read_all(0, writer_gone=True)
    if ledger.status["verify"]:
        ledger.answer = ledger.directory.read_answer() or ""
    else:
        ledger.write_answer(verdict)
    return ledger.close(verdict, None, free_session)
