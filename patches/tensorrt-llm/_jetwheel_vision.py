"""Puts off the failure of a missing or broken torchvision until something uses it."""

import ast
import importlib.util
import inspect
import sys
import warnings
from typing import Any


def hide_if_broken() -> None:
    if importlib.util.find_spec("torchvision") is None:
        return
    try:
        importlib.import_module("torchvision")
    except Exception as error:
        # The half that did load would otherwise still be importable.
        for name in [name for name in sys.modules if name.startswith("torchvision.")]:
            del sys.modules[name]
        sys.modules["torchvision"] = None
        warnings.warn(f"torchvision is broken, so only text models work: {error!r}", stacklevel=2)


def stand_in(statement: str, module: dict[str, Any], error: Exception) -> None:
    """Bind each name of an import that failed."""
    if sys.modules.get("torchvision", ...) is None:
        error = ImportError("it is installed but broken; the warning at import says how")
    for alias in ast.parse(statement).body[0].names:
        name = alias.asname or alias.name.partition(".")[0]
        module[name] = _Absent(name, module, error)


class _Absent:
    """Serves in annotations, defaults and base classes, and raises when it is called."""

    def __init__(self, name: str, module: dict[str, Any], error: Exception) -> None:
        self._name, self._module, self._error = name, module, error

    def _refuse(self, *_: Any, **__: Any) -> None:
        raise ImportError(
            f"Images and vision models need torchvision (here for {self._name}), which could not "
            f"be imported: {self._error!r}. Install a torchvision that was built for this torch."
        ) from self._error

    def __call__(self, *_: Any, **__: Any) -> "_Absent":
        caller = sys._getframe(1)
        # A transform that the module makes while it is imported fails when it is applied.
        if caller.f_globals is not self._module or caller.f_code.co_flags & inspect.CO_OPTIMIZED:
            self._refuse()
        return self

    def __getattr__(self, name: str) -> "_Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}", self._module, self._error)

    def __mro_entries__(self, _: tuple[type, ...]) -> tuple[type, ...]:
        return (type(self._name, (), {"__new__": self._refuse}),)

    def __instancecheck__(self, _: object) -> bool:
        return False

    def __or__(self, _: object) -> "_Absent":
        return self

    __ror__ = __or__
