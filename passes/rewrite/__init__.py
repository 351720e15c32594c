"""The rewrite engine: rules propose, the engine checks, applies and records."""
