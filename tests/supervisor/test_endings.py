"""Endings and streams that the real CLI cannot be made to give."""

import json
import resource
from pathlib import Path

import pytest

from claude_runner.claude.jsonl import LINE_LIMIT
from tests import stand_in as cli
from tests.harness import stored, until, verdict, warnings

pytestmark = pytest.mark.portable

EMPTY = cli.result("", num_turns=0)
TORN = """printf '{"type":"result","subtype":"success","result":"do'"""
STARTED = cli.stream("message_start")
HELD_BACK = [cli.said("waiting"), cli.INIT, cli.said("all done"), cli.result("waiting")]


@pytest.mark.parametrize(
    ("steps", "reason", "answer", "partial"),
    [
        ([], "no_result", "", False),
        ([EMPTY], "no_result", "", False),
        ([cli.said("so far"), TORN], "no_result", "so far", True),
        ([cli.said("so far"), "exit 3"], "worker_exit", "so far", True),
        ([cli.said("one"), STARTED, cli.delta("tw"), "kill -9 $$"], "worker_exit", "tw", True),
        (
            [STARTED, cli.said("a", id="m"), cli.delta("b"), cli.delta("c")],
            "no_result",
            "abc",
            True,
        ),
        ([STARTED, cli.delta("half"), STARTED], "no_result", "half", True),
        ([cli.result("first"), cli.INIT, cli.said("sec")], "no_result", "sec", True),
        ([cli.result("first"), cli.INIT], "no_result", "first", True),
        ([cli.result("boom", is_error=True, api_error_status=500)], "api_error", "", False),
        ([cli.task_started(), cli.result("waiting")], "background_work_killed", "waiting", True),
        (
            [cli.task_started(kind="local_bash"), cli.result(), "exit 143"],
            "worker_exit",
            "done",
            True,
        ),
        (HELD_BACK, "no_result", "all done", True),
        ([cli.said("so far"), cli.result("so far"), TORN], "no_result", "so far", True),
        ([*HELD_BACK, cli.result("all done")], None, "all done", False),
        ([cli.result("real"), "printf 'not json'"], None, "real", False),
        ([cli.result("real"), {"type": "result"}, {"type": "assistant"}], None, "real", False),
        ([EMPTY, cli.result("real"), EMPTY], None, "real", False),
        ([cli.result("real"), "exit 9"], None, "real", False),
        ([f"printf %s '{cli.line(cli.result())}'"], None, "done", False),
        ([cli.said("a", id="m"), cli.said("b", id="m"), cli.result("")], None, "ab", False),
        (
            [cli.said("mine"), cli.said("child") | {"parent_tool_use_id": "t"}, cli.result(None)],
            *(None, "mine", False),
        ),
    ],
)
def test_the_verdict_and_the_answer(box, steps, reason, answer, partial):
    box.stand_in(cli.INIT, *steps)
    status = box.run()
    assert (status["state"], status["reason"]) == ("failed" if reason else "finished", reason)
    assert (status["result"], status["final_is_partial"]) == (answer, partial)


def test_an_unknown_session(box):
    errors = ["No conversation found with session ID: x"]
    box.stand_in(cli.result(None, subtype="error_during_execution", is_error=True, errors=errors))
    assert verdict(box.run()) == ("failed", "session_not_found", 1)


@pytest.mark.parametrize("limit", ["--stall-timeout", "--timeout"])
def test_a_result_then_no_exit(box, limit):
    box.stand_in(cli.result(), cli.repeat("date +%N > churn", 300))
    status = box.run("go", limit, "2")
    assert (status["state"], status["result"]) == ("finished", "done")
    assert "lingered" in warnings(status)
    assert box.processes() == []


def test_a_success_flushed_by_our_signal_does_not_count(box):
    box.stand_in(
        f"flush() {{ {cli.emit(cli.result())}; exit 0; }}; trap flush TERM", "sleep 60 & wait"
    )
    assert verdict(box.run("go", "--stall-timeout", "1")) == ("stalled", "inactivity", 124)


def test_cost_falls_back_to_the_difference_in_the_sessions_total(box):
    box.stand_in(cli.SAVE_SESSION, cli.result(total_cost_usd=0.25))
    first = box.run()
    later = box.stand_in(cli.result(total_cost_usd=1.0))
    assert (first["cost_usd"], box.resume(first, "go", "--claude-bin", later)["cost_usd"]) == (
        0.25,
        0.75,
    )


def test_only_the_last_results_structured_output_counts(box):
    box.stand_in(cli.result(structured_output={"n": 0}), cli.INIT, cli.result("later"))
    status = box.run("go", "--json-schema", "{}")
    assert (status["reason"], status["structured_output"]) == ("no_structured_output", None)


def test_status_is_strict_json_whatever_numbers_claude_prints(box):
    row = cli.line(cli.result(structured_output="N")).replace('"N"', "[1e999,NaN,1.5]")
    box.stand_in(f"echo '{row}'")
    assert stored(box.run()["run_dir"])["structured_output"] == [None, None, 1.5]


def test_a_key_that_was_rejected_once_does_not_explain_another_error(box):
    failure = cli.result("overloaded", is_error=True, api_error_status=529)
    box.stand_in(cli.system("api_retry", error_status=401), failure)
    assert box.run()["reason"] == "api_error"


