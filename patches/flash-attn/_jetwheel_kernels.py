"""Leaves out of flash-attn's extension the kernels that the FLASHATTENTION_* variables rule out.

Each CUDA file holds one direction, head size and data type. A file that is left out is replaced by
a function that raises, so the module still links, and a call says what is missing.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_KERNEL_FILE = re.compile(r"flash_(?P<direction>fwd|bwd)\w*_hdim(?P<dim>\d+)_(?P<dtype>[a-z]+16)_")
_ENTRY_POINT = re.compile(r"void run_mha_\w+<[^>]*>\([^)]*\)")
_REPLACEMENTS = Path("build/jetwheel_left_out.cpp")


def leave_out_kernels(extensions: Iterable[Any], environ: Mapping[str, str]) -> None:
    disabled = sorted(
        name
        for name, value in environ.items()
        if name.startswith("FLASHATTENTION_DISABLE_")
        and value.upper() in ("1", "ON", "YES", "TRUE", "Y")
    )
    for extension in extensions:
        kernels = {
            path: found for path in extension.sources if (found := _KERNEL_FILE.search(path))
        }
        if not kernels:
            continue
        for flags in extension.extra_compile_args.values():
            flags += [f"-D{name}" for name in disabled]
        dims = _chosen("FLASHATTENTION_HEAD_DIMS", {k["dim"] for k in kernels.values()}, environ)
        dtypes = _chosen("FLASHATTENTION_DTYPES", {k["dtype"] for k in kernels.values()}, environ)
        left_out = {}
        for path, kernel in kernels.items():
            if kernel["dim"] not in dims:
                left_out[path] = f"head size {kernel['dim']}. Add it to FLASHATTENTION_HEAD_DIMS"
            elif kernel["dtype"] not in dtypes:
                left_out[path] = f"{kernel['dtype']}. Add it to FLASHATTENTION_DTYPES"
            elif kernel["direction"] == "bwd" and "FLASHATTENTION_DISABLE_BACKWARD" in disabled:
                left_out[path] = "the backward pass. Unset FLASHATTENTION_DISABLE_BACKWARD"
        if left_out:
            _write_replacements(left_out)
            kept = [path for path in extension.sources if path not in left_out]
            extension.sources = [*kept, str(_REPLACEMENTS)]


def _chosen(variable: str, known: set[str], environ: Mapping[str, str]) -> set[str]:
    chosen = set(re.findall(r"[^\s,;]+", environ.get(variable, "").lower()))
    if unknown := chosen - known:
        choices = ",".join(sorted(known, key=lambda one: (len(one), one)))
        raise SystemExit(f"error: {variable} has {min(unknown)}. Choose from {choices}.")
    return chosen or known


def _write_replacements(left_out: Mapping[str, str]) -> None:
    lines = ["#include <stdexcept>", "#include <cutlass/numeric_types.h>", '#include "flash.h"']
    lines += ["#ifdef FLASH_NAMESPACE", "namespace FLASH_NAMESPACE {", "#endif"]
    for path, what in left_out.items():
        message = f"This flash-attn was built without {what}, and build it again."
        for entry_point in _ENTRY_POINT.findall(Path(path).read_text()):
            lines.append(f'template<> {entry_point} {{ throw std::runtime_error("{message}"); }}')
    lines += ["#ifdef FLASH_NAMESPACE", "}", "#endif", ""]
    _REPLACEMENTS.parent.mkdir(exist_ok=True)
    _REPLACEMENTS.write_text("\n".join(lines))
