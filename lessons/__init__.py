"""The lessons of the Learn page. Each plays the real algorithm, and marks with its checker."""