def test_junk_is_kept_in_the_log_and_otherwise_skipped(box):
    odd = [
        *(
            {"type": kind, "message": 7, "event": [], "subtype": {}}
            for kind in ("assistant", "user")
        ),
        {
            "type": "assistant",
            "message": {"content": [3, {"type": "tool_use", "input": 1, "id": []}]},
        },
        {"type": "system", "subtype": "init", "session_id": "../../x"},
        {"type": ["result"]},
    ]
    junk = b'\xff\xfe\nnot json\n[1]\n"x"\n\n' + b"[" * 100_000 + b"\n"
    junk += "".join(json.dumps(row) + "\r\n" for row in odd).encode()
    junk += b'{"type":"result","subtype":"success","result":"ok \\ud800 \xff","num_turns":NaN}\n'
    (box.root / "junk").write_bytes(junk)
    box.stand_in(
        f"cat {box.root}/junk", f'mkdir -p "$PROJECT"; cat {box.root}/junk > "$TRANSCRIPT"'
    )
    status = box.run()
    assert (status["state"], status["result"]) == ("finished", "ok ? \ufffd")
    assert Path(status["run_dir"], "events.jsonl").read_bytes() == junk


def cap(megabytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return limit


def letters(count):
    return f"head -c {count} /dev/zero | tr '\\0' x"


def test_a_50_megabyte_answer_under_a_cap(box):
    opening = """printf '{"type":"result","subtype":"success","result":"'"""
    box.stand_in(opening, letters(50_000_000), """echo '"}'""")
    run = box.start(preexec_fn=cap(300))
    assert box.cli("wait", run).returncode == 0
    assert (run / "final.md").stat().st_size == 50_000_000


@pytest.mark.parametrize(
    ("rest", "reason"), [([], "no_result"), (["echo"], "no_result"), (["echo", cli.result()], None)]
)
def test_a_line_past_the_limit_is_never_held_in_memory(box, rest, reason):
    box.stand_in(cli.result("interim"), letters(2 * LINE_LIMIT), *rest)
    status = box.run(preexec_fn=cap(100))
    assert status["reason"] == reason
    assert "line_too_long" in warnings(status)


def test_hostile_task_ids_stay_inside_child_reports(box):
    keys = ("../../escape", "a/b", "a_b", "")
    tasks = [
        it
        for key in keys
        for it in (cli.task_started(key), cli.task_ended(key, summary=f"<{key}>"))
    ]
    box.stand_in(*tasks, cli.REQUESTING, cli.result())
    run = Path(box.run()["run_dir"])
    assert {it.read_text() for it in run.glob("child-reports/*.md")} == {f"<{it}>" for it in keys}


@pytest.mark.parametrize(
    ("auth", "env", "reason", "exit_code"),
    [
        ("""echo '{"loggedIn":false}'; exit 1""", {}, "not_logged_in", 78),
        ("echo 'The Keychain is locked' >&2; exit 1", {}, "credential_store_unavailable", 69),
        (
            """echo '{"loggedIn":false}'; exit 1""",
            {"CODEX_SANDBOX": "seatbelt", "CLAUDE_RUNS_PORTABLE": "1"},
            *("credential_store_unavailable", 69),
        ),
        ("""echo '{"loggedIn":false,"configDirectory":"/keychain"}'""", {}, "not_logged_in", 78),
        ("echo surprise", {}, "indeterminate", 70),
        ("""echo '{"loggedIn":"true"}'""", {}, "indeterminate", 70),
        ("""echo '{"loggedIn":true}'; exit 1""", {}, "indeterminate", 70),
        ("trap '' TERM; sleep 60", {"CLAUDE_PREFLIGHT_TIMEOUT_SECONDS": "0.5"}, "timed_out", 124),
        ("", {"CLAUDE_BIN": "/no/such/claude"}, "cli_missing", 127),
        ("", {"CLAUDE_BIN": "/dev/null"}, "cli_missing", 127),
    ],
)
def test_preflight_fails_closed(box, auth, env, reason, exit_code):
    box.stand_in("touch launched", auth=auth or "true")
    status = box.run("go", "--term-grace", "0.1", env=env)
    assert (*verdict(status), status["preflight"]["status"]) == (
        "failed",
        reason,
        exit_code,
        reason,
    )
    assert not (box.workspace / "launched").exists()
    assert Path(status["run_dir"], "workspace.diff").read_text() == ""
    assert box.processes() == []


def test_a_hidden_keychain_gives_a_command_that_works(box):
    hidden = f'[ -n "$SANDBOXED" ] && echo keychain && exit 1; {cli.SIGNED_IN}'
    box.stand_in('{ cat; echo " $*"; } > seen', cli.result(), auth=hidden)
    flags = ("--", "--append-system-prompt", "it's $(me)")
    status = box.run("the task", "--model", "opus", *flags, env={"SANDBOXED": "1"})
    assert (
        box.call("sh", "-c", status["message"].partition("sandbox: ")[2], cwd="/").returncode == 0
    )
    seen = (box.workspace / "seen").read_text()
    assert seen.startswith("the task -p")
    assert "--model opus" in seen
    assert seen.endswith("--append-system-prompt it's $(me)\n")


def test_account_details_are_never_stored(box):
    box.stand_in(cli.result(), auth="""echo '{"loggedIn":true,"email":"me@example.invalid"}'""")
    run = Path(box.run()["run_dir"])
    assert not any(b"me@example" in it.read_bytes() for it in run.iterdir() if it.is_file())


def test_the_heartbeat_refreshes_a_quiet_status(box):
    box.stand_in(cli.HANG)
    run = box.start("go", "--heartbeat", "0.2")
    assert (
        until(lambda: (stored(run)["idle_seconds"] or 0) > 0.5 and stored(run))["state"]
        == "running"
    )
