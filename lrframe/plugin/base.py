"""What every kind of plugin shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from lrframe._core.settings import Settings
from lrframe.errors import LrframeError, PluginError


class Plugin(Settings):
    """A frozen model whose fields are its parameters. Its one method is called from several threads at once."""

    kind: ClassVar[str]
    name: ClassVar[str]
    title: ClassVar[str] = ""
    """What a table or a methods paragraph calls it, such as "truncated SVD"."""
    citations: ClassVar[tuple[str, ...]] = ()
    """The papers behind it, each as it would stand in a list of references."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()
        # A subclass is another method, which its parent's title and papers may not describe.
        citations = vars(cls).get("citations", ())
        cls.title, cls.citations = vars(cls).get("title", ""), (citations,) if isinstance(citations, str) else citations

    def to_table(self) -> dict[str, Any]:
        return {"name": self.name, **super().to_table()}

    def fault(self, description: str) -> PluginError:
        """Make the error for a broken contract."""
        return PluginError(f"{self.kind} '{self.name}' {description}")

    def _keeps_in_step(self, method: str, other_form: str) -> bool:
        """Tell whether `other_form` goes with `method`: a subclass that replaces only that one has left it behind."""
        nearest = next(vars(base) for base in type(self).__mro__ if method in vars(base) or other_form in vars(base))
        return other_form in nearest

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this plugin in any unexpected exception."""
        try:
            yield
        except LrframeError, MemoryError:
            raise
        except Exception as error:
            raise self.fault(f"failed with {type(error).__name__}: {error}") from error
