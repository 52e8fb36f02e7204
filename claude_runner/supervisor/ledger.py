"""The account of a run: its stream read so far, and the files that report on it."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_runner.claude.decoding import decode_lines
from claude_runner.claude.jsonl import LINE_LIMIT, Tail, read_backwards
from claude_runner.claude.partial import last_text
from claude_runner.claude.scope_hook import in_scope
from claude_runner.claude.sessions import Session, is_session_id
from claude_runner.runs.directory import RunDirectory
from claude_runner.runs.files import Json, one_line, replace_json, replace_text, some_of
from claude_runner.runs.status import add_warning, timestamp, with_verdict
from claude_runner.runs.verdicts import FINISHED, Verdict, ended, storage_error
from claude_runner.supervisor import outcome
from claude_runner.supervisor.activity import Activity
from claude_runner.supervisor.changes import Changes
from claude_runner.supervisor.children import Children
from claude_runner.supervisor.tally import Tally

# What a full disk looks like: Claude's stream just stops.
_CUT_SHORT = ("no_result", "worker_exit")
_BULKY_FIELDS = ("structured_output", "permission_denials", "children", "changed_files")


class Ledger:
    def __init__(self, directory: RunDirectory, record: Json, status: Json) -> None:
        self.directory, self.record, self.status = directory, record, dict(status)
        self.options: Json = record["options"]
        self.session = Session(Path(record["config_path"]), status["session_id"])
        self.activity = Activity(0)
        self.tally = Tally()
        self.children = Children()
        self.answer = ""
        # The time as of which we have read all of the stream.
        self.read_at = 0.0
        self.is_behind = False
        self._events = directory.events.open("rb", buffering=0)
        self._tail = Tail()
        self._target = (0, 0.0)
        self._storage_trouble: OSError | None = None

    @property
    def cost(self) -> float | None:
        return self.tally.own_cost(self.record["earlier_session_cost"])

    def warn(self, code: str, message: str) -> None:
        add_warning(self.status, code, message)

    def read_some(self, now: float, epoch: float) -> None:
        """One chunk at most, so that a flood of output cannot keep a deadline from firing."""
        descriptor = self._events.fileno()
        if not self.is_behind:
            self._target = (os.fstat(descriptor).st_size, now)
        before = self._tail.offset
        if before < self._target[0]:
            self._feed(self._tail.read(descriptor), now, epoch)
        self.is_behind = before < self._tail.offset < self._target[0]
        if not self.is_behind:
            self.read_at = self._target[1]

    def read_all(self, now: float, *, writer_gone: bool) -> None:
        descriptor = self._events.fileno()
        for lines in self._tail.read_available(descriptor):
            self._feed(lines, now, time.time())
        if writer_gone:
            self._feed([self._tail.read_unfinished(descriptor)], now, time.time())
        self.is_behind = False

    def note_subagent(self, subagent: str, report: str, at: float) -> None:
        """Its transcript grew, and now ends in `report` unless that is empty."""
        if report:
            self.activity.note_report(subagent, at)
            self.children.note_report(subagent, report)
            self._save_reports()
        elif task := self.activity.note_work(subagent):
            self.children.feed(task)

    def judge(self, exit_code: int) -> Verdict:
        complaint = b""
        with suppress(OSError), self.directory.stderr.open("rb") as file:
            lines = read_backwards(file.fileno(), os.fstat(file.fileno()).st_size)
            complaint = next(filter(bytes.strip, lines), b"")
        stderr = complaint[:1000].decode(errors="replace")
        return outcome.judge(self.tally, self.activity, self.options, exit_code, stderr)

    def describe_activity(self) -> str | None:
        return self.activity.describe() or one_line(self.tally.text) or None

    def publish(self, now: float | None, **fields: object) -> bool:
        """False if the write failed, which never stops supervision."""
        self.status.update(self._observed(), updated_at=timestamp(), **fields)
        if now is not None:
            self.status["elapsed_seconds"] = round(now, 3)
            self.status["idle_seconds"] = round(max(0, now - self.activity.progress_at), 3)
            self.status["progress_source"] = self.activity.progress_source
        return self._write(replace_json, self.directory.status, self.status)

    def note_no_changes(self) -> None:
        self.status["changed_files"] = []
        self._write(replace_text, self.directory.diff, "")

    def note_changes(self, changes: Changes, scope: list[str], verdict: Verdict) -> Verdict:
        if not (changes.change and changes.tracker) or changes.problem:
            self.warn("no_diff", f"There is no workspace.diff: {changes.problem}")
            return verdict
        files, left_out, _ = changes.change
        self.status["changed_files"] = files
        if left_out:
            why = "filtered, very large, unreadable or in another repository"
            self.warn("diff_incomplete", f"Not in workspace.diff ({why}): {some_of(left_out)}.")
        if files and self.options["read_only"]:
            self.warn("workspace_changed", f"Files changed in a read-only run: {some_of(files)}.")
        root = changes.tracker.root
        if outside := [it for it in files if scope and not in_scope(str(root / it), scope)]:
            message = (
                f"Files outside --write-scope changed: {some_of(outside)}; see workspace.diff."
            )
            if verdict == FINISHED:
                return ended("out_of_scope", message)
            self.warn("out_of_scope", message)
        return verdict

    def write_answer(self, verdict: Verdict) -> None:
        whole = verdict.reason in outcome.ANSWERED and self.activity.has_result
        in_turn = self.activity.in_turn or self.tally.result_is_held_back
        between_turns = self.activity.has_result and not in_turn
        result = self.tally.result
        if result and (not result.is_error or verdict.reason == "mode_unavailable"):
            kept = self.tally.answer()
        else:
            kept, whole, between_turns = "", False, False
        if not (whole or between_turns):
            kept = last_text(self._events.fileno(), self.tally.text) or kept
        self.answer = kept.encode(errors="replace").decode()
        self.status["final_is_partial"] = bool(kept) and not whole
        self._write(replace_text, self.directory.final, self.answer)

    def close(self, verdict: Verdict, now: float | None, free_session: Callable[[], None]) -> Json:
        """Write what is left, and last of all the terminal status."""
        if verdict.reason in _CUT_SHORT:
            self._write(replace_text, self.directory.scratch / "room", "is there any?")
        if not self.directory.is_removed():
            shutil.rmtree(self.directory.scratch, ignore_errors=True)
        verdict = self._considering_storage(verdict)
        self.children.stop_the_rest()
        for code, message in outcome.warnings(self.tally, self.activity, self.options):
            self.warn(code, message)
        if self._tail.lines_too_long:
            limit = LINE_LIMIT // 2**20
            self.warn("line_too_long", f"Stream lines over {limit} MiB were skipped.")
        if verdict == FINISHED and not self.answer.strip():
            self.warn("empty_answer", "Claude finished without any text.")
        resumable = self.session.is_resumable()
        if not resumable:
            verdict = verdict._replace(message=outcome.without_continuing(verdict.message))
        free_session()
        self.status = with_verdict(self.status, verdict)
        if not self.publish(now, resumable=resumable, ended_at=timestamp()):
            self._publish_the_least(verdict)
        self._events.close()
        return self.status

    def _publish_the_least(self, verdict: Verdict) -> None:
        """The launcher and the waiters must hear the same verdict, even from a full disk."""
        failure = storage_error(self._storage_trouble and self._storage_trouble.strerror)
        if verdict.reason in outcome.ANSWERED:
            self.status = with_verdict(self.status, failure)
        else:
            self.warn("storage", failure.message)
        self.status |= dict.fromkeys(_BULKY_FIELDS)
        self._write(replace_json, self.directory.status, self.status)

    def _considering_storage(self, verdict: Verdict) -> Verdict:
        earlier, self._storage_trouble = self._storage_trouble, None
        if self.directory.is_removed() or not self.directory.final.exists():
            self._write(replace_text, self.directory.final, self.answer)
        self._save_reports()
        if self._storage_trouble:
            self.status["final_is_partial"] = True
        cut_short = verdict.reason in _CUT_SHORT
        trouble = self._storage_trouble or earlier
        if trouble and (
            cut_short or (self._storage_trouble and verdict.reason in outcome.ANSWERED)
        ):
            return storage_error(trouble.strerror)
        if trouble:
            self.warn("storage", storage_error(trouble.strerror).message)
        return verdict

    def _feed(self, lines: list[bytes], now: float, epoch: float) -> None:
        for event in decode_lines(lines):
            self.activity.feed(event, now, epoch)
            self.tally.feed(event)
            self.children.feed(event)
        self._save_reports()
        # A prompt of /clear moves to a new session.
        reported = self.tally.turn.session_id if self.tally.turn else self.session.id
        if reported != self.session.id and is_session_id(reported):
            self.session = Session(self.session.config_dir, reported)

    def _save_reports(self) -> None:
        for name, report in tuple(self.children.unsaved.items()):
            if self._write(replace_text, self.directory.path / name, report):
                del self.children.unsaved[name]

    def _write(self, replace: Callable[[Path, Any], None], path: Path, content: object) -> bool:
        try:
            self.directory.check_not_removed()
            replace(path, content)
        except OSError as error:
            self._storage_trouble = error
            return False
        return True

    def _observed(self) -> Json:
        tally, turn, limit = self.tally, self.tally.turn, self.tally.rate_limit
        return {
            "session_id": self.session.id,
            "activity": self.describe_activity(),
            "preflight": {**self.status["preflight"], "cli_version": turn and turn.cli_version},
            "routing": {
                **self.status["routing"],
                "resolved_model": tally.model or (turn and turn.model) or None,
                "permission_mode": (turn and turn.permission_mode) or None,
            },
            "cost_usd": self.cost,
            "usage": tally.usage and dict(tally.usage),
            "session_cost_usd": tally.session_cost,
            "num_turns": tally.num_turns,
            "tool_counts": dict(tally.tool_counts),
            "tools_failed": tally.tools_failed,
            "permission_denials": list(tally.denials.values()),
            "structured_output": tally.structured_output,
            "children": list(self.children.by_id.values()),
            "result_subtype": tally.result and tally.result.subtype,
            "rate_limit": limit
            and {
                "status": limit.status,
                "type": limit.kind or None,
                "resets_at": limit.resets_at and timestamp(limit.resets_at),
            },
        }
