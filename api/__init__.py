"""The functions behind the commands and the pages, which `graphwright` exports."""
