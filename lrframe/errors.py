"""The errors that users see. Each message names a cause and, where there is one, a fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class LrframeError(Exception):
    """A failure that lrframe can explain."""


class InputError(LrframeError, ValueError):
    """An image, file, pipeline or option cannot be used."""


class PluginError(LrframeError):
    """A plugin broke its contract, or two plugins share a name."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """Offer the nearest valid spelling, or else every choice."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(str(word).lower(), choices, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(choices)}" if choices else "there are none to choose from"


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__
