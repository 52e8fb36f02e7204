"""The run directory: its options, files, status and lock."""
