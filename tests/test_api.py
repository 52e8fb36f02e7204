import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import claude_runner
from claude_runner.testing.replies import hang, say


def test_launch_wait_answer_resume(inside, api):
    run = claude_runner.launch(
        prompt=api.script("hi", say("Hello.")), workspace=inside.workspace, timeout="1m"
    )
    assert (run.wait("1m")["state"], run.answer()) == ("finished", "Hello.")
    assert [event["type"] for event in run.events()][-1] == "result"
    assert claude_runner.Run(run.directory.name).status() == run.status()
    follow_up = run.resume(prompt=api.script("more", say("More.")), tools=["Read", "Grep"])
    assert (follow_up.wait()["session_id"], follow_up.answer()) == (
        run.status()["session_id"],
        "More.",
    )


def test_a_timeout_leaves_the_run_alone_and_stop_ends_it(inside, api):
    run = claude_runner.launch(prompt=api.script("hang", hang("So")))
    threads = set(threading.enumerate())
    for _ in range(5):
        with pytest.raises(TimeoutError):
            run.wait(0.01)
    assert len([it for it in set(threading.enumerate()) - threads if "_sleep_on" in it.name]) == 1
    assert run.answer() is None
    assert run.stop()["reason"] == "stopped"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stal_timeout": 3}, "did you mean stall_timeout"),
        ({"workspace": "nowhere"}, "not a directory"),
        ({"write_scope": []}, "list is empty"),
        ({"read_only": "yes"}, "true or false"),
        ({"model": "a\0b"}, "NUL"),
        ({"prompt": b"bytes"}, "expected text"),
    ],
)
def test_bad_options_raise_a_refusal(inside, options, cause):
    with pytest.raises(claude_runner.Refusal, match=cause):
        claude_runner.launch(**{"prompt": "go", **options})


def test_from_threads_without_a_fork_a_handler_or_a_zombie(inside, monkeypatch):
    monkeypatch.delattr(os, "fork")
    handlers = [signal.getsignal(number) for number in signal.Signals]
    children = psutil.Process().children()

    def ask(number):
        run = claude_runner.launch(prompt="-", name=str(number), read_only=True)
        return run.wait()["name"], run.answer()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == [(str(number), "OK") for number in range(4)]
    assert [signal.getsignal(number) for number in signal.Signals] == handlers
    assert set(psutil.Process().children()) <= set(children)
