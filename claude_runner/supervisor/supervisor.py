"""A run from preflight to terminal status, as one sequence of waits."""

import fcntl
import math
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from claude_runner.claude.write_scope import write_plugin
from claude_runner.runs import locks
from claude_runner.runs.files import Json, duration, replace_file
from claude_runner.runs.verdicts import DRY_RUN, FINISHED, Verdict, ended, storage_error
from claude_runner.supervisor import liveness, outcome
from claude_runner.supervisor.activity import Activity
from claude_runner.supervisor.changes import Changes
from claude_runner.supervisor.ledger import Ledger
from claude_runner.supervisor.loop import Loop
from claude_runner.supervisor.plan import Plan
from claude_runner.supervisor.probe import Probe
from claude_runner.supervisor.processes import ProcessTree
from claude_runner.supervisor.steps import CONTINUE_PROMPT, Steps
from claude_runner.supervisor.vigil import Vigil

# News reaches status.json no more often than this.
_PUBLISH_SECONDS = 0.1
_REMEMBER_SECONDS = 0.2
_RESUME = "continue with continue.sh"


class Supervisor:
    def __init__(self, plan: Plan, lifeline: int, *, detached: bool) -> None:
        self._plan, self._detached = plan, detached
        self._directory, self._options = plan.directory, plan.record["options"]
        self._loop = Loop(plan.directory, lifeline)
        self._clock = self._loop.clock
        self._tree = ProcessTree(plan.status, adopt=True)
        self._ledger = Ledger(plan.directory, plan.record, plan.status)
        self._changes = Changes(plan.directory, self._loop.wake)
        self._deadline = liveness.Limits.of(self._options).total
        self._health = "active"
        self._published: tuple[object, ...] = ()
        self._published_at = self._remembered_at = 0.0

    def run(self, announce: Callable[[], object]) -> Json:
        """Returns the terminal status, with the answer as `result`."""
        ledger = self._ledger
        probe = Probe(self._plan, self._loop)
        self._publish(supervisor_pid=os.getpid())
        self._write_pointer()
        announce()
        if not self._options["dry_run"]:
            self._changes.begin(self._plan.command.workspace, self._plan.own_files)
        verdict = self._preflight(probe) or self._wait(lambda: not self._changes.busy)
        if verdict:
            self._changes.cancel()
            self._sweep()
            self._finish_git()
            ledger.write_answer(verdict)
        else:
            verdict = self._conclude(self._work())
        status = ledger.close(verdict, self._clock.now, self._free_session)
        locks.release(self._plan.run_lock)
        return {**status, "result": ledger.answer}

    def _preflight(self, probe: Probe) -> Verdict | None:
        interruption = self._wait(probe.answer, lambda: probe.deadline)
        if interruption or not (answer := probe.answer()):
            return interruption
        self._ledger.status["preflight"] = {
            "status": answer.status,
            "auth_method": answer.auth_method,
        }
        if not self._options["dry_run"]:
            return answer.failure
        if answer.failure:
            self._ledger.warn("preflight", answer.failure.message)
        return DRY_RUN

    def _work(self) -> Verdict:
        ledger, steps = self._ledger, Steps(self._options)
        vigil = Vigil(ledger, self._changes, self._clock)
        prompt, resumed = self._directory.prompt, self._plan.record["resumed_session"]
        try:
            if scope := self._plan.command.scope:
                write_plugin(self._plan.command.scope_plugin, scope)
            while True:
                limits = steps.limits(self._spent())
                arguments = self._plan.command.arguments(ledger.session.id, resumed, **limits)
                verdict = self._interruption() or self._attend(
                    self._spawn(arguments, prompt), vigil
                )
                turns = ledger.tally.num_turns or 0
                if final := steps.after(verdict, ledger.tally.result, turns, self._spent()):
                    return final
                if verdict.reason == "api_error":
                    ledger.warn(
                        "step_mode", "The API rejected a tool loop, so step mode took over."
                    )
                prompt, resumed = self._directory.scratch / "continue.txt", ledger.session.id
                prompt.write_bytes(CONTINUE_PROMPT)
        except OSError as error:
            if str(error.filename).startswith(str(self._directory.path)) or not error.filename:
                return storage_error(error.strerror)
            return ended("worker_exit", f"Claude could not be started ({error}); try again.")

    def _spawn(self, arguments: list[str], prompt: Path) -> subprocess.Popen[bytes]:
        directory, command = self._directory, self._plan.command
        with (
            prompt.open("rb") as stdin,
            directory.events.open("ab") as stdout,
            directory.stderr.open("ab") as stderr,
        ):
            # Claude inherits this lock, so a continuation can tell that it outlived us.
            locks.try_lock(stdout.fileno(), fcntl.LOCK_EX)
            directory.prompt_sent.touch(0o600)
            streams = (stdin, stdout, stderr)
            return self._loop.spawn(arguments, command.workspace, command.environment, streams)

    def _attend(self, worker: subprocess.Popen[bytes], vigil: Vigil) -> Verdict:
        """Stay with one Claude process until it is gone."""
        ledger, clock = self._ledger, self._clock
        activity = ledger.activity = Activity(clock.now)
        self._publish(state="running", pid=worker.pid, message="Running; wait with monitor.sh.")

        def is_over() -> bool:
            ledger.read_some(clock.now, clock.epoch)
            self._health = vigil.allowance().health
            rejected = activity.rejections >= outcome.MOST_REJECTIONS
            return worker.returncode is not None or rejected or vigil.is_time_up(worker.pid)

        stop = self._wait(is_over, lambda: 0 if ledger.is_behind else vigil.next_at)
        exit_code = worker.returncode
        if activity.rejections >= outcome.MOST_REJECTIONS:
            stop = outcome.AUTH_REJECTED
        stop = stop or liveness.stalled(activity, vigil.allowance())
        # Judge before any signal: Claude answers one by flushing a success that it held back.
        ledger.read_all(clock.now, writer_gone=exit_code is not None)
        verdict = (
            ledger.judge(exit_code or 0) if exit_code is not None or activity.is_settled else stop
        )
        if exit_code is None:
            if activity.is_settled:
                ledger.warn("lingered", "Claude did not exit after its result, so it was ended.")
            self._sweep(worker.pid if verdict == FINISHED else None)
            ledger.read_all(clock.now, writer_gone=True)
        elif exit_code and verdict == FINISHED:
            ledger.warn("exit_code", f"Claude exited with {exit_code} after its result.")
        if verdict != FINISHED or any(not it["report"] for it in ledger.children.by_id.values()):
            vigil.read_transcripts()
        return verdict

    def _conclude(self, verdict: Verdict) -> Verdict:
        ledger = self._ledger
        self._sweep_leftovers(verdict)
        ledger.write_answer(verdict)
        self._finish_git()
        self._changes.write_diff()
        self._finish_git()
        verdict = ledger.note_changes(self._changes, self._plan.command.scope, verdict)
        if verdict == FINISHED and self._options["verify"]:
            verdict = self._interruption() or self._verify(self._options["verify"])
        if verdict != FINISHED:
            self._sweep_leftovers(verdict)
        return verdict

    def _verify(self, script: str) -> Verdict:
        workspace, began = self._plan.command.workspace, self._clock.now
        try:
            with self._directory.verify_log.open("wb") as log:
                streams, environment = (
                    (subprocess.DEVNULL, log, log),
                    {**os.environ, "PWD": workspace},
                )
                check = self._loop.spawn(["/bin/sh", "-c", script], workspace, environment, streams)
        except OSError as error:
            return ended("verify_failed", f"--verify could not start ({error}); run it by hand.")
        report: Json = {
            "command": script,
            "exit_code": None,
            "log": self._directory.verify_log.name,
        }
        self._health = "busy"
        self._publish(verify=report, message="Running --verify; wait with monitor.sh.")
        interruption = self._wait(lambda: check.returncode is not None)
        report |= {"exit_code": check.returncode, "seconds": round(self._clock.now - began, 3)}
        self._sweep()
        if interruption or not check.returncode:
            return interruption or FINISHED
        message = f"--verify exited with {check.returncode}; read verify.log, then {_RESUME}."
        return ended("verify_failed", message)

    def _sweep_leftovers(self, verdict: Verdict) -> None:
        self._tree.spare_nothing()
        if count := self._sweep(0 if verdict == FINISHED else None):
            self._ledger.warn("processes_swept", f"{count} leftover process(es) were ended.")

    def _sweep(self, finished_worker: int | None = None) -> int:
        """End the run's processes. After a success, daemons may have leave to stay."""
        if finished_worker is not None and self._options["leave_processes"]:
            self._tree.spare_daemons(finished_worker)
        self._health = "stopping"
        count = self._tree.end(
            self._options["term_grace"], lambda it: self._rest(self._clock.now + it)
        )
        if survivors := self._tree.survivors:
            self._ledger.warn("processes_survived", f"These pids could not be killed: {survivors}.")
        return count

    def _finish_git(self) -> None:
        """Git bounds itself, and a stop must not cost the run its diff."""
        while self._changes.busy:
            self._rest(math.inf)

    def _wait(
        self, is_over: Callable[[], object], ask_at: Callable[[], float] = lambda: math.inf
    ) -> Verdict | None:
        """None once `is_over()`, or the verdict of whatever ends the run first."""
        while not is_over():
            if interruption := self._interruption():
                return interruption
            self._rest(min(ask_at(), self._deadline))
        return None

    def _interruption(self) -> Verdict | None:
        loop = self._loop
        if number := loop.signal or (loop.keeper_gone and self._detached and signal.SIGKILL):
            name = signal.Signals(number).name
            return ended("signal", f"The runner got {name}; {_RESUME}.", number)
        if loop.keeper_gone:
            message = f"The claude-runner process was killed; {_RESUME}, with --detach this time."
            return ended("caller_gone", message)
        if os.access(self._directory.stop_request, os.F_OK):
            return ended("stopped", f"The run was stopped on request; {_RESUME}.")
        if self._clock.now >= self._deadline:
            return ended(
                "deadline", f"The run hit its {duration(self._deadline)} --timeout; {_RESUME}."
            )
        return None

    def _rest(self, until: float) -> None:
        ledger, now = self._ledger, self._clock.now
        quiet_for = (
            _PUBLISH_SECONDS if self._news() != self._published else self._options["heartbeat"]
        )
        if now >= self._published_at + quiet_for:
            self._publish(resumable=ledger.status["resumable"] or ledger.session.is_resumable())
            quiet_for = self._options["heartbeat"]
        if now >= self._remembered_at + _REMEMBER_SECONDS:
            self._remembered_at = now
            self._tree.remember()
        self._loop.sleep(min(until, self._published_at + quiet_for), ledger.activity.progress_at)
        self._loop.reap(orphans_too=not self._changes.busy)

    def _news(self) -> tuple[object, ...]:
        ledger = self._ledger
        children = [(it["status"], it["report"]) for it in ledger.children.by_id.values()]
        doing = (ledger.activity.progress_source, ledger.describe_activity())
        return (self._health, *doing, ledger.tally.turn, ledger.tally.num_turns, children)

    def _publish(self, **fields: object) -> None:
        self._published, self._published_at = self._news(), self._clock.now
        self._ledger.publish(self._clock.now, health=self._health, **fields)

    def _write_pointer(self) -> None:
        if pointer := self._options["run_dir_file"]:
            try:
                replace_file(Path(pointer), os.fsencode(f"{self._directory.path}\n"), 0o666)
            except OSError as error:
                self._ledger.warn("storage", f"--run-dir-file was not written: {error.strerror}.")

    def _spent(self) -> float:
        return self._ledger.tally.own_cost(self._plan.record["earlier_session_cost"]) or 0

    def _free_session(self) -> None:
        if self._ledger.session.id != self._plan.status["session_id"]:
            with suppress(OSError):
                self._ledger.session.record_run(self._directory.path)
        locks.release(self._plan.session_lock)
