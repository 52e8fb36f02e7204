"""`--verify`: the task's own check has the last word."""

import os
import subprocess

from claude_runner.runs.files import Json
from claude_runner.runs.verdicts import FINISHED, Verdict, ended
from claude_runner.supervisor.duty import Duty


def verify(duty: Duty, script: str) -> Verdict:
    workspace, path, began = (
        duty.plan.command.workspace,
        duty.plan.directory.verify_log,
        duty.clock.now,
    )
    environment = {**os.environ, "PWD": workspace}
    try:
        with path.open("wb") as log:
            streams = (subprocess.DEVNULL, log, log)
            check = duty.loop.spawn(["/bin/sh", "-c", script], workspace, environment, streams)
    except OSError as error:
        return ended("verify_failed", f"--verify could not start ({error}); run it by hand.")
    report: Json = {"command": script, "exit_code": None, "seconds": None, "log": path.name}
    duty.health = "busy"
    duty.publish(verify=report, message="Running --verify; wait with monitor.sh.")
    interruption = duty.wait(lambda: check.returncode is not None)
    report |= {"exit_code": check.returncode, "seconds": round(duty.clock.now - began, 3)}
    duty.sweep()
    if interruption or not check.returncode:
        return interruption or FINISHED
    advice = "read verify.log, then continue with continue.sh"
    return ended("verify_failed", f"--verify exited with {check.returncode}; {advice}.")
