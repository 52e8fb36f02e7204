"""Launch, wait, read and continue, on the real CLI."""

import json
import re
import stat
import time
from pathlib import Path

import pytest

from claude_runner.runs.status import FIELDS
from claude_runner.testing.api import texts
from claude_runner.testing.replies import HttpError, hang, say, think, together, use
from claude_runner.testing.sandbox import API_KEY
from tests.harness import SHELL_ALLOWED, is_alive, stored, until, verdict, warnings
from tests.stand_in import await_file

pytestmark = pytest.mark.portable


def test_an_edit_with_its_diff(box, api):
    (box.workspace / "earlier.txt").write_text("not this run's\n")
    write = use("Write", file_path=str(box.workspace / "new.txt"), content="fresh\n")
    prompt = api.script("write", write, say("Written."))
    done = box.cli("run", "--prompt", prompt, "--permission-mode", "acceptEdits")
    (run,) = box.runs.iterdir()
    status = stored(run)
    assert (done.returncode, done.stdout) == (0, "Written.")
    first, last = done.stderr.splitlines()[0], done.stderr.splitlines()[-1]
    assert first == f"claude-runner: run {run} session {status['session_id']}"
    assert last.startswith("claude-runner: finished after")
    assert tuple(status) == FIELDS
    assert verdict(status) == ("finished", None, 0)
    assert status["changed_files"] == ["new.txt"]
    assert status["preflight"] == {
        "status": "authenticated",
        "auth_method": "api_key",
        "cli_version": "2.1.358",
    }
    assert status["routing"] == {
        "requested_model": None,
        "requested_effort": None,
        "resolved_model": api.requests[-1]["model"],
        "permission_mode": "acceptEdits",
    }
    assert (status["tool_counts"], status["num_turns"]) == ({"Write": 1}, 2)
    assert (status["resumable"], status["final_is_partial"]) == (True, False)
    assert status["warnings"] == []
    assert stat.S_IMODE(run.stat().st_mode) == 0o700
    assert (run / "prompt.txt").read_text() == prompt
    assert not any(API_KEY.encode() in it.read_bytes() for it in run.rglob("*") if it.is_file())
    (box.workspace / "new.txt").unlink()
    box.git("apply", run / "workspace.diff")
    assert (box.workspace / "new.txt").read_text() == "fresh\n"


def test_launch_in_the_background_then_monitor(box, api):
    go = box.signal_file("go")
    api.script("work", use("Bash", command=await_file(go)), say("Done."))
    pointer = box.workspace / "pointer"
    pointer.write_text("/an/old/run\n")
    options = " ".join(SHELL_ALLOWED)
    box.shell(f"claude-runner run --prompt work {options} --run-dir-file pointer >log 2>&1 &")
    run = Path(until(lambda: _fresh_pointer(pointer)))
    until(lambda: stored(run)["health"] == "busy")
    assert box.call(run / "monitor.sh", "--timeout", "0.1", cwd="/").returncode == 75
    go.write_text("go")
    done = box.call(run / "monitor.sh", cwd="/", env={"PATH": "/nowhere"})
    assert (done.returncode, done.stdout.count("\n")) == (0, 1)
    assert (run / "final.md").read_text() == "Done."
    assert stored(run)["changed_files"] == []


def _fresh_pointer(pointer):
    try:
        return pointer.read_text().strip().replace("/an/old/run", "")
    except FileNotFoundError:
        return None


def test_a_continuation_has_the_same_tools_and_its_own_cost(box, api):
    first = box.run("remember 41", "--tools", "Read,Grep", "--name", "one", "--effort", "low")
    tools = api.requests[-1]["tools"]
    second = box.resume(first, "what number?", cwd="/")
    request = api.requests[-1]
    assert request["tools"] == tools
    assert {tool["name"] for tool in tools} & {"Grep", "Read", "Bash"} == {"Grep", "Read"}
    assert any("remember 41" in texts(message) for message in request["messages"])
    assert second["session_id"] == first["session_id"]
    assert (second["mode"], second["parent_run"]) == ("resume", first["run_dir"])
    assert (second["workspace"], second["name"]) == (str(box.workspace), None)
    assert second["routing"]["requested_effort"] == "low"
    assert second["cost_usd"] == first["cost_usd"] > 0
    assert second["usage"]["input_tokens"] == 100
    assert second["session_cost_usd"] == pytest.approx(2 * first["cost_usd"])


