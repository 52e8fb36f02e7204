"""All that knows git: what changed, the patch, and worktrees."""
