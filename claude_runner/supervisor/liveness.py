"""How long Claude may be quiet, given what it is doing. Pure, so tests cover hours in no time."""

import math
from typing import NamedTuple, Self

from claude_runner.runs.files import Json, duration
from claude_runner.runs.verdicts import Verdict, ended
from claude_runner.supervisor.activity import Activity

# The CLI recovers from a hung request by itself at 300-305 s, and the default stall is 300 s.
REQUEST_FACTOR = 1.1
BUSY_FACTOR = 3
LINGER_SECONDS = 30


class Limits(NamedTuple):
    stall: float
    busy: float
    report: float
    total: float

    @classmethod
    def of(cls, options: Json) -> Self:
        stall, busy = options["stall_timeout"], options["busy_timeout"]
        busy = BUSY_FACTOR * stall if busy is None else busy
        limits = (stall, busy, options["report_timeout"], options["timeout"])
        return cls(*(limit or math.inf for limit in limits))


class Allowance(NamedTuple):
    health: str
    since: float
    seconds: float
    option: str

    @property
    def ends_at(self) -> float:
        return self.since + self.seconds


def allowance(activity: Activity, limits: Limits) -> Allowance:
    since = activity.progress_at
    if activity.is_settled:
        # A daemon that keeps writing files says nothing about a CLI that will not exit.
        seconds = min(LINGER_SECONDS, limits.stall)
        return Allowance("active", activity.stream_progress_at, seconds, "--stall-timeout")
    sleeping = activity.wakes_at is not None and not activity.in_turn
    if sleeping:
        since = max(since, activity.wakes_at or since)
    if activity.is_busy:
        return Allowance("busy", since, limits.busy, "--busy-timeout")
    if sleeping:
        return Allowance("busy", since, limits.stall, "--stall-timeout")
    if activity.requesting:
        return Allowance("active", since, REQUEST_FACTOR * limits.stall, "--stall-timeout")
    if activity.unread:
        return Allowance("report-pending", since, limits.report, "--report-timeout")
    return Allowance("active", since, limits.stall, "--stall-timeout")


def stalled(activity: Activity, spent: Allowance) -> Verdict:
    quiet = duration(spent.seconds)
    if spent.health == "report-pending":
        return ended(
            "report_pending",
            f"Claude left a subagent's report unread for {quiet}; read child-reports/, "
            "then continue with continue.sh.",
        )
    awaited = activity.describe() or ("the model" if activity.requesting else "Claude itself")
    return ended(
        "inactivity",
        f"No progress for {quiet} while waiting on {awaited}; continue with continue.sh, "
        f"with a longer {spent.option} if such quiet is normal.",
    )
