"""Groups of nodes that can each become one node without closing a cycle."""
