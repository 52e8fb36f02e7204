"""What people and agents do around runs: prune, apply, check, install."""
