"""Step mode: one turn per Claude process, for gateways that reject a tool loop."""

from claude_runner.claude.events import Result
from claude_runner.runs.files import Json
from claude_runner.runs.verdicts import Verdict, ended
from claude_runner.supervisor.outcome import MAX_BUDGET, MAX_TURNS
from claude_runner.supervisor.tally import Tally

# Never the caller's prompt: that is sent once.
CONTINUE_PROMPT = b"Continue."


class Steps:
    def __init__(self, options: Json) -> None:
        self._options = options
        self.stepping = options["step_mode"] == "on"
        self._taken = 0

    def limits(self, spent: float | None) -> Json:
        """Options that differ for the next Claude process."""
        if not self.stepping:
            return {}
        budget = self._options["max_budget_usd"]
        return {"max_turns": 1, "max_budget_usd": budget and round(budget - (spent or 0), 10)}

    def variables(self) -> dict[str, str]:
        """Background work belongs to one process, and would keep its step from ending."""
        return {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"} if self.stepping else {}

    def after(self, verdict: Verdict, tally: Tally, spent: float | None) -> Verdict | None:
        """The run's verdict, or None if another step follows."""
        if self.stepping and verdict == MAX_TURNS:
            self._taken += 1
        elif self._should_begin(verdict, tally.result):
            self.stepping = True
        else:
            return verdict
        if (most := self._options["max_turns"]) and (tally.num_turns or 0) >= most:
            return MAX_TURNS
        if (budget := self._options["max_budget_usd"]) and (spent or 0) >= budget:
            return MAX_BUDGET
        if self._taken >= self._options["max_steps"]:
            return ended("max_steps", "Claude used up --max-steps; continue with continue.sh.")
        return None

    def _should_begin(self, verdict: Verdict, result: Result | None) -> bool:
        options = self._options
        may = options["step_mode"] == "auto" and not options["no_session_persistence"]
        rejected = result and result.api_status == 400 and "thinking" in result.text.lower()
        return bool(may and not self.stepping and verdict.reason == "api_error" and rejected)
