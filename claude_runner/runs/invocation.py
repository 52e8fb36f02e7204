"""How to start this installation again, from anywhere and without PATH."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def own_command() -> list[str]:
    # -P: a workspace's own json.py must not stand in for the standard one.
    return [sys.executable, "-P", "-X", "utf8", str(PACKAGE / "__main__.py")]


def installed_command() -> list[str]:
    """The same for people to read: the console script, where it belongs to this interpreter."""
    script = Path(sys.executable).with_name("claude-runner")
    return [str(script)] if sys.prefix != sys.base_prefix and script.exists() else own_command()
