"""The verdict on what Claude did, and the warnings beside it. From structured fields alone."""

from collections.abc import Iterator

from claude_runner.claude.authority import permission_mode
from claude_runner.claude.events import COMMAND_FAILED, Result
from claude_runner.runs.files import Json, one_line, some_of
from claude_runner.runs.status import timestamp
from claude_runner.runs.verdicts import FINISHED, Verdict, ended
from claude_runner.supervisor.activity import Activity
from claude_runner.supervisor.tally import Tally

# Verdicts under which Claude's last result is a whole answer.
ANSWERED = (None, "mode_unavailable", "no_structured_output", "verify_failed", "out_of_scope")
# A helper that refreshes the key gets two chances; the CLI itself would retry for three minutes.
MOST_REJECTIONS = 3

AUTH_REJECTED = ended(
    "auth_rejected",
    "The API rejected the credentials; fix the key, or run `claude auth login` in a terminal.",
)
MAX_TURNS = ended("max_turns", "Claude used up --max-turns; continue with continue.sh.")
MAX_BUDGET = ended("max_budget", "Claude used up --max-budget-usd; continue with continue.sh.")
_NO_STRUCTURED_OUTPUT = ended(
    "no_structured_output",
    "Claude gave no output that fits --json-schema; read final.md, and ask with continue.sh.",
)
_MODE_UNAVAILABLE = ended(
    "mode_unavailable",
    "Tools were denied because auto mode does not work with this model or gateway; continue with "
    "--permission-mode acceptEdits, or dontAsk, and name the commands in --allowed-tools.",
)
_BY_SUBTYPE = {
    "error_max_turns": MAX_TURNS,
    "error_max_budget_usd": MAX_BUDGET,
    "error_max_structured_output_retries": _NO_STRUCTURED_OUTPUT,
}


def judge(tally: Tally, activity: Activity, options: Json, exit_code: int, stderr: str) -> Verdict:
    """The verdict on a Claude that ended by itself, or that had nothing left to do."""
    result = tally.result
    if result is None or not activity.has_result or activity.in_turn:
        return _without_result(exit_code, stderr)
    if result.is_error and not _only_unchecked(result):
        return _error(result, tally, activity)
    if tally.result_is_held_back or activity.means_to_go_on:
        return _without_result(exit_code, stderr)
    subagents = [task for task in activity.tasks.values() if task.is_agent]
    if tally.subagents_killed or activity.lost_a_subagent or subagents:
        return ended(
            "background_work_killed",
            "A subagent was killed before it reported, so the answer is an interim one; "
            "read child-reports/, then continue with continue.sh.",
        )
    # Somebody else's signal, while Claude was still owed a turn.
    if exit_code not in (0, 1) and (not activity.is_settled or _cut_off(tally, activity)):
        return _without_result(exit_code, stderr)
    if result.is_error or _denied_for_want_of_auto(tally, options):
        return _MODE_UNAVAILABLE
    if options["json_schema"] and tally.structured_output is None:
        return _NO_STRUCTURED_OUTPUT
    return FINISHED


def _without_result(exit_code: int, stderr: str) -> Verdict:
    if exit_code == 0:
        return ended(
            "no_result", "Claude exited without a last result; see stderr.log and final.md."
        )
    how = f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"
    said = f" ({one_line(stderr, 200)})" if stderr else ""
    return ended("worker_exit", f"Claude {how} before its last result{said}; see stderr.log.")


def _only_unchecked(result: Result) -> bool:
    return result.subtype == "success" and "[auto_mode_unchecked]" in result.errors


def _error(result: Result, tally: Tally, activity: Activity) -> Verdict:
    detail = one_line(result.errors or result.text or result.subtype, 300)
    if result.subtype in _BY_SUBTYPE:
        return _BY_SUBTYPE[result.subtype]
    if tally.api_error == COMMAND_FAILED:
        return ended("no_result", f"The prompt's slash command failed ({detail}); fix its cause.")
    if "No conversation found" in result.errors:
        return ended("session_not_found", "Claude has no such session; start a new run.")
    if result.subtype != "success" and result.api_status is None and not tally.api_error:
        return ended("worker_exit", f"Claude gave up ({detail}); see stderr.log.")
    if result.api_status == 401 or (result.api_status == 403 and activity.rejections):
        return AUTH_REJECTED
    if tally.api_error == "authentication_failed" and result.api_status is None:
        return ended("not_logged_in", "Claude is not logged in; run `claude auth login`.")
    limit = tally.rate_limit if tally.rate_limit and tally.rate_limit.status == "rejected" else None
    if result.api_status == 429 or tally.api_error == "rate_limit" or limit:
        when = f"after {timestamp(limit.resets_at)}" if limit and limit.resets_at else "later"
        return ended("rate_limited", f"A limit was reached ({detail}); run continue.sh {when}.")
    unreachable = result.api_status is None and tally.api_error in ("unknown", "server_error")
    advice = "check that the network is not blocked" if unreachable else "fix the cause"
    return ended("api_error", f"The API call failed ({detail}); {advice}, then run continue.sh.")


def _denied_for_want_of_auto(tally: Tally, options: Json) -> bool:
    reported = tally.turn.permission_mode if tally.turn else ""
    downgraded = permission_mode(options) == "auto" and reported in ("default", "manual")
    return downgraded and bool(tally.denials.keys() - tally.denied_by_rule)


def _cut_off(tally: Tally, activity: Activity) -> list[str]:
    running = [task.description for task in activity.tasks.values() if not task.is_agent]
    return [*tally.commands_cut_off.values(), *running]


def warnings(tally: Tally, activity: Activity, options: Json) -> Iterator[tuple[str, str]]:
    if tally.denials:
        tools = sorted({denial["tool_name"] for denial in tally.denials.values()})
        message = f"{len(tally.denials)} tool call(s) were denied: {some_of(tools)}."
        if options["read_only"] and "Bash" in tools:
            message += (
                " A read-only run drops Bash allow rules; to run gates, use --verify or"
                " --no-read-only."
            )
        yield "permission_denied", message
    asked = permission_mode(options).replace("manual", "default")
    if tally.turn and tally.turn.permission_mode.replace("manual", "default") not in (asked, ""):
        yield "mode_changed", f"Claude ran in mode {tally.turn.permission_mode}, not {asked}."
    if tally.fallback:
        yield "model_changed", "Claude fell back from {} to {}.".format(*tally.fallback)
    elif _is_another_model(options["model"], tally.model):
        yield "model_changed", f"{tally.model} answered, not {options['model']}."
    if activity.has_result and (commands := _cut_off(tally, activity)):
        names = some_of([one_line(command, 60) for command in commands])
        yield "background_command_stopped", f"Background commands were cut off: {names}."


def _is_another_model(requested: str | None, resolved: str | None) -> bool:
    """Aliases such as `default` can stand for any model, so only a family or a full name tells."""
    name = (requested or "").partition("[")[0].removesuffix("-latest")
    is_specific = name.startswith("claude-") or name in ("opus", "sonnet", "haiku", "fable")
    return bool(is_specific and resolved and name not in resolved and resolved not in name)


def without_continuing(message: str) -> str:
    """The message for a run whose session was not saved. Its advice follows the last semicolon."""
    happened, _, advice = message.rpartition("; ")
    if "continue" not in advice:
        return message
    return f"{happened}; no session was saved, so start a new run."
