"""Whether the processes of a running tool are doing real work."""

import os
from contextlib import suppress

from claude_runner.supervisor.processes import family

# Less than this is what a polling loop or an idle server uses.
_LEAST_SECONDS = 0.05
_LEAST_SHARE = 0.05


class ToolCpu:
    def __init__(self) -> None:
        self.sampled_at = 0.0
        self._used: dict[int, float] = {}
        self._runnable: set[int] = set()

    def sample(self, worker_pid: int, now: float, since: float, *, skip_servers: bool) -> bool:
        """Daemons of finished calls are nobody's descendants here, so they do not count."""
        import psutil

        used, runnable = {}, set()
        for process in family(worker_pid):
            with suppress(psutil.Error, OSError), process.oneshot():
                # MCP servers share Claude's process group; each Bash call has its own.
                is_server = skip_servers and os.getpgid(process.pid) == worker_pid
                if process.pid != worker_pid and not is_server:
                    used[process.pid] = sum(process.cpu_times()[:4])
                    if process.status() == psutil.STATUS_RUNNING:
                        runnable.add(process.pid)
        gains = {pid: max(0.0, seconds - self._used.get(pid, 0)) for pid, seconds in used.items()}
        interval = now - max(since, self.sampled_at)
        # On a crowded machine a process that always wants the CPU gets only a sliver of it.
        starved = any(gains[pid] for pid in runnable & self._runnable)
        self._used, self._runnable, self.sampled_at = used, runnable, now
        return starved or sum(gains.values()) >= max(_LEAST_SECONDS, _LEAST_SHARE * interval)
