"""Child processes, in which a crash or an endless loop costs only a message."""
