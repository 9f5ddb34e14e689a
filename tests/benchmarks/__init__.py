"""Quality and speed beside other tools. Run with `tox -e bench`."""
