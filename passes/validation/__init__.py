"""Translation validation: each step of a history is checked alone. Start at `check.py`."""
