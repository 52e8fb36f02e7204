"""What Claude has produced so far, as a pure function of its events."""

import json
from collections import Counter

from claude_runner.claude import events as ev
from claude_runner.claude.jsonl import mapping, text
from claude_runner.runs.files import Json

# A denied Write holds a whole file, and status.json is read often.
_ARGUMENT_WIDTH = 500
_MOST_DENIALS = 200


class Tally:
    def __init__(self) -> None:
        self.turn: ev.TurnStarted | None = None
        self.result: ev.Result | None = None
        # Of the last top-level message that had any.
        self.text = ""
        self.model: str | None = None
        self.fallback: ev.ModelChanged | None = None
        self.api_error = ""
        self.rate_limit: ev.RateLimit | None = None
        self.tool_counts: Counter[str] = Counter()
        self.tools_failed = 0
        self.denials: dict[str, Json] = {}
        self.denied_by_rule: set[str] = set()
        self.structured_output: object = None
        self.subagents_killed = False
        self.num_turns: int | None = None
        self.cost: float | None = None
        self.session_cost: float | None = None
        self.usage: Counter[str] | None = None
        self.commands_cut_off: dict[str, str] = {}
        self._commands: dict[str, str] = {}
        self._message_id = ""
        # What Claude had last said whenever a new turn began.
        self._earlier_texts: set[int] = set()

    @property
    def result_is_held_back(self) -> bool:
        """While subagents work, the CLI withholds results, and prints them after later turns."""
        text = self.result.text if self.result and self.structured_output is None else ""
        return bool(text) and text != self.text and hash(text) in self._earlier_texts

    def feed(self, event: ev.Event) -> None:
        match event:
            case ev.Mark():
                if event is ev.MESSAGE_STARTED:
                    self._message_id = ""
            case ev.Said(by_subagent=False):
                self._said(event)
            case ev.ToolCalled():
                self.tool_counts[event.name] += 1
            case ev.ToolReturned():
                self.tools_failed += event.failed
            case ev.ToolDenied():
                self._deny({"tool_name": event.name, "tool_use_id": event.id})
                self.denied_by_rule.update([event.id] * event.by_rule)
            case ev.TurnStarted():
                self.turn = event
                self._earlier_texts.add(hash(self.text))
            case ev.TaskStarted(is_agent=False):
                self._commands[event.id] = event.description
            case ev.TaskEnded():
                command = self._commands.pop(event.id, None)
                if command is not None and event.status == "stopped":
                    self.commands_cut_off[event.id] = command
            case ev.ApiFailed(by_subagent=False):
                self.api_error = event.error
            case ev.ModelChanged():
                self.fallback = event._replace(original=(self.fallback or event).original)
            case ev.RateLimit():
                self.rate_limit = event
            case ev.Result():
                self._result(event)

    def answer(self) -> str:
        """The answer of a run whose last result is one."""
        if self.result and self.result.text:
            return self.result.text
        return self.text if self.structured_output is None else json.dumps(self.structured_output)

    def own_cost(self, earlier_session_cost: float | None) -> float | None:
        cost = self.cost
        if cost is None and self.session_cost is not None and earlier_session_cost is not None:
            cost = max(0, self.session_cost - earlier_session_cost)
        return cost and round(cost, 10)

    def _said(self, said: ev.Said) -> None:
        self.api_error = ""
        if said.model and said.model != "<synthetic>":
            self.model = said.model
        if said.text:
            # Each block of a message comes as an event of its own.
            goes_on = said.message_id and said.message_id == self._message_id
            self.text = self.text + said.text if goes_on else said.text
            self._message_id = said.message_id

    def _result(self, result: ev.Result) -> None:
        if self.api_error == ev.COMMAND_FAILED:
            # The CLI calls this a success, with the command's error as the answer.
            result = result._replace(is_error=True)
        if result.is_real:
            self.result, self.structured_output = result, result.structured_output
        if result.num_turns is not None:
            # The CLI counts the turn that it refused to take.
            refused = result.subtype == "error_max_turns" and result.num_turns > 1
            self.num_turns = (self.num_turns or 0) + result.num_turns - refused
        if result.cost is not None:
            self.cost = (self.cost or 0) + result.cost
        if result.session_cost is not None and (result.is_real or result.session_cost):
            self.session_cost = result.session_cost
        if result.usage is not None:
            self.usage = self.usage or Counter()
            self.usage.update(result.usage)
        self.subagents_killed = self.subagents_killed or result.subagents_killed
        for denial in result.denials:
            self._deny(denial)

    def _deny(self, denial: Json) -> None:
        key = text(denial.get("tool_use_id")) or str(len(self.denials))
        if key in self.denials or len(self.denials) < _MOST_DENIALS:
            self.denials[key] = {
                "tool_name": text(denial.get("tool_name")),
                "tool_use_id": key,
                "tool_input": {
                    name: value[:_ARGUMENT_WIDTH] if isinstance(value, str) else value
                    for name, value in mapping(denial.get("tool_input")).items()
                    if not isinstance(value, dict | list)
                },
            }
