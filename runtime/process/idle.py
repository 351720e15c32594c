"""Child processes that wait for more work, since starting one takes a second."""

import threading

from graphwright.runtime.process.child import Child


class IdleChildren:
    def __init__(self, most: int) -> None:
        self._most = most
        self._children: list[Child] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._children)

    def take(self) -> Child:
        """One that has worked before, or else a new one."""
        with self._lock:
            return self._children.pop() if self._children else Child()

    def keep(self, child: Child) -> None:
        """Keeps it for the next taker, or ends it if there is no room."""
        with self._lock:
            if len(self._children) < self._most:
                self._children.append(child)
                return
        child.cancel()
        child.close()

    def close(self) -> None:
        """Ends them all, and any that comes back later."""
        self._most = 0
        for _ in range(len(self)):
            self.keep(self.take())
