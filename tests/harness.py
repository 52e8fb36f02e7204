"""The product as a user meets it: through its command, in a sandbox."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from claude_runner.testing.sandbox import Sandbox
from tests import stand_in

COMMAND = str(Path(sys.executable).with_name("claude-runner"))
REPOSITORY = Path(__file__).parent.parent
PORTABLE = os.environ.get("CLAUDE_RUNS_PORTABLE") == "1" or sys.platform != "linux"
# The scripted API cannot answer auto mode's server-side check.
SHELL_ALLOWED = ("--permission-mode", "dontAsk", "--allowed-tools", "Bash,Agent,Edit,Write")


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def stored(run):
    return json.loads((Path(run) / "status.json").read_bytes())


def verdict(status):
    return status["state"], status["reason"], status["exit_code"]


def warnings(status):
    return {warning["code"]: warning["message"] for warning in status["warnings"]}


def files(root):
    found = {}
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if name != ".git"]
        for path in (Path(directory, name) for name in names + subdirectories if name != ".git"):
            name = str(path.relative_to(root))
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Box(Sandbox):
    def __init__(self, root, api_url, claude):
        super().__init__(root, api_url, claude)
        if "CLAUDE_RUNS_PORTABLE" in os.environ:
            self.environment["CLAUDE_RUNS_PORTABLE"] = os.environ["CLAUDE_RUNS_PORTABLE"]

    def _how(self, env=None, **more):
        merged = self.environment | (env or {})
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        return {"cwd": self.workspace, "env": environment, **more}

    def call(self, *command, **how):
        defaults = {"capture_output": True, "timeout": 90, "encoding": "utf-8"}
        if "input" not in how:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run(command, check=False, **self._how(**defaults | how))

    def cli(self, *arguments, **how):
        return self.call(COMMAND, *arguments, **how)

    def shell(self, script, **how):
        path = {"PATH": f"{Path(COMMAND).parent}:{self.environment['PATH']}"}
        return self.call("bash", "-euo", "pipefail", "-c", script, env=path, **how)

    def spawn(self, *command, **how):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(command, start_new_session=True, **self._how(**quiet | how))

    def on_a_terminal(self, *arguments, env=None):
        screen, line = os.openpty()
        env = {"TERM": "xterm", "COLUMNS": 100, **(env or {})}
        process = self.spawn(COMMAND, *arguments, stdout=line, stderr=line, env=env)
        os.close(line)
        shown = b""
        with open(screen, "rb", buffering=0) as file, suppress(OSError):
            while piece := file.read(65536):
                shown += piece
        process.wait(30)
        return shown.decode()

    def reply(self, *command, **how):
        """The status that a command prints, which must agree with its exit code."""
        done = self.call(*command, **how)
        assert done.stdout, done.stderr
        status = json.loads(done.stdout)
        assert done.returncode == status["exit_code"], done.stderr
        return status

    def run(self, prompt="go", *options, mode="run", **how):
        return self.reply(COMMAND, mode, "--json", "--prompt", prompt, *options, **how)

    def resume(self, status, prompt="go on", *options, **how):
        script = f"{status['run_dir']}/continue.sh"
        return self.reply(script, "--json", "--prompt", prompt, *options, **how)

    def start(self, prompt="go", *options, **how):
        done = self.cli("run", "--detach", "--prompt", prompt, *options, **how)
        assert done.returncode == 0, done.stderr
        return Path(done.stdout.removesuffix("\n"))

    def wait(self, run):
        return self.reply(f"{run}/monitor.sh", "--json")

    def refusal(self, *arguments, **how):
        done = self.cli(*arguments, **how)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    def stand_in(self, *steps, auth=stand_in.SIGNED_IN):
        """From now on, run these shell steps in place of the CLI."""
        path = self.root / f"stand-in-{os.urandom(3).hex()}"
        path.write_text(stand_in.script(steps, auth))
        path.chmod(0o700)
        self.environment["CLAUDE_BIN"] = str(path)
        return path

    def signal_file(self, name):
        """A path by which a test and a worker tell each other that something has happened."""
        return self.root / name

    def await_pid(self, name):
        path = self.signal_file(name)
        return int(until(lambda: path.exists() and path.read_text().strip()))

    def daemon(self, name, launcher="setsid"):
        """A shell command that leaves a daemon behind, and returns once it has written its pid."""
        path = shlex.quote(str(self.signal_file(name)))
        body = shlex.quote(f"echo $$ > {path}; exec /bin/sleep 100")
        return f"({launcher} /bin/sh -c {body} >/dev/null 2>&1 &); {stand_in.await_file(path)}"

    def processes(self):
        """Every live process that has this sandbox's home, and so was started from it."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get("HOME") == str(self.home) and process.pid != os.getpid():
                    found.append(process)
        return found

    def end_processes(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
