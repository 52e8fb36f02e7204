"""Claude's part of a run: one process, or in step mode several in turn."""

import subprocess
from pathlib import Path

from claude_runner.claude.write_scope import write_plugin
from claude_runner.runs import locks
from claude_runner.runs.verdicts import FINISHED, Verdict, ended, storage_error
from claude_runner.supervisor import liveness, outcome
from claude_runner.supervisor.activity import Activity
from claude_runner.supervisor.duty import Duty
from claude_runner.supervisor.steps import CONTINUE_PROMPT, Steps
from claude_runner.supervisor.vigil import Vigil


def work(duty: Duty) -> Verdict:
    try:
        if plugin := duty.plan.command.scope_plugin:
            write_plugin(plugin, duty.plan.command.scope)
        return _take_steps(duty)
    except OSError as error:
        if not error.filename or str(error.filename).startswith(str(duty.plan.directory.path)):
            return storage_error(error.strerror)
        return ended("worker_exit", f"Claude could not be started ({error}); try again.")


def _take_steps(duty: Duty) -> Verdict:
    plan, ledger, steps = duty.plan, duty.ledger, Steps(duty.options)
    vigil = Vigil(ledger, duty.changes, duty.clock)
    prompt, resumed = plan.directory.prompt, plan.record["resumed_session"]
    while True:
        arguments = plan.command.arguments(ledger.session.id, resumed, **steps.limits(ledger.cost))
        verdict = duty.interruption() or _attend(
            duty, _spawn(duty, arguments, steps.variables(), prompt), vigil
        )
        if final := steps.after(verdict, ledger.tally, ledger.cost):
            return final
        if verdict.reason == "api_error":
            ledger.warn("step_mode", "The API rejected a tool loop, so step mode took over.")
        prompt, resumed = plan.directory.scratch / "continue.txt", ledger.session.id
        prompt.write_bytes(CONTINUE_PROMPT)


def _spawn(
    duty: Duty, arguments: list[str], variables: dict[str, str], prompt: Path
) -> subprocess.Popen[bytes]:
    directory, command = duty.plan.directory, duty.plan.command
    directory.check_not_removed()
    with (
        prompt.open("rb") as stdin,
        directory.events.open("ab") as stdout,
        directory.stderr.open("ab") as stderr,
    ):
        # Claude inherits this lock, so a continuation can tell that it outlived us.
        locks.try_lock(stdout.fileno())
        directory.prompt_sent.touch(0o600)
        streams = (stdin, stdout, stderr)
        return duty.loop.spawn(
            arguments, command.workspace, command.environment | variables, streams
        )


def _attend(duty: Duty, claude: subprocess.Popen[bytes], vigil: Vigil) -> Verdict:
    """Stay with one Claude process until it is gone."""
    ledger, clock = duty.ledger, duty.clock
    activity = ledger.activity = Activity(clock.now)
    duty.publish(state="running", pid=claude.pid, message="Running; wait with monitor.sh.")

    def is_rejected() -> bool:
        return activity.rejections >= outcome.MOST_REJECTIONS

    def is_over() -> bool:
        ledger.read_some(clock.now, clock.epoch)
        duty.health = vigil.allowance().health
        return claude.returncode is not None or is_rejected() or vigil.is_time_up(claude.pid)

    interruption = duty.wait(is_over, lambda: 0 if ledger.is_behind else vigil.next_at)
    if claude.returncode is None:
        stall = liveness.stalled(activity, vigil.allowance())
        verdict = _stop(
            duty, claude, outcome.AUTH_REJECTED if is_rejected() else interruption or stall
        )
    else:
        ledger.read_all(clock.now, writer_gone=True)
        verdict = ledger.judge(claude.returncode)
        if claude.returncode and verdict == FINISHED:
            ledger.warn("exit_code", f"Claude exited with {claude.returncode} after its result.")
    if verdict != FINISHED or ledger.children.by_id:
        vigil.read_transcripts()
    return verdict


def _stop(duty: Duty, claude: subprocess.Popen[bytes], cause: Verdict) -> Verdict:
    ledger, verdict = duty.ledger, cause
    # Judge before any signal: Claude answers one by flushing a success that it held back.
    ledger.read_all(duty.clock.now, writer_gone=False)
    if ledger.activity.is_settled:
        verdict = ledger.judge(0)
        ledger.warn("lingered", "Claude did not exit after its result, so it was ended.")
    if verdict == FINISHED and duty.options["leave_processes"]:
        duty.tree.spare_all_but(claude.pid)
    duty.sweep()
    ledger.read_all(duty.clock.now, writer_gone=True)
    return verdict