def test_a_background_subagents_report(box, api):
    go = box.signal_file("go")
    api.script("look around", say("Found three callers."))
    agent = use("Agent", description="Search", prompt="look around", subagent_type="Explore")
    api.script("delegate", agent, use("Bash", command=await_file(go)), say("All done."))
    run = box.start("delegate", *SHELL_ALLOWED)
    (report,) = until(lambda: list(run.glob("child-reports/*.md")))
    assert report.read_text() == "Found three callers."
    go.write_text("go")
    status = box.wait(run)
    assert (status["state"], status["result"]) == ("finished", "All done.")
    (child,) = status["children"]
    assert (child["agent_type"], child["status"]) == ("Explore", "completed")
    assert run / child["report"] == report
    assert status["usage"]["input_tokens"] == 100 * len(api.requests)


def test_a_stall_despite_pings_keeps_the_half_message(box, api):
    run = box.start(api.script("hang", hang("Half a sen")), "--stall-timeout", "3")
    status = box.wait(run)
    assert verdict(status) == ("stalled", "inactivity", 124)
    assert "waiting on the model" in status["message"]
    assert (status["result"], status["final_is_partial"]) == ("Half a sen", True)
    assert box.resume(status, api.script("wake up", say("Here.")))["result"] == "Here."


def test_a_silent_tool_is_not_a_stall(box, api):
    prompt = api.script("nap", use("Bash", command="sleep 4"), say("Rested."))
    assert box.run(prompt, *SHELL_ALLOWED, "--stall-timeout", "3")["state"] == "finished"


def test_long_thinking_is_not_a_stall(box, api):
    prompt = api.script("ponder", think("hm " * 20, say("So."), seconds_per_word=0.2))
    assert box.run(prompt, "--stall-timeout", "3")["result"] == "So."


