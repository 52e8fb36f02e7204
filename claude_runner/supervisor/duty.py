"""What the supervisor owes the run in every phase: heed signals and deadlines, report, sweep."""

import math
import os
import signal
from collections.abc import Callable

from claude_runner.runs.files import duration
from claude_runner.runs.verdicts import Verdict, ended
from claude_runner.supervisor.changes import Changes
from claude_runner.supervisor.ledger import Ledger
from claude_runner.supervisor.liveness import Limits
from claude_runner.supervisor.loop import Loop
from claude_runner.supervisor.plan import Plan
from claude_runner.supervisor.processes import ProcessTree

# News reaches status.json no more often than this.
_PUBLISH_SECONDS = 0.1
_REMEMBER_SECONDS = 0.2
_RESUME = "continue with continue.sh"


class Duty:
    def __init__(self, plan: Plan, lifeline: int, *, detached: bool) -> None:
        self.plan, self.options = plan, plan.record["options"]
        self.loop = Loop(plan.directory, lifeline)
        self.clock = self.loop.clock
        self.tree = ProcessTree(plan.status, adopt=True)
        self.ledger = Ledger(plan.directory, plan.record, plan.status)
        self.changes = Changes(plan.directory, self.loop.wake)
        self.health = "active"
        self._detached = detached
        self._deadline = Limits.of(self.options).total
        self._published: tuple[object, ...] = ()
        self._published_at = self._remembered_at = 0.0

    def wait(
        self, is_over: Callable[[], object], ask_at: Callable[[], float] = lambda: math.inf
    ) -> Verdict | None:
        """None once `is_over()`, or the verdict of whatever ends the run first."""
        while not is_over():
            if interruption := self.interruption():
                return interruption
            self._rest(min(ask_at(), self._deadline))
        return None

    def finish_git(self) -> None:
        """Git bounds itself, and a stop must not cost the run its diff."""
        while self.changes.busy:
            self._rest(math.inf)

    def interruption(self) -> Verdict | None:
        loop = self.loop
        if number := loop.signal or (loop.keeper_gone and self._detached and signal.SIGKILL):
            name = signal.Signals(number).name
            return ended("signal", f"The runner got {name}; {_RESUME}.", number)
        if loop.keeper_gone:
            message = f"The claude-runner process was killed; {_RESUME}, with --detach this time."
            return ended("caller_gone", message)
        directory = self.plan.directory
        if os.access(directory.stop_request, os.F_OK) and not directory.is_removed():
            return ended("stopped", f"The run was stopped on request; {_RESUME}.")
        if self.clock.now >= self._deadline:
            limit = duration(self._deadline)
            return ended("deadline", f"The run hit its {limit} --timeout; {_RESUME}.")
        return None

    def sweep(self) -> int:
        """End the run's processes, but those that the tree spares. Returns how many there were."""
        self.health = "stopping"
        grace = self.options["term_grace"]
        count = self.tree.end(grace, lambda seconds: self._rest(self.clock.now + seconds))
        if survivors := self.tree.survivors:
            self.ledger.warn("processes_survived", f"These pids could not be killed: {survivors}.")
        elif self.tree.is_blind:
            self._end_children(grace)
        return count

    def publish(self, **fields: object) -> None:
        self._published, self._published_at = self._news(), self.clock.now
        self.ledger.publish(self.clock.now, health=self.health, **fields)

    def _end_children(self, grace: float) -> None:
        """Our own children need no process table, and Claude ends its tools on TERM."""
        message = "This sandbox hides the process table, so daemons could not be looked for."
        self.ledger.warn("processes_unseen", message)
        for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, 1)):
            until = self.clock.now + seconds
            self.loop.signal_children(number)
            while self.loop.has_children() and self.clock.now < until:
                self._rest(until)

    def _rest(self, until: float) -> None:
        ledger, now, heartbeat = self.ledger, self.clock.now, self.options["heartbeat"]
        interval = heartbeat if self._news() == self._published else _PUBLISH_SECONDS
        if now >= self._published_at + interval:
            self.publish(resumable=ledger.status["resumable"] or ledger.session.is_resumable())
            interval = heartbeat
        if now >= self._remembered_at + _REMEMBER_SECONDS:
            self._remembered_at = now
            self.tree.remember()
        self.loop.sleep(min(until, self._published_at + interval), ledger.activity.progress_at)
        self.loop.reap(orphans_too=not self.changes.busy)

    def _news(self) -> tuple[object, ...]:
        ledger = self.ledger
        children = [(it["status"], it["report"]) for it in ledger.children.by_id.values()]
        doing = (ledger.activity.progress_source, ledger.describe_activity())
        return (self.health, *doing, ledger.tally.turn, ledger.tally.num_turns, children)
