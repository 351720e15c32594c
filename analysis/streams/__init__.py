"""Which nodes run side by side, and who waits for whom."""
