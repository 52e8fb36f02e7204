"""What Claude is doing now, as a pure function of its events and when they came."""

from claude_runner.claude import events as ev
from claude_runner.runs.files import one_line


class Activity:
    def __init__(self, now: float) -> None:
        self.progress_at = self.stream_progress_at = now
        self.progress_source: str | None = None
        self.tools: dict[str, ev.ToolCalled] = {}
        self.tasks: dict[str, ev.TaskStarted] = {}
        # Open calls to MCP servers, subagents' too.
        self.server_calls: set[str] = set()
        self.hooks: dict[str, str] = {}
        self.compacting = False
        self.requesting = False
        self.retry: ev.Retrying | None = None
        self.rejections = 0
        self.wakes_at: float | None = None
        # Whether the latest turn scheduled that wake-up, and so left its work unfinished.
        self.means_to_go_on = False
        self.in_turn = False
        self.has_result = False
        # Subagents that ended since Claude last spoke: task id to the call that started each.
        self.unread: dict[str, str] = {}
        # Whether one was stopped and Claude has not heard of it, so that Claude did not ask for it.
        self.lost_a_subagent = False
        self._spoke_at = now
        self._agents: dict[str, ev.TaskStarted] = {}
        self._ended: set[str] = set()
        # Ended by their transcripts' word alone. A stop hook can send one back to work.
        self._presumed_ended: dict[str, ev.TaskStarted] = {}

    @property
    def awaited_tasks(self) -> list[ev.TaskStarted]:
        """A dev server in the background must not hide a model request that hangs."""
        return [task for task in self.tasks.values() if task.is_agent or not self.requesting]

    @property
    def waits_on_work(self) -> bool:
        return bool(self.tools or self.hooks or (self.tasks and self.awaited_tasks))

    @property
    def is_busy(self) -> bool:
        return self.waits_on_work or self.compacting or self.retry is not None

    @property
    def is_settled(self) -> bool:
        """Past a real result, with nothing open that could bring another."""
        expects_more = self.in_turn or self.is_busy or self.unread or self.wakes_at is not None
        return self.has_result and not expects_more

    def note_progress(self, source: str, at: float) -> None:
        if at >= self.progress_at:
            self.progress_at, self.progress_source = at, source

    def note_report(self, subagent: str, at: float) -> None:
        """A subagent's transcript shows that it finished."""
        if subagent not in self._ended:
            task = self.tasks.get(subagent)
            self._end_task(subagent, "completed")
            if task:
                self._presumed_ended[subagent] = task
            if at >= self._spoke_at and subagent not in self._agents:
                self.unread[subagent] = ""

    def note_work(self, subagent: str) -> ev.TaskStarted | None:
        """A subagent is not finished after all. Returns its task if we had presumed so."""
        if task := self._presumed_ended.pop(subagent, None):
            self.unread.pop(subagent, None)
            self._start_task(task)
        return task

    def feed(self, event: ev.Event, now: float, epoch: float) -> None:
        """`epoch` is the same moment as `now`, on the clock that wake-ups are scheduled by."""
        if self._take_notice(event, now):
            return
        self.retry = None
        self.stream_progress_at = now
        self.note_progress("stream", now)
        match event:
            case ev.Said(by_subagent=False):
                self._speak(now)
            case ev.ToolCalled():
                self._start_tool(event)
            case ev.ToolReturned():
                self._end_tool(event, now - epoch)
            case ev.Mark():
                self._mark(event, now)
            case ev.TurnStarted():
                self.in_turn, self.means_to_go_on = True, False
                if self.wakes_at is not None and self.wakes_at <= now + 1:
                    self.wakes_at = None
            case ev.TaskStarted():
                self._start_task(event)
            case ev.TaskEnded():
                self.note_work(event.id)
                self._end_task(event.id, event.status)
            case ev.BackgroundTasks(listed):
                self.tasks = {key: it for key, it in self.tasks.items() if not it.in_background}
                self.tasks |= {task.id: task for task in listed if task.id not in self._ended}
            case ev.Hook(key, name, running=True):
                self.hooks[key] = name
            case ev.Hook():
                self.hooks.pop(event.id, None)
            case ev.Result():
                self.has_result = self.has_result or event.is_real
                self.in_turn = self.requesting = self.compacting = False
                self.tools.clear()
                self.server_calls.clear()
                self.unread.clear()

    def describe(self) -> str | None:
        """What Claude is waiting on, if we can tell."""
        if self.tools:
            return one_line(ev.describe_call(next(reversed(self.tools.values()))))
        if tasks := self.awaited_tasks:
            kind = "subagent" if tasks[-1].is_agent else "background command"
            return one_line(f"{kind}: {tasks[-1].description}")
        if self.hooks:
            return one_line(f"hook: {next(reversed(self.hooks.values()))}")
        if self.retry:
            cause = self.retry.status or "no connection; is the network blocked?"
            return f"API retry ({cause})"
        if self.compacting:
            return "compaction"
        return "a scheduled wake-up" if self.wakes_at is not None and not self.in_turn else None

    def _take_notice(self, event: ev.Event, now: float) -> bool:
        """Handle an event that says what Claude waits on, but is no progress."""
        if event is ev.REQUESTING:
            self._hear(now)
            self.requesting = True
        elif event is ev.COMPACTING:
            self.compacting = True
        elif isinstance(event, ev.Retrying):
            # Busy until something comes of it: the back-off's end must not be the moment we stop.
            self.retry = event
            self.rejections = self.rejections + 1 if event.status == 401 else 0
        elif event is ev.STATUS_CLEARED:
            # The end of a compaction is progress, for the same reason.
            was_compacting, self.compacting = self.compacting, False
            return not was_compacting
        else:
            return isinstance(event, ev.RateLimit | ev.ModelChanged)
        return True

    def _mark(self, mark: ev.Mark, now: float) -> None:
        if mark is ev.MESSAGE_STARTED:
            self._speak(now)
            self.requesting = True
            # A call from a message that the CLI dropped and retried never gets a result.
            self.tools.clear()
        elif mark is ev.MESSAGE_ENDED:
            self.requesting = False
        elif mark is ev.LINE_LOST:
            # It may have been a later result, so only one that follows it can be the last.
            self.in_turn = True

    def _hear(self, now: float) -> None:
        self.in_turn, self._spoke_at = True, now
        self.unread.clear()
        self.lost_a_subagent = False

    def _speak(self, now: float) -> None:
        self._hear(now)
        self.rejections = 0
        self.compacting = False

    def _start_tool(self, call: ev.ToolCalled) -> None:
        if not call.by_subagent:
            self.tools[call.id] = call
        if call.name.startswith("mcp__"):
            self.server_calls.add(call.id)

    def _end_tool(self, result: ev.ToolReturned, epoch_to_clock: float) -> None:
        self.server_calls.discard(result.id)
        if call := self.tools.pop(result.id, None):
            self.requesting = False
            if call.name == "ScheduleWakeup" and not result.failed:
                self.wakes_at = result.wakes_at and result.wakes_at + epoch_to_clock
                self.means_to_go_on = self.wakes_at is not None
            elif call.name == "CronDelete":
                # It may have cancelled the wake-up or another job, so Claude may exit or sleep.
                self.means_to_go_on = False
        if self.tasks:
            for key, task in tuple(self.tasks.items()):
                if task.tool_use_id == result.id and not task.in_background:
                    del self.tasks[key]
        if self.unread:
            self.unread = {key: it for key, it in self.unread.items() if it != result.id}

    def _start_task(self, task: ev.TaskStarted) -> None:
        # Only the list of background tasks says that a workflow is one.
        if (listed := self.tasks.get(task.id)) and listed.in_background:
            task = task._replace(in_background=True)
        self.tasks[task.id] = task
        self._ended.discard(task.id)
        if task.is_agent:
            self._agents[task.id] = task

    def _end_task(self, key: str, status: str) -> None:
        self.tasks.pop(key, None)
        agent = self._agents.get(key)
        if agent and not agent.nested and key not in self._ended:
            # In the background, the call's result is only a receipt for the launch.
            self.unread[key] = "" if agent.in_background else agent.tool_use_id
            self.lost_a_subagent = self.lost_a_subagent or status == "stopped"
        self._ended.add(key)
