"""The run's subagents, and their reports."""

import re

from claude_runner.claude import events as ev
from claude_runner.runs.files import Json


class Children:
    def __init__(self) -> None:
        self.by_id: dict[str, Json] = {}
        # File name to text, until somebody has saved it.
        self.unsaved: dict[str, str] = {}
        self._report_counts: dict[str, int] = {}

    def feed(self, event: ev.Event) -> None:
        if isinstance(event, ev.TaskStarted) and event.is_agent:
            # One that is started again, by a message from Claude, gets a file for each report.
            self._child(event.id).update(
                agent_type=event.agent_type,
                description=event.description,
                status="running",
                report=None,
            )
        elif isinstance(event, ev.TaskEnded) and event.id in self.by_id:
            self._end(self.by_id[event.id], event.status, event.report)

    def note_report(self, subagent: str, report: str) -> None:
        """A subagent's transcript shows that it finished. The stream's word, if any, stands."""
        child = self._child(subagent)
        if child["report"] is None and child["status"] in ("running", "completed"):
            self._end(child, "completed", report)

    def stop_the_rest(self) -> None:
        for child in self.by_id.values():
            if child["status"] == "running":
                child["status"] = "stopped"

    def _child(self, key: str) -> Json:
        blank = {"agent_type": None, "description": None, "status": "running", "report": None}
        return self.by_id.setdefault(key, {"id": key, **blank})

    def _end(self, child: Json, status: str, report: str) -> None:
        child["status"] = status
        if report:
            child["report"] = child["report"] or f"child-reports/{self._file_name(child['id'])}"
            self.unsaved[child["report"]] = report

    def _file_name(self, key: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "_", key)[:80] or "_"
        count = self._report_counts[stem] = self._report_counts.get(stem, 0) + 1
        return f"{stem}.md" if count == 1 else f"{stem}-{count}.md"
