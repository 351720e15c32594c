"""Graph surgery: edits that make a model fit its caller, each checked against what it means."""
