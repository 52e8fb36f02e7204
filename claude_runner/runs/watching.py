"""Wake-ups when files of a run are written."""

from collections.abc import Callable
from pathlib import Path

from watchdog.events import (
    FileCreatedEvent,
    FileModifiedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer


def watch_files(paths: list[Path], wake: Callable[[], object]) -> None:
    """Call `wake` from another thread, for as long as the process lives. All share a directory."""
    watched = set(map(str, paths))

    class Handler(FileSystemEventHandler):
        def dispatch(self, event: FileSystemEvent) -> None:
            if event.src_path in watched:
                wake()

    observer = Observer()
    writes: list[type[FileSystemEvent]] = [FileCreatedEvent, FileModifiedEvent]
    observer.schedule(Handler(), str(paths[0].parent), event_filter=writes)
    observer.start()
