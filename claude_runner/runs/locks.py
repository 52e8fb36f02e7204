"""A held flock means alive: the kernel frees it with its last holder, whatever pids are hidden."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def release(descriptor: int | None) -> None:
    """Free the lock for every process that shares it; closing would free only our share."""
    if descriptor is not None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def holding(
    path: Path, kind: int = fcntl.LOCK_EX, flags: int = os.O_RDWR | os.O_CREAT
) -> Iterator[int]:
    """Block until the lock is ours."""
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, kind)
        yield descriptor
    finally:
        os.close(descriptor)


def holding_directory(path: Path) -> AbstractContextManager[int]:
    """Take turns with others over a directory that we may not put a lock file in."""
    return holding(path, flags=os.O_RDONLY)


def await_release(path: Path) -> None:
    with holding(path, fcntl.LOCK_SH, os.O_RDONLY):
        pass
