from pathlib import Path

import pytest

from claude_runner.testing.api import texts
from claude_runner.testing.replies import HttpError, say, use
from tests import stand_in as cli
from tests.harness import SHELL_ALLOWED, is_alive, verdict, warnings

pytestmark = pytest.mark.portable


@pytest.mark.parametrize("exit_code", [0, 3])
def test_verify_decides_and_leaves_nothing(box, exit_code):
    box.stand_in("echo new > made", cli.result())
    check = f"cat made; touch by-verify; {box.daemon('daemon')}; exit {exit_code}"
    status = box.run("go", "--verify", check)
    assert verdict(status) == (
        ("failed", "verify_failed", 1) if exit_code else ("finished", None, 0)
    )
    assert (status["verify"]["exit_code"], status["changed_files"]) == (exit_code, ["made"])
    assert (status["result"], status["final_is_partial"]) == ("done", False)
    assert Path(status["run_dir"], "verify.log").read_text() == "new\n"
    assert not is_alive(box.await_pid("daemon"))


def test_only_the_deadline_bounds_verify(box):
    box.stand_in(cli.result())
    status = box.run("go", "--verify", "sleep 60", "--stall-timeout", "1", "--timeout", "3")
    assert (status["state"], status["verify"]["exit_code"]) == ("timed-out", None)
    assert box.processes() == []


def test_verify_is_not_run_after_a_failure(box):
    box.stand_in("exit 1")
    assert box.run("go", "--verify", "true")["verify"] is None


@pytest.mark.parametrize("exit_code", [0, 1])
def test_daemons_with_leave_serve_verify_and_stay_only_if_it_passes(box, exit_code):
    box.stand_in(box.daemon("server"), cli.result())
    check = f"kill -0 $(cat {box.root}/server) || exit 9; {box.daemon('checks')}; exit {exit_code}"
    status = box.run("go", "--leave-processes", "--verify", check)
    assert status["verify"]["exit_code"] == exit_code
    assert is_alive(box.await_pid("server")) == (exit_code == 0)
    assert not is_alive(box.await_pid("checks"))


@pytest.fixture
def three_tools(api):
    """A task of three tool calls, behind a gateway that rejects a bare tool result."""

    def gateway(request):
        last = next(it for it in reversed(request["messages"]) if it["role"] == "user")
        if "tool_result" in str(last) and not any("Continue." in it for it in texts(last)):
            return HttpError(
                400, "Expected `thinking`, but found `tool_use`", "invalid_request_error"
            )
        return None

    api.gateway = gateway
    tools = (use("Bash", command=f"echo {number} >> steps") for number in (1, 2, 3))
    return api.script("three tools", *tools, say("All three."))


def test_without_step_mode_the_gateway_fails_the_run(box, three_tools):
    assert box.run(three_tools, *SHELL_ALLOWED)["reason"] == "api_error"


@pytest.mark.parametrize("mode", ["on", "auto"])
def test_step_mode_gets_through_and_sends_the_prompt_once(box, api, three_tools, mode):
    status = box.run(three_tools, *SHELL_ALLOWED, "--step-mode", mode)
    assert (status["state"], status["result"]) == ("finished", "All three.")
    assert (box.workspace / "steps").read_text() == "1\n2\n3\n"
    assert sum(texts(it).count(three_tools) for it in api.requests[-1]["messages"]) == 1
    assert (status["tool_counts"], status["usage"]["input_tokens"]) == ({"Bash": 3}, 400)
    assert ("step_mode" in warnings(status)) == (mode == "auto")


@pytest.mark.parametrize(
    ("option", "value"), [("max-steps", "2"), ("max-turns", "2"), ("max-budget-usd", "0.0015")]
)
def test_limits_span_the_steps(box, three_tools, option, value):
    status = box.run(three_tools, *SHELL_ALLOWED, "--step-mode", "on", f"--{option}", value)
    assert status["reason"] == option.removesuffix("-usd").replace("-", "_")
    assert status["tool_counts"] == {"Bash": 2}


def test_auto_does_not_step_for_another_400(box, api):
    api.unscripted = HttpError(400, "bad tool schema", "invalid_request_error")
    status = box.run("go", "--step-mode", "auto")
    assert status["reason"] == "api_error"
    assert "step_mode" not in warnings(status)


def test_a_step_starts_no_background_command_that_would_hold_it_up(box, api):
    prompt = api.script(
        "serve", use("Bash", command="sleep 60", run_in_background=True), say("Up.")
    )
    status = box.run(prompt, *SHELL_ALLOWED, "--step-mode", "on", "--stall-timeout", "10")
    assert (status["state"], status["result"]) == ("finished", "Up.")
