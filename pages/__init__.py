"""The app: a file per page, which reads widgets, calls the library and draws."""
