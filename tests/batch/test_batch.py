import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from claude_runner.testing.sandbox import bundled_claude
from tests import stand_in as cli
from tests.harness import stored, until


def test_tasks_are_ordinary_runs_on_the_real_cli(box, batch):
    other = box.make_repository(box.root / "other")
    (box.root / "brief.md").write_text("from a file")
    tasks = [
        {"id": "a", "prompt": "hello", "stall_timeout": "2m", "tools": ["Read"]},
        {"id": 2, "prompt_file": "brief.md", "workspace": "other", "model": None},
    ]
    batch.file.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, tasks)).encode())
    done = box.cli(*batch.arguments, "--claude-bin", bundled_claude(), "--effort", "low")
    assert done.returncode == 0
    assert sorted(line.split("\t")[:2] for line in done.stdout.splitlines()) == [
        ["2", "finished"],
        ["a", "finished"],
    ]
    second = stored(batch.directory / "2")
    assert (second["workspace"], second["routing"]["requested_effort"]) == (str(other), "low")
    assert Path(second["run_dir"], "prompt.txt").read_text() == "from a file"
    assert box.resume(second)["state"] == "finished"
    assert "kept" in box.cli("prune", "--older-than", "0", "--run-root", batch.directory).stdout
    assert len(list(batch.directory.glob("*/status.json"))) == 2


def test_every_error_names_its_line_and_key_and_nothing_starts(box, batch):
    lines = {
        '{"id": "ok", "prompt": "x"}': None,
        '{"id": "OK", "prompt": "x"}': "id: OK is already used on line 1",
        '{"id": "../up", "prompt": "x"}': "id: expected",
        '{"id": ".batch", "prompt": "x"}': "id: expected",
        '{"prompt": "x"}': "id: expected",
        '{"id": "a"}': "exactly one of prompt and prompt_file",
        '{"id": "b", "prompt": "x", "stal_timeout": 1}': "did you mean stall_timeout",
        '{"id": "c", "prompt": "x", "timeout": true}': "timeout: expected seconds",
        '{"id": "d", "prompt_file": "missing"}': "prompt_file: cannot read",
        '{"id": "e", "prompt": "x", "workspace": "missing"}': "workspace: ",
        '{"id": "f", "prompt": "x", "run_dir": "x"}': "run_dir: ",
        '{"id": "g", "prompt": "x", "prompt": "y"}': "prompt: given twice",
        '{"id": "h", "prompt": "x", "claude_flags": ["--bg"]}': "claude_flags: --bg",
        '{"id": "i", "prompt": 5}': "prompt: expected text",
        '{"id": "j", "prompt": "x", "base": "nope"}': "base: nope",
        '{"id": "k",': "not JSON",
        "[" * 100_000: "too deep",
        "1" * 5000: "too long",
        "[]": "expected a JSON object",
    }
    batch.file.write_text("\n".join(lines))
    done = box.cli(*batch.arguments)
    assert (done.returncode, batch.directory.exists()) == (2, False)
    errors = zip(done.stderr.splitlines(), list(lines.values())[1:], strict=True)
    for number, (error, cause) in enumerate(errors, 2):
        assert f"line {number}: " in error
        assert cause in error


def test_writers_may_share_a_repository_only_in_turn_or_in_worktrees(box, batch):
    batch.write(a="echo a > a", b="echo b > b")
    assert "--worktree" in box.refusal(*batch.arguments, "--no-read-only")
    assert set(batch.run("--no-read-only", "--worktree").values()) == {"finished"}
    assert stored(batch.directory / "b")["changed_files"] == ["b"]
    batch.run("--no-read-only", "--jobs", "1", "--batch-dir", box.workspace / "inside")
    assert stored(box.workspace / "inside/b")["changed_files"] == ["b"]


