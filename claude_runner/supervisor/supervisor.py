"""A run from preflight to terminal status."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from claude_runner.runs import locks
from claude_runner.runs.files import Json, replace_file
from claude_runner.runs.verdicts import DRY_RUN, FINISHED, Verdict
from claude_runner.supervisor.duty import Duty
from claude_runner.supervisor.plan import Plan
from claude_runner.supervisor.probe import Probe
from claude_runner.supervisor.verify import verify
from claude_runner.supervisor.worker import work


def supervise(plan: Plan, lifeline: int, announce: Callable[[], object], *, detached: bool) -> Json:
    """Returns the terminal status, with the answer as `result`."""
    duty = Duty(plan, lifeline, detached=detached)
    probe = Probe(plan, duty.loop)
    duty.publish(supervisor_pid=os.getpid())
    _write_pointer(duty)
    announce()
    if not duty.options["dry_run"]:
        duty.changes.begin(plan.command.workspace, plan.own_files)
    if verdict := _preflight(duty, probe) or duty.wait(lambda: not duty.changes.busy):
        duty.changes.cancel()
        duty.sweep()
        duty.finish_git()
        duty.ledger.write_answer(verdict)
        duty.ledger.note_no_changes()
    else:
        verdict = _conclude(duty, work(duty))
    status = duty.ledger.close(verdict, duty.clock.now, lambda: _free_session(duty, verdict))
    locks.release(plan.run_lock)
    return {**status, "result": duty.ledger.answer}


def _write_pointer(duty: Duty) -> None:
    if pointer := duty.options["run_dir_file"]:
        try:
            replace_file(Path(pointer), os.fsencode(f"{duty.plan.directory.path}\n"), 0o666)
        except OSError as error:
            duty.ledger.warn("storage", f"--run-dir-file was not written: {error.strerror}.")


def _preflight(duty: Duty, probe: Probe) -> Verdict | None:
    """None if Claude may start."""
    interruption = duty.wait(probe.answer, lambda: probe.deadline)
    if interruption or not (answer := probe.answer()):
        return interruption
    duty.ledger.status["preflight"] = {"status": answer.status, "auth_method": answer.auth_method}
    if not duty.options["dry_run"]:
        return answer.failure
    if answer.failure:
        duty.ledger.warn("preflight", answer.failure.message)
    return DRY_RUN


def _conclude(duty: Duty, verdict: Verdict) -> Verdict:
    if verdict == FINISHED and duty.options["leave_processes"]:
        duty.tree.spare_all_but(None)
    _sweep_leftovers(duty)
    duty.ledger.write_answer(verdict)
    duty.finish_git()
    duty.changes.write_diff()
    duty.finish_git()
    verdict = duty.ledger.note_changes(duty.changes, duty.plan.command.scope, verdict)
    if verdict == FINISHED and duty.options["verify"]:
        verdict = duty.interruption() or verify(duty, duty.options["verify"])
    if verdict != FINISHED and duty.options["leave_processes"]:
        duty.tree.spare_nothing()
        _sweep_leftovers(duty)
    return verdict


def _sweep_leftovers(duty: Duty) -> None:
    if count := duty.sweep():
        duty.ledger.warn("processes_swept", f"{count} leftover process(es) were ended.")


def _free_session(duty: Duty, verdict: Verdict) -> None:
    ledger, previous = duty.ledger, duty.plan.record["previous_run"]
    with suppress(OSError):
        if ledger.session.id != duty.plan.status["session_id"]:
            ledger.session.record_run(duty.plan.directory.path)
        elif previous and verdict.reason == "worker_exit" and not ledger.tally.turn:
            # Claude rejected this run's flags, and `--session` would inherit them for ever.
            ledger.session.record_run(Path(previous))
    locks.release(duty.plan.session_lock)
