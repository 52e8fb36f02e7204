"""Hand Claude Code a task, walk away, and trust the run directory."""

from typing import TYPE_CHECKING

__all__ = ["Options", "Refusal", "Run", "launch"]
__version__ = "0.1.0"

if TYPE_CHECKING:
    from claude_runner.api import Options, Refusal, Run, launch
else:

    def __getattr__(name: str) -> object:
        # Every command imports this package, and few of them need the API.
        if name not in __all__:
            raise AttributeError(name)
        from claude_runner import api

        return getattr(api, name)
