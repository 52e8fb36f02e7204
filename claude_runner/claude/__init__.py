"""All that knows the Claude Code CLI: its command line, stream, transcripts and sessions."""
