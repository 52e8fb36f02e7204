"""Gathering the evidence of life that the stream does not carry, and saying when time is up."""

import math

from claude_runner.claude.transcripts import Transcripts
from claude_runner.supervisor.changes import Changes
from claude_runner.supervisor.clock import Clock
from claude_runner.supervisor.ledger import Ledger
from claude_runner.supervisor.liveness import Allowance, Limits, allowance
from claude_runner.supervisor.tool_cpu import ToolCpu

_TRANSCRIPT_SECONDS = 0.9
_CPU_SAMPLES = 10
_CPU_SECONDS = (0.25, 15.0)


class Vigil:
    def __init__(self, ledger: Ledger, changes: Changes, clock: Clock) -> None:
        self._ledger, self._changes, self._clock = ledger, changes, clock
        self._limits = Limits.of(ledger.options)
        self._transcripts = Transcripts(ledger.session)
        self._cpu = ToolCpu()
        self._read_at = self._looked_at = clock.now
        self._looking_since: float | None = None
        self.next_at = math.inf

    def allowance(self) -> Allowance:
        return allowance(self._ledger.activity, self._limits)

    def is_time_up(self, worker_pid: int) -> bool:
        """True once the allowance is spent and every source has been asked since."""
        now = self._clock.now
        self.next_at = math.inf
        if now >= min(self._read_at + _TRANSCRIPT_SECONDS, self.allowance().ends_at):
            self.read_transcripts()
        self._sample_cpu(worker_pid)
        looked_at = self._look_at_workspace()
        ends_at = self.allowance().ends_at
        self._ask_again_at(ends_at)
        return min(self._ledger.read_at, self._read_at, looked_at) >= ends_at

    def read_transcripts(self) -> None:
        ledger = self._ledger
        self._transcripts.session = ledger.session
        for growth in () if ledger.options["no_session_persistence"] else self._transcripts.read():
            at = self._clock.date(growth.at, self._read_at)
            ledger.activity.note_progress("transcript", at)
            if growth.subagent:
                ledger.note_subagent(growth.subagent, growth.report, at)
        self._read_at = self._clock.now

    def _sample_cpu(self, worker_pid: int) -> None:
        activity, turn, now = self._ledger.activity, self._ledger.tally.turn, self._clock.now
        quiet = self.allowance()
        if not activity.waits_on_work or quiet.seconds == math.inf:
            return
        interval = min(max(_CPU_SECONDS[0], quiet.seconds / _CPU_SAMPLES), _CPU_SECONDS[1])
        since = activity.progress_at
        due = max(since, self._cpu.sampled_at) + interval
        if now >= due or self._cpu.sampled_at < quiet.ends_at <= now:
            skip_servers = bool(turn and turn.has_mcp_servers and not activity.server_calls)
            if self._cpu.sample(worker_pid, now, since, skip_servers=skip_servers):
                activity.note_progress("process", now)
            due = now + interval
        self._ask_again_at(due)

    def _look_at_workspace(self) -> float:
        """A look costs a `git status`, so take one halfway through the quiet and one at its end."""
        changes, activity = self._changes, self._ledger.activity
        if not changes.tracker or self._ledger.options["read_only"] or activity.is_settled:
            return math.inf
        if self._looking_since is not None and not changes.busy:
            if changes.changed_at is not None:
                at = self._clock.date(changes.changed_at, self._looked_at)
                activity.note_progress("workspace", at)
            self._looked_at, self._looking_since = self._looking_since, None
        if not changes.busy:
            quiet = self.allowance()
            halfway = quiet.since + quiet.seconds / 2
            due = halfway if self._looked_at < halfway else quiet.ends_at
            if self._looked_at < due <= self._clock.now:
                self._looking_since = self._clock.now
                changes.look()
            self._ask_again_at(due)
        return self._looked_at

    def _ask_again_at(self, moment: float) -> None:
        if moment > self._clock.now:
            self.next_at = min(self.next_at, moment)
