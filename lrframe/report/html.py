"""Fill a page's template. Every value is escaped, and a page needs no other file."""

import base64
import functools
from typing import Any


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(values).encode(errors="xmlcharrefreplace")


def png_address(content: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(content).decode()


@functools.cache
def _environment() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("lrframe.report")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
