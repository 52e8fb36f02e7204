"""From a request to a run that is ready to start."""
