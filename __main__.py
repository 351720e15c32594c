"""`python -m graphwright` is the `graphwright` command."""

from graphwright.cli.main import main

main()
