"""Running models and long jobs in child processes: sizes, inputs, verification, timing."""
