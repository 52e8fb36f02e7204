import json
import os

import pytest

from claude_runner.testing.api import texts
from claude_runner.testing.replies import HttpError, say, use


@pytest.fixture
def bridge(box):
    def call(*arguments, **how):
        done = box.cli("bridge", "--cd", box.workspace, *arguments, cwd="/", **how)
        reply = json.loads(done.stdout)
        assert (done.returncode == 0, done.stderr) == (reply["success"], "")
        return reply

    return call


def asked(api):
    return [text.strip() for message in api.requests[-1]["messages"] for text in texts(message)]


def test_two_turns_continue_and_fork(bridge, api):
    chosen = "11111111-1111-4111-8111-111111111111"
    first = bridge(
        "--PROMPT", "one", "--session-id", chosen, "--SESSION_ID", "", "--timeout-s", "60"
    )
    assert list(first) == [
        *("success", "SESSION_ID", "agent_messages", "model", "subtype"),
        *("total_cost_usd", "usage", "num_turns", "run_dir"),
    ]
    assert (first["SESSION_ID"], first["agent_messages"], first["subtype"]) == (
        chosen,
        "OK",
        "success",
    )
    second = bridge("--PROMPT", "two", "--SESSION_ID", chosen, "--output-format", "json")
    assert second["total_cost_usd"] == first["total_cost_usd"] > 0
    assert bridge("--PROMPT", "three", "--continue")["SESSION_ID"] == chosen
    assert bridge("--PROMPT", "four", "--continue", "--fork-session")["SESSION_ID"] != chosen
    assert {"one", "two", "three", "four"} <= set(asked(api))


@pytest.mark.parametrize(
    ("grant", "writes"),
    [
        ((), False),
        (("--no-full-access", "--allowed-tools", "Bash"), False),
        (("--permission-mode", "plan", "--allowed-tools", "Bash"), False),
        (("--allowed-tools", "Bash"), True),
        (("--permission-mode", "acceptEdits"), True),
        (("--full-access",), True),
    ],
)
def test_read_only_unless_a_flag_grants(bridge, box, api, grant, writes):
    prompt = api.script("write", use("Bash", command="touch made"), say("Tried."))
    # The CLI refuses bypassPermissions to root outside a sandbox.
    env = {"IS_SANDBOX": "1"} if os.geteuid() == 0 else {}
    reply = bridge("--PROMPT", prompt, *grant, env=env)
    assert (box.workspace / "made").exists() == writes
    assert (reply["tools_used"], reply["tool_counts"]) == (1, {"Bash": 1})
    assert ("permission_denials" in reply, "tools_failed" in reply) == (not writes, not writes)
    (box.workspace / "made").unlink(missing_ok=True)
    again = ("--PROMPT", prompt, "--SESSION_ID", reply["SESSION_ID"])
    assert bridge(*again, env=env)["success"]
    assert bridge(*again, "--mcp-config", '{"mcpServers":{}}', env=env)["success"]
    assert not (box.workspace / "made").exists()


def test_structured_output_and_all_messages(bridge, api):
    prompt = api.script("count", use("StructuredOutput", n=3), say(""))
    reply = bridge(
        "--PROMPT", prompt, "--json-schema", '{"type":"object"}', "--return-all-messages"
    )
    assert reply["structured_output"] == {"n": 3}
    assert {it["type"] for it in reply["all_messages"]} == {"system", "assistant", "user", "result"}
    assert bridge("--PROMPT", api.script("chat", say("Hi.")), "--continue")["success"]


def test_claudes_own_flags_reach_it(bridge, api):
    flags = ("--append-system-prompt", "--be brief", "--model", "claude-haiku-4-5", "--bare")
    bridge("--PROMPT", "go", *flags, "--no-extended-thinking")
    assert "--be brief" in json.dumps(api.requests[-1]["system"])
    assert api.requests[-1].get("thinking", {"type": "disabled"})["type"] == "disabled"
    bridge("--PROMPT", "go", *flags, "--extended-thinking")
    assert api.requests[-1]["thinking"]["type"] != "disabled"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "--prompt"),
        (("--PROMPT",), "expected one argument"),
        (("--PROMPT", "x", "--what"), "--what"),
        (("--PROMPT", "x", "--continue"), "no session"),
        (("--PROMPT", "x", "--SESSION_ID", "unknown"), "no session"),
        (("--PROMPT", "x", "--fork-session"), "needs"),
    ],
)
def test_bad_usage_is_json_too(bridge, arguments, cause):
    reply = bridge(*arguments)
    assert (reply["success"], reply["SESSION_ID"]) == (False, None)
    assert cause in reply["error"]


def test_a_failure_is_json(bridge, api):
    api.unscripted = HttpError(429, "slow down", "rate_limit_error", {"retry-after": "3600"})
    reply = bridge("--PROMPT", "go")
    assert (reply["is_error"], reply["rate_limited"], reply["agent_messages"]) == (True, True, "")
    assert "slow down" in reply["error"]
