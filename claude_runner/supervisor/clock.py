"""The run's own time, which stands still while the machine sleeps or the run is paused."""

import time

# Waking this much later than planned means that we were not running.
_OVERSLEEP_SECONDS = 0.5
# What such a gap counts for: little, but enough that deadlines come on a machine that always lags.
_GAP_SECONDS = 0.05


def counted(passed: float, planned: float) -> float:
    return passed if passed <= planned + _OVERSLEEP_SECONDS else _GAP_SECONDS


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.epoch = time.time()
        self._monotonic, self._cpu = time.monotonic(), time.process_time()

    def note_pause(self) -> None:
        """We were stopped at some point since the last reading, so count none of that time."""
        self._monotonic = time.monotonic()

    def advance(self, planned_sleep: float) -> None:
        monotonic, cpu = time.monotonic(), time.process_time()
        self.now += counted(max(0, monotonic - self._monotonic), planned_sleep + cpu - self._cpu)
        self._monotonic, self._cpu, self.epoch = monotonic, cpu, time.time()

    def date(self, epoch: float, not_before: float) -> float:
        """When a file changed, held inside what we know, since the wall clock may have stepped."""
        return max(not_before, min(self.now, self.now - (self.epoch - epoch)))
