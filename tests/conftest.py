import logging

import pytest
from typer.testing import CliRunner

from lrframe.cli import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    logger = logging.getLogger("lrframe")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)