def test_a_rerun_starts_nothing_twice_and_reports_what_changed(batch):
    batch.write(a="true", b="exit 1", c="true")
    assert batch.run() == {"a": "finished", "b": "worker_exit", "c": "finished"}
    batch.write(a="true", b="exit 1", c="echo changed", d="true")
    assert batch.run() == {"a": "finished", "b": "worker_exit", "c": "changed", "d": "finished"}
    assert batch.started() == list("abcd")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_batch_keeps_the_rest(batch, number):
    batch.write(**dict.fromkeys("abcde", batch.blocked()))
    process = batch.spawn()
    until(lambda: batch.started() == list("abc"))
    os.killpg(process.pid, number)
    assert process.wait(30) == (130 if number == signal.SIGINT else -9)
    assert batch.started() == list("abc")
    batch.unblock()
    first = "stopped" if number == signal.SIGINT else "finished"
    assert list(batch.run().values()) == [first] * 3 + ["finished"] * 2
    assert batch.started() == list("abcde")


def test_started_three_times_at_once(batch):
    batch.write(**dict.fromkeys("abcdefghij", "true"))
    assert [process.wait(60) for process in [batch.spawn() for _ in range(3)]] == [0, 0, 0]
    assert batch.started() == list("abcdefghij")


def test_a_sign_in_failure_halts_and_a_rerun_starts_the_rest(box, batch):
    batch.write(a="true", b="true")
    working = box.environment["CLAUDE_BIN"]
    box.stand_in(auth="""echo '{"loggedIn":false}'""")
    assert batch.run("--jobs", "1") == {"a": "not_logged_in", "b": "not-started"}
    assert batch.run("--claude-bin", working) == {"a": "finished", "b": "finished"}


def test_one_tasks_broken_cli_does_not_hold_up_the_rest_for_ever(batch):
    batch.write(b="true")
    broken = '{"id": "a", "prompt": "x", "claude_bin": "/missing"}\n'
    batch.file.write_text(broken + batch.file.read_text())
    assert batch.run("--jobs", "1") == {"a": "cli_missing", "b": "not-started"}
    assert batch.run("--jobs", "1") == {"a": "cli_missing", "b": "finished"}


def test_a_task_is_what_was_checked_and_may_lose_its_files_once_it_has_run(box, batch):
    other = box.make_repository(box.root / "other")
    (box.root / "brief").write_text(f"echo checked >> {box.root}/started")
    batch.write(a=f"rm {box.root}/brief")
    with batch.file.open("a") as file:
        file.write('{"id": "b", "prompt_file": "brief", "workspace": "other"}')
    assert batch.run("--jobs", "1") == {"a": "finished", "b": "finished"}
    shutil.rmtree(other)
    assert batch.run("--model", "opus") == {"a": "finished", "b": "finished"}
    assert batch.run("--workspace", box.root) == {"a": "changed", "b": "finished"}
    assert batch.started() == ["a", "checked"]


def test_tasks_that_would_see_each_others_files_are_refused(box, batch):
    lines = ('{"id": "a", "prompt": "x"}', '{"id": "b", "prompt": "x", "worktree": true}')
    batch.file.write_text("\n".join(lines))
    assert "b would copy" in box.refusal(*batch.arguments, "--no-read-only")
    batch.write(a="true")
    assert "batch directory" in box.refusal(*batch.arguments, "--batch-dir", ".")


def test_a_usage_limit_halts_and_a_rerun_starts_the_rest(batch):
    limited = cli.emit(cli.result("limit", is_error=True, api_error_status=429))
    batch.write(a=f"{limited}; exit", b="true")
    assert batch.run("--jobs", "1") == {"a": "rate_limited", "b": "not-started"}
    assert batch.run("--jobs", "1") == {"a": "rate_limited", "b": "finished"}


def test_the_total_budget_counts_earlier_calls(batch):
    batch.write(**dict.fromkeys("abcd", "true"))
    for budget, started in (("2", "ab"), ("2", "ab"), ("2.5", "abc")):
        assert batch.run("--jobs", "1", "--max-total-usd", budget)["d"] == "not-started"
        assert batch.started() == list(started)


def test_a_directory_that_is_not_the_tasks_is_left_alone(batch):
    batch.write(a="true")
    (batch.directory / "a").mkdir(parents=True)
    (batch.directory / "a/.lock").touch()
    assert batch.run() == {"a": "refused"}
    assert os.listdir(batch.directory / "a") == [".lock"]


def test_a_terminal_gets_a_bar_and_a_closing_table(box, batch):
    batch.write(a="true", b="exit 1")
    shown = box.on_a_terminal(*batch.arguments)
    for expected in ("2/2", "TASK", "failed (worker_exit)", "$1.00"):
        assert expected in shown
