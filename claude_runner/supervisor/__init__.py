"""Supervision of one run.

    launcher -> keeper -> supervisor -> claude

The keeper and the supervisor share the run's lock and watch each other through pipes, so whichever
is killed, the other ends the process tree and writes a terminal status. In the foreground the
launcher is the keeper. Claude writes straight to events.jsonl, so it never waits on us and nothing
is lost with us. Every run ends in this order: sweep the processes, write the artifacts, free the
session, write the terminal status, free the run's lock.
"""
