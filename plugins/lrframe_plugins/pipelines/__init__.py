"""Built-in pipelines: the TOML files in this folder."""

from pathlib import Path

from lrframe.plugin import hookimpl


@hookimpl
def register_pipelines() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))
