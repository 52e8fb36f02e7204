"""Work that goes on after Claude's turn, on the real CLI."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from claude_runner.testing.replies import hang, say, use
from tests.harness import SHELL_ALLOWED, stored, until, verdict

pytestmark = pytest.mark.portable

ALLOWED = (*SHELL_ALLOWED, "--allowed-tools", "Workflow,ScheduleWakeup")
WAKE_UP = use("ScheduleWakeup", delaySeconds=60, reason="CI", prompt="p", noop=False)
WORKFLOW = use(
    "Workflow", script='export const meta = {name: "w", description: "d"}\nawait agent("the part")'
)


def test_a_workflow_is_busy_and_its_subagents_reports_are_kept(box, api):
    api.unscripted = say("one two three four five six", seconds_per_word=0.8)
    prompt = api.script("fan out", WORKFLOW, say("Waiting."), say("All done."))
    status = box.run(prompt, *ALLOWED, "--stall-timeout", "3", "--busy-timeout", "30")
    assert (status["state"], status["result"]) == ("finished", "All done.")
    reports = {it.read_text() for it in Path(status["run_dir"]).glob("child-reports/*")}
    assert "one two three four five six" in reports


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (WORKFLOW, "background_work_killed"),
        (WAKE_UP, "no_result"),
    ],
)
def test_an_interim_answer_is_not_finished_when_somebody_interrupts_claude(box, api, call, reason):
    api.unscripted = hang()
    run = box.start(api.script("begin", call, say("Waiting.")), *ALLOWED)
    until(lambda: (run / "events.jsonl").read_text().count('"message_stop"') == 2)
    until(lambda: stored(run)["health"] == "busy" and stored(run)["resumable"])
    os.kill(stored(run)["pid"], signal.SIGINT)
    status = box.wait(run)
    assert verdict(status) == ("failed", reason, 1)
    assert (status["result"], status["final_is_partial"]) == ("Waiting.", True)


def test_a_subagent_that_a_stop_hook_sends_back_is_still_at_work(box, api):
    once = (
        f"[ -e {box.root}/sent ] && exit 0; touch {box.root}/sent; sleep 3; echo More >&2; exit 2"
    )
    hooks = {"SubagentStop": [{"hooks": [{"type": "command", "command": once}]}]}
    api.script("the part", say("A draft."), use("Bash", command="sleep 3"), say("The report."))
    agent = use("Agent", description="part", prompt="the part")
    prompt = api.script("delegate", agent, say("Waiting."), say("All done."))
    flags = ("--", "--settings", json.dumps({"hooks": hooks}))
    status = box.run(prompt, *ALLOWED, "--report-timeout", "1.5", *flags)
    assert (status["state"], status["result"]) == ("finished", "All done.")
    assert Path(status["run_dir"], status["children"][0]["report"]).read_text() == "The report."


def test_a_wake_up_that_claude_cancels_is_not_owed(box, api):
    def cancel(request):
        return use("CronDelete", id=re.search(r"\b[0-9a-f]{8}\b", str(request["messages"][-1]))[0])

    prompt = api.script("think again", WAKE_UP, use("CronList"), cancel, say("Done."))
    status = box.run(prompt, *ALLOWED, "--timeout", "30")
    assert (status["state"], status["tools_failed"]) == ("finished", 0)
