"""What differs between systems. `CLAUDE_RUNS_PORTABLE=1` forces the way that macOS takes."""

import os
import sys

_PR_SET_CHILD_SUBREAPER = 36


def is_portable() -> bool:
    return sys.platform != "linux" or is_forced()


def is_forced() -> bool:
    return os.environ.get("CLAUDE_RUNS_PORTABLE") == "1"


def adopt_orphans() -> bool:
    """Make daemons our children, not init's, so that none can get away. False if we cannot."""
    if is_portable():
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def has_children() -> bool:
    """Only where orphans can be adopted; elsewhere the answer would prove nothing."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def sees_own_pids() -> bool:
    """In a pid namespace that kept the outer /proc, psutil would name other processes than ours."""
    return sys.platform != "linux" or os.path.realpath("/proc/self") == f"/proc/{os.getpid()}"


def sandbox_hides_keychain() -> bool:
    return is_portable() and bool(os.environ.get("CODEX_SANDBOX"))
