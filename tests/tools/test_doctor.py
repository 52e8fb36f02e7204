import json


def checks(box, *options, **how):
    done = box.cli("doctor", "--json", *options, **how)
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return {check["name"]: check["ok"] for check in report["checks"]}


def test_a_healthy_machine_and_one_request_only_with_smoke(box, api):
    assert checks(box) == {"cli": True, "sign-in": True, "run root": True, "git": True}
    assert (len(api.requests), box.runs.exists()) == (0, False)
    assert checks(box, "--smoke")["smoke"] is True
    assert len(api.requests) == 1


def test_each_problem_is_found(box):
    env = {"ANTHROPIC_API_KEY": None, "PATH": "/nowhere"}
    found = checks(box, "--smoke", "--run-root", "greeting.txt/runs", env=env)
    assert found == {"cli": True, "sign-in": False, "run root": False, "git": False, "smoke": False}
    assert checks(box, "--claude-bin", "/no/claude")["cli"] is False