def test_a_silent_background_subagent_is_neither_stalled_nor_killed_by_the_cli(box, api):
    api.script("dig", use("Bash", command="sleep 4"), say("Dug."))
    agent = use("Agent", description="Dig", prompt="dig", subagent_type="general-purpose")
    prompt = api.script("delegate", agent, say("Waiting."), say("It is dug."))
    ceiling = {"CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "200"}
    status = box.run(prompt, *SHELL_ALLOWED, "--stall-timeout", "3", env=ceiling)
    assert (status["state"], status["result"]) == ("finished", "It is dug.")


def test_a_subagent_that_the_cli_kills_fails_the_run(box, api):
    api.script("dig", use("Bash", command="sleep 30"), say("Dug."))
    agent = use("Agent", description="Dig", prompt="dig", subagent_type="general-purpose")
    ceiling = json.dumps({"env": {"CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "200"}})
    prompt = api.script("delegate", agent, say("Waiting."))
    status = box.run(prompt, *SHELL_ALLOWED, "--", "--settings", ceiling)
    assert verdict(status) == ("failed", "background_work_killed", 1)
    assert (status["result"], status["final_is_partial"]) == ("Waiting.", True)


def test_a_deadline_leaves_no_daemon(box, api):
    daemons = f"{box.daemon('a')}; {box.daemon('b', 'nohup')}"
    steps = (
        use("Bash", command=daemons),
        together(say("So far."), use("Bash", command="sleep 60")),
    )
    status = box.run(api.script("serve", *steps), *SHELL_ALLOWED, "--timeout", "6")
    assert verdict(status) == ("timed-out", "deadline", 124)
    assert (status["result"], status["final_is_partial"]) == ("So far.", True)
    assert not is_alive(box.await_pid("a"))
    assert not is_alive(box.await_pid("b"))
    assert box.processes() == []


@pytest.mark.parametrize("leave", [False, True])
def test_daemons_outlive_a_finished_run_only_by_leave(box, api, leave):
    prompt = api.script("serve", use("Bash", command=box.daemon("a")), say("Serving."))
    status = box.run(prompt, *SHELL_ALLOWED, *["--leave-processes"] * leave)
    assert status["state"] == "finished"
    assert is_alive(box.await_pid("a")) == leave
    assert ("processes_swept" in warnings(status)) != leave


def test_the_last_of_several_results_counts(box, api):
    background = use("Bash", command="sleep 0.5", run_in_background=True)
    prompt = api.script("test", background, say("Started."), say("Tests pass."))
    status = box.run(prompt, *SHELL_ALLOWED)
    assert (status["state"], status["result"], status["num_turns"]) == (
        "finished",
        "Tests pass.",
        3,
    )


def test_a_result_then_only_a_background_command(box, api):
    background = use("Bash", command="sleep 60", description="dev server", run_in_background=True)
    run = box.start(api.script("serve", background, say("It is up.")), *SHELL_ALLOWED)
    status = until(lambda: stored(run)["num_turns"] and stored(run))
    assert (status["health"], status["activity"]) == ("busy", "background command: dev server")
    box.cli("stop", run)
    status = box.wait(run)
    assert (*verdict(status), status["result"]) == ("interrupted", "stopped", 143, "It is up.")
    # The resumed CLI opens with an empty result for the command that was killed.
    assert box.resume(status, api.script("more", say("More.")))["result"] == "More."


def test_a_success_that_our_signal_flushes_is_not_finished(box, api):
    api.script("dig", use("Bash", command="sleep 60"))
    agent = use("Agent", description="Dig", prompt="dig", subagent_type="general-purpose")
    run = box.start(api.script("delegate", agent, say("Waiting.")), *SHELL_ALLOWED)
    until(lambda: '"text":"Waiting."}]' in (run / "events.jsonl").read_text())
    box.cli("stop", run)
    assert verdict(stored(run)) == ("interrupted", "stopped", 143)


def test_a_scheduled_wake_up_outlasts_the_stall_limit(box, api):
    wake = use("ScheduleWakeup", delaySeconds=60, reason="CI", prompt="check", noop=False)
    prompt = api.script("later", wake, say("Back soon."))
    status = box.run(prompt, *SHELL_ALLOWED, "--stall-timeout", "3", "--timeout", "7")
    assert (status["state"], status["result"]) == ("timed-out", "Back soon.")


def test_logged_out(box, api):
    status = box.run(env={"ANTHROPIC_API_KEY": None})
    assert verdict(status) == ("failed", "not_logged_in", 78)
    assert (status["preflight"]["status"], status["resumable"]) == ("not_logged_in", False)
    assert (status["pid"], status["cost_usd"], list(api.requests)) == (None, None, [])


def test_a_rejected_key_ends_the_run_in_seconds(box, api):
    api.unscripted = HttpError(401, "invalid x-api-key", "authentication_error")
    status = box.run()
    assert verdict(status) == ("failed", "auth_rejected", 78)
    assert len(api.requests) < 6


def test_an_api_error_is_not_passed_off_as_the_answer(box, api):
    api.unscripted = HttpError(400, "the moon is wrong", "invalid_request_error")
    status = box.run()
    assert (*verdict(status), status["result"]) == ("failed", "api_error", 1, "")
    assert "the moon is wrong" in status["message"]


def test_an_answer_that_talks_of_errors_is_finished(box, api):
    text = "API Error: 401. Not logged in. You've hit your limit. [auto_mode_unchecked]"
    assert box.run(api.script("quote", say(text)))["state"] == "finished"


def test_a_usage_limit_gives_its_reset_time(box, api):
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": str(reset := int(time.time()) + 7200),
    }
    api.unscripted = HttpError(429, "limit", "rate_limit_error", headers)
    status = box.run(env={"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": "made-up"})
    assert (*verdict(status), status["resumable"]) == ("failed", "rate_limited", 1, True)
    assert status["rate_limit"]["resets_at"][:19] == time.strftime("%FT%T", time.gmtime(reset))
    assert status["rate_limit"]["resets_at"] in status["message"]


def test_an_announced_back_off_is_not_a_stall(box, api):
    replies = iter([HttpError(429, "slow down", "rate_limit_error", {"retry-after": "4"})])
    api.unscripted = lambda request: next(replies, say("Through."))
    assert box.run("go", "--stall-timeout", "3")["result"] == "Through."


@pytest.mark.parametrize("retries", ["0", "10"])
def test_a_blocked_network_is_named(box, api, retries):
    api.__exit__()
    env = {"CLAUDE_CODE_MAX_RETRIES": retries}
    status = box.run("go", "--busy-timeout", "2", env=env)
    assert status["reason"] == ("api_error" if retries == "0" else "inactivity")
    assert re.search("network.*blocked", status["message"])


@pytest.mark.parametrize(
    ("options", "reason"),
    [(("--max-turns", "2"), "max_turns"), (("--max-budget-usd", "0.001"), "max_budget")],
)
def test_claudes_own_limits(box, api, options, reason):
    prompt = api.script("loop", together(say("Again."), use("Bash", command="true")))
    status = box.run(prompt, *SHELL_ALLOWED, *options)
    assert verdict(status) == ("failed", reason, 1)
    assert (status["result"], status["final_is_partial"]) == ("Again.", True)


def test_structured_output(box, api):
    schema = ("--json-schema", '{"type":"object","properties":{"n":{"type":"integer"}}}')
    met = box.run(api.script("count", use("StructuredOutput", n=3), say("")), *schema)
    assert (met["state"], met["structured_output"]) == ("finished", {"n": 3})
    unmet = box.resume(met, api.script("chat", say("Three.")))
    assert (unmet["reason"], unmet["result"]) == ("no_structured_output", "Three.")
    assert box.resume(unmet, "chat", "--json-schema", "")["state"] == "finished"


@pytest.mark.parametrize("options", [(), ("--model", "claude-haiku-4-5")])
def test_auto_mode_unchecked_or_downgraded(box, api, options):
    prompt = api.script("script", use("Bash", command="perl -e 1"), say("I was blocked."))
    status = box.run(prompt, *options)
    assert verdict(status) == ("failed", "mode_unavailable", 1)
    assert (status["result"], status["final_is_partial"]) == ("I was blocked.", False)
    assert "--allowed-tools" in status["message"]


def test_another_mode_or_model_and_plain_denials_are_warnings(box, api):
    assert list(warnings(box.run("go", "--model", "claude-haiku-4-5"))) == ["mode_changed"]
    prompt = api.script("touch", use("Bash", command="touch x"), say("Denied."))
    denied = box.run(prompt, "--permission-mode", "dontAsk")
    assert (denied["state"], list(warnings(denied))) == ("finished", ["permission_denied"])
    assert denied["permission_denials"][0]["tool_input"] == {"command": "touch x"}
    first = api.requests[-1]["model"]
    missing = HttpError(404, f"model: {first}", "not_found_error")
    api.gateway = lambda request: missing if request["model"] == first else None
    fallen = box.run()
    assert fallen["routing"]["resolved_model"] == api.requests[-1]["model"] != first
    assert "model_changed" in warnings(fallen)


def test_a_flag_that_claude_rejects(box):
    status = box.run("go", "--", "--no-such-flag")
    assert verdict(status) == ("failed", "worker_exit", 1)
    assert "--no-such-flag" in status["message"]


def test_a_slash_command_is_finished_only_if_it_worked(box):
    assert box.run("/context")["state"] == "finished"
    # This one needs origin/HEAD.
    failed = box.run("/security-review")
    assert (*verdict(failed), failed["result"]) == ("failed", "no_result", 1, "")


def test_the_demo(box):
    done = box.cli("demo", env={"CLAUDE_BIN": None, "ANTHROPIC_API_KEY": None})
    assert done.returncode == 0, done.stdout
    for shown in ("scripted", "+Hello, world", "You asked: Fix the typo", "is now spelled"):
        assert shown in done.stdout
    assert len(list(Path(done.stdout.split()[-1]).glob("*/status.json"))) == 3
