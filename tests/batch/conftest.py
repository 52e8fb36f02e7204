import json

import pytest

from tests import stand_in as cli
from tests.harness import COMMAND


class Batch:
    """Tasks whose prompts are shell commands. Each notes that it was started."""

    def __init__(self, box):
        self.box, self.file, self.directory = box, box.root / "tasks.jsonl", box.root / "batch"
        self.arguments = ("batch", self.file, "--batch-dir", self.directory, "--read-only")
        box.stand_in(cli.SAVE_SESSION, 'eval "$(cat)"', cli.result(total_cost_usd=1))

    def write(self, **commands):
        lines = (
            {"id": name, "prompt": f"echo {name} >> {self.box.root}/started; {command}"}
            for name, command in commands.items()
        )
        self.file.write_text("".join(json.dumps(line) + "\n" for line in lines))

    def run(self, *options, **how):
        done = self.box.cli(*self.arguments, "--json", *options, **how)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        states = {task["id"]: task["reason"] or task["state"] for task in report["tasks"]}
        assert (done.returncode == 0) == (set(states.values()) == {"finished"})
        return states

    def spawn(self, *options, **how):
        return self.box.spawn(COMMAND, *self.arguments, *options, **how)

    def started(self):
        path = self.box.root / "started"
        return sorted(path.read_text().split()) if path.exists() else []

    def blocked(self):
        return cli.await_file(self.box.root / "go")

    def unblock(self):
        (self.box.root / "go").write_text("go")


@pytest.fixture
def batch(box):
    return Batch(box)
