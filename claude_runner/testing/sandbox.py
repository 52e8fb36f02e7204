"""A scratch home and repository where the real CLI meets the scripted model and nothing else."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

from claude_runner.runs.errors import Refusal

API_KEY = "sk-ant-scripted-not-a-secret"


def bundled_claude() -> Path:
    """The CLI inside Anthropic's wheel. Importing the package would take most of a second."""
    spec = importlib.util.find_spec("claude_agent_sdk")
    if not (spec and spec.origin):
        advice = (
            "reinstall from the same path or git URL with the [demo] extra, or give --claude-bin"
        )
        raise Refusal(f"the demo needs a Claude Code CLI; {advice}")
    return Path(spec.origin).with_name("_bundled") / "claude"


class Sandbox:
    def __init__(self, root: Path, api_url: str, claude: Path) -> None:
        self.root = root
        self.home, self.workspace, self.runs = root / "home", root / "repository", root / "runs"
        self.home.mkdir()
        (root / "tmp").mkdir()
        git = shutil.which("git") or "/usr/bin/git"
        # An allow-list: no credential, gateway or setting of the caller's gets in.
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "PATH": os.pathsep.join(["/usr/bin", "/bin", os.path.dirname(git)]),
            "ANTHROPIC_BASE_URL": api_url,
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_BIN": str(claude),
            "CLAUDE_RUNS_DIR": str(self.runs),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        identity = "[user]\nname = Scripted\nemail = scripted@example.invalid\n"
        (self.home / ".gitconfig").write_text(f"{identity}[init]\ndefaultBranch = main\n")
        self.make_repository(self.workspace)

    def make_repository(self, path: Path) -> Path:
        path.mkdir(parents=True)
        (path / "greeting.txt").write_text("Helo, world\n")
        for command in (("init",), ("add", "."), ("commit", "-m", "Greet the world")):
            self.git(*command, cwd=path)
        return path

    def git(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        done = subprocess.run(
            ["git", *arguments],
            cwd=cwd or self.workspace,
            env=self.environment,
            capture_output=True,
            check=True,
        )
        return os.fsdecode(done.stdout)
