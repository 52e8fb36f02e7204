"""The pure core: hours of supervision, with no process and no waiting."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_runner.claude.decoding import decode
from claude_runner.runs.options import with_defaults
from claude_runner.supervisor.activity import Activity
from claude_runner.supervisor.clock import Clock, counted
from claude_runner.supervisor.liveness import Limits, allowance
from claude_runner.supervisor.outcome import judge
from claude_runner.supervisor.tally import Tally
from tests import stand_in as cli

LIMITS = Limits(stall=300, busy=900, report=90, total=math.inf)
EPOCH = 1_800_000_000
RETRY = cli.system("api_retry", error_status=529, retry_delay_ms=400_000)
COMPACTING = cli.system("status", status="compacting")
HOOK = cli.system("hook_started", hook_id="h")
HOOK_DONE = cli.system("hook_response", hook_id="h")
SLEEP = [
    cli.called(name="ScheduleWakeup"),
    cli.returned(tool_use_result={"scheduledFor": (EPOCH + 1000) * 1000}),
    cli.result(),
]
PROGRESS = [
    *(cli.delta("x"), cli.said("x"), cli.stream("message_start"), cli.stream("message_stop")),
    *(cli.called(), cli.returned(), cli.task_started(), cli.task_ended(), HOOK, HOOK_DONE),
    *(cli.INIT, cli.result(), cli.result("", num_turns=0), cli.result("x", is_error=True)),
]
NOISE = [cli.PING, cli.REQUESTING, RETRY, COMPACTING, {"type": "tool_progress"}, {"type": "new"}]


def feed(activity, row, now):
    for event in decode(row):
        activity.feed(event, now, EPOCH + now)


def after(rows):
    activity = Activity(0)
    for row in rows:
        feed(activity, row, 0)
    return activity


@pytest.mark.parametrize(
    ("rows", "health", "seconds"),
    [
        ([], "active", 300),
        ([cli.called()], "busy", 900),
        ([cli.called(), cli.returned()], "active", 300),
        ([cli.called(), cli.stream("message_start")], "active", 330),
        ([cli.task_started(), cli.result()], "busy", 900),
        ([cli.task_started(kind="local_bash"), cli.REQUESTING], "active", 330),
        ([cli.task_started(), cli.REQUESTING], "busy", 900),
        ([HOOK], "busy", 900),
        ([HOOK, HOOK_DONE], "active", 300),
        ([cli.REQUESTING, COMPACTING], "busy", 900),
        ([COMPACTING, cli.system("status", status=None)], "active", 300),
        ([cli.REQUESTING, RETRY, cli.REQUESTING], "busy", 900),
        ([RETRY, cli.stream("message_start")], "active", 330),
        (SLEEP, "busy", 1300),
        ([*SLEEP, cli.called(name="ScheduleWakeup"), cli.returned(), cli.result()], "active", 30),
        ([*SLEEP, cli.called(name="CronDelete"), cli.returned(), cli.result()], "busy", 1300),
        ([cli.REQUESTING], "active", 330),
        ([cli.task_started(), cli.task_ended()], "report-pending", 90),
        ([cli.task_started(), cli.called(), cli.task_ended()], "busy", 900),
        ([cli.task_started(), cli.task_ended(), cli.REQUESTING], "active", 330),
        ([cli.task_started(parent_task_id="p"), cli.task_ended()], "active", 300),
        ([cli.task_started(kind="local_bash"), cli.task_ended()], "active", 300),
        ([cli.result()], "active", 30),
        ([cli.result("", num_turns=0)], "active", 300),
        ([cli.result(), cli.INIT], "active", 300),
    ],
)
def test_the_table_of_allowances(rows, health, seconds):
    quiet = allowance(after(rows), LIMITS)
    assert (quiet.health, quiet.ends_at) == (health, pytest.approx(seconds))


def test_zero_turns_a_limit_off_but_never_lingering():
    limits = Limits.of(with_defaults({"stall_timeout": 0, "report_timeout": 0, "timeout": 0}))
    assert limits == (math.inf,) * 4
    assert allowance(after([cli.result()]), limits).ends_at == 30


steps = st.one_of(
    st.sampled_from(PROGRESS + NOISE), st.sampled_from(["transcript", "workspace", "process"])
)
histories = st.lists(st.tuples(st.floats(0, 1), steps), max_size=40)


def replay(history):
    """Take each step after its share of the time that is left. Yields what a supervisor sees."""
    activity, now, progress_at = Activity(0), 0.0, 0.0
    for share, step in history:
        now += share * max(0, allowance(activity, LIMITS).ends_at - now) * 0.99
        if isinstance(step, str):
            activity.note_progress(step, now)
        else:
            feed(activity, step, now)
        if step in PROGRESS or (isinstance(step, str) and not activity.is_settled):
            progress_at = now
        yield activity, now, progress_at


@given(histories)
@settings(max_examples=300)
def test_a_run_with_progress_inside_its_allowance_is_never_stopped(history):
    for activity, now, progress_at in replay(history):
        ends_at = allowance(activity, LIMITS).ends_at
        assert ends_at > now
        if activity.is_busy:
            assert ends_at >= progress_at + LIMITS.busy


@given(histories, st.lists(st.sampled_from(NOISE), max_size=30))
@settings(max_examples=300)
def test_a_run_without_progress_is_always_stopped(history, noise):
    *_, (activity, now, _) = replay([(0, cli.INIT), *history])
    for number, row in enumerate(noise):
        feed(activity, row, now + 25 * number)
        assert allowance(activity, LIMITS).ends_at <= now + LIMITS.busy
    assert allowance(activity, LIMITS).ends_at <= now + LIMITS.busy


@given(st.lists(st.sampled_from(PROGRESS + NOISE), max_size=12), st.sampled_from([0, 1, 143, -9]))
@settings(max_examples=1000)
def test_finished_needs_a_real_last_result(rows, exit_code):
    tally = Tally()
    for event in (event for row in rows for event in decode(row)):
        tally.feed(event)
    verdict = judge(tally, after(rows), with_defaults({}), exit_code, "")
    real = [row for row in rows if row["type"] == "result" and row["num_turns"]]
    if verdict.state == "finished":
        assert real[-1] == cli.result()
    elif rows[-1:] == [cli.result()] and exit_code == 0:
        assert verdict.reason == "background_work_killed"


def test_a_gap_in_which_we_did_not_run_hardly_counts():
    assert counted(passed=1.2, planned=1) == 1.2
    assert 0 < counted(passed=8 * 3600, planned=1) < 0.1


@pytest.mark.parametrize(("step", "expected"), [(0, 95), (+86400, 50), (-86400, 100)])
def test_a_clock_step_cannot_move_a_change_outside_what_we_saw(step, expected):
    clock = Clock()
    clock.now, clock.epoch = 100, EPOCH + step
    assert clock.date(EPOCH - 5, not_before=50) == expected
