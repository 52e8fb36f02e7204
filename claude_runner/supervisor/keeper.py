"""The keeper: it forks the supervisor, passes signals on, and takes over if the supervisor dies."""

import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import NoReturn

from claude_runner.runs import locks
from claude_runner.runs.files import Json
from claude_runner.supervisor.loop import ENDING_SIGNALS, on_ending_signals
from claude_runner.supervisor.plan import Plan
from claude_runner.supervisor.processes import ProcessTree, mark

_STARTED = b"\n"


def keep(plan: Plan, started: Callable[[], object], *, detached: bool = False) -> Json:
    """Be the keeper until the run ends. Returns the terminal status, the answer as `result`."""
    # Inherited as ignored, SIGCHLD would have the kernel discard every exit status.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    tree = ProcessTree(plan.status, adopt=True)
    lifeline_end, lifeline = os.pipe()
    reports, report_end = os.pipe()
    # The collector would otherwise touch, and so copy, every page that the two processes share.
    gc.freeze()
    gc.enable()

    def be_supervisor() -> None:
        # After the fork: what is imported before it ends up in memory twice.
        from claude_runner.supervisor.supervisor import supervise

        name, value = mark(plan.status)
        os.environ[name] = plan.command.environment[name] = value
        status = supervise(
            plan, lifeline_end, lambda: _tell(report_end, _STARTED), detached=detached
        )
        with suppress(OSError), open(report_end, "w") as report:
            report.write(json.dumps(status))

    supervisor_pid = _fork_apart(plan, be_supervisor, [lifeline_end, report_end])
    os.close(lifeline_end)
    os.close(report_end)
    on_ending_signals(lambda number: _tell(lifeline, bytes([number])))
    with open(reports, "rb") as pipe:
        if pipe.read(len(_STARTED)):
            started()
        report = pipe.read()
    os.waitpid(supervisor_pid, 0)
    try:
        status: Json = json.loads(report)
    except ValueError:
        from claude_runner.supervisor.recovery import take_over

        status = take_over(plan, tree)
    locks.release(plan.run_lock)
    _default_signals()
    return status


def detach(plan: Plan) -> None:
    """Start the run in a session of its own, and return once it is supervised."""
    waiting, ready = os.pipe()
    _fork_apart(plan, lambda: keep(plan, lambda: os.close(ready), detached=True), [ready])
    for descriptor in (ready, plan.run_lock, plan.session_lock):
        if descriptor is not None:
            os.close(descriptor)
    _default_signals()
    os.read(waiting, 1)


def _fork_apart(plan: Plan, body: Callable[[], object], descriptors: list[int]) -> int:
    pid = os.fork()
    if pid == 0:
        _live_apart(plan, body, descriptors)
    return pid


def _live_apart(plan: Plan, body: Callable[[], object], descriptors: list[int]) -> NoReturn:
    """Hold nothing of the caller's: not its group, its directory, or a pipe that it waits on."""
    try:
        os.setsid()
        os.chdir("/")
        null = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1, 2):
            os.dup2(null, standard)
        kept = {2, *descriptors, *plan.pinned, plan.run_lock, plan.session_lock or 2}
        highest = max(map(int, os.listdir("/dev/fd"))) if os.path.isdir("/dev/fd") else 1023
        for low, high in pairwise([*sorted(kept), highest + 1]):
            os.closerange(low + 1, high)
        body()
    except BaseException:  # noqa: BLE001
        with plan.directory.crash_log.open("a", errors="replace") as sys.stderr:
            sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _tell(descriptor: int, message: bytes) -> None:
    with suppress(OSError):
        os.write(descriptor, message)


def _default_signals() -> None:
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
