"""`--verify`: the task's own check has the last word."""

import os
import subprocess

from claude_runner.runs.files import Json
from claude_runner.runs.verdicts import FINISHED, Verdict, ended
from claude_runner.supervisor.duty import Duty


def verify(duty: Duty, script: str) -> Verdict:
    workspace, directory, began = duty.plan.command.workspace, duty.plan.directory, duty.clock.now
    path, environment = directory.verify_log, {**os.environ, "PWD": workspace}
    report: Json = {"command": script, "exit_code": None, "seconds": None, "log": path.name}
    duty.health = "busy"
    # First, so that whoever takes over knows that the answer and the diff are complete.
    duty.publish(verify=report, message="Running --verify; wait with monitor.sh.")
    try:
        directory.check_not_removed()
        with path.open("wb") as log:
            streams = (subprocess.DEVNULL, log, log)
            check = duty.loop.spawn(["/bin/sh", "-c", script], workspace, environment, streams)
    except OSError as error:
        return ended("verify_failed", f"--verify could not start ({error}); run it by hand.")
    interruption = duty.wait(lambda: check.returncode is not None)
    report |= {"exit_code": check.returncode, "seconds": round(duty.clock.now - began, 3)}
    duty.sweep()
    if interruption or not check.returncode:
        return interruption or FINISHED
    advice = "read verify.log, then continue with continue.sh"
    return ended("verify_failed", f"--verify exited with {check.returncode}; {advice}.")
