"""A library's GPU code as cuobjdump lists it and as we read it, in one form."""

import re
import subprocess
from collections import Counter


def listed_by_cuobjdump(cuobjdump, path):
    command = [cuobjdump, "--list-elf", "--list-ptx", path]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # It drops the f suffix of machine code.
    return Counter(re.findall(r"(?m)^(ELF|PTX) file.*\.sm_([0-9]+a?)f?\.(?:cubin|ptx)$", listing))


def listed_by_us(library):
    return Counter(
        ("PTX" if code.ptx_cuda else "ELF", code.arch.short.rstrip("f"))
        for fatbin in library.fatbins.elements()
        for code in fatbin.codes
    )
