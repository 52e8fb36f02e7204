"""States, reasons and their exit codes."""

from typing import NamedTuple

LIVE_STATES = ("starting", "running")
STATES = (
    *LIVE_STATES,
    *("finished", "dry-run", "failed", "stalled", "timed-out", "interrupted", "lost"),
)

EXIT_REFUSED = 2
EXIT_STILL_RUNNING = 75

_FAILURES = (
    "api_error",
    "rate_limited",
    "max_turns",
    "max_budget",
    "max_steps",
    "no_result",
    "no_structured_output",
    "session_not_found",
    "background_work_killed",
    "mode_unavailable",
    "verify_failed",
    "out_of_scope",
    "worker_exit",
    "storage_error",
)
# Failures that the next run would meet too.
SIGN_IN_FAILURES = {
    "credential_store_unavailable": 69,
    "indeterminate": 70,
    "not_logged_in": 78,
    "auth_rejected": 78,
    "timed_out": 124,
    "cli_missing": 127,
}
_ENDINGS = {
    **dict.fromkeys(_FAILURES, ("failed", 1)),
    **{reason: ("failed", code) for reason, code in SIGN_IN_FAILURES.items()},
    "inactivity": ("stalled", 124),
    "report_pending": ("stalled", 124),
    "deadline": ("timed-out", 124),
    "stopped": ("interrupted", 143),
    "caller_gone": ("interrupted", 143),
    "signal": ("interrupted", 128),
    "supervisor_died": ("lost", 71),
}
REASONS = tuple(_ENDINGS)


class Verdict(NamedTuple):
    state: str
    reason: str | None
    message: str
    exit_code: int


def ended(reason: str, message: str, signal_number: int = 0) -> Verdict:
    state, exit_code = _ENDINGS[reason]
    return Verdict(state, reason, message, exit_code + signal_number)


def storage_error(cause: object) -> Verdict:
    return ended(
        "storage_error",
        f"The run directory could not be written ({cause}); free space or use another --run-root.",
    )


FINISHED = Verdict("finished", None, "Claude finished; read final.md.", 0)
DRY_RUN = Verdict("dry-run", None, "No prompt was sent; command.txt holds the command.", 0)
LOST = ended(
    "supervisor_died",
    "The supervisor died without a verdict; `claude-runner stop` ends anything left, and if your "
    "sandbox kills processes when a command ends, launch with its own background feature.",
)
