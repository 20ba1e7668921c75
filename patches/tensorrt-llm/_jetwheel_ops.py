"""torch.library.custom_op, taking dtype and string defaults on a torch that cannot infer them."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._library.infer_schema import infer_schema


def _torch_infers_defaults() -> bool:
    def sample(x: torch.Tensor, dtype: torch.dtype = torch.half, text: str = "a") -> torch.Tensor:
        return x

    try:
        infer_schema(sample, mutates_args=())
    except ValueError:
        return False
    return True


def _in_a_schema(default: torch.dtype | str) -> str:
    if isinstance(default, torch.dtype):
        # The schema parser knows few dtypes by name, and all of them by number.
        return str(torch.ops.prim.dtype(torch.empty(0, dtype=default, device="meta")))
    return '"' + default.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _schema(function: Callable[..., Any], mutates_args: Any) -> str | None:
    """Torch infers it with None for each default that it rejects, and then those are put back."""
    signature = inspect.signature(function)
    rejected = {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if isinstance(parameter.default, torch.dtype | str)
    }
    if not rejected:
        return None

    def prototype() -> None: ...

    prototype.__signature__ = signature.replace(
        parameters=[
            parameter.replace(default=None) if name in rejected else parameter
            for name, parameter in signature.parameters.items()
        ]
    )
    return re.sub(
        rf" ({'|'.join(rejected)})=None",
        lambda found: f" {found[1]}={_in_a_schema(rejected[found[1]])}",
        infer_schema(prototype, mutates_args=mutates_args),
    )


def _custom_op(name: str, *, mutates_args: Any, schema: str | None = None, **options: Any) -> Any:
    def register(function: Callable[..., Any]) -> Any:
        chosen = schema or _schema(function, mutates_args)
        return torch.library.custom_op(
            name, function, mutates_args=mutates_args, schema=chosen, **options
        )

    return register


custom_op = torch.library.custom_op if _torch_infers_defaults() else _custom_op
