"""`nox -s bench [-- NAME [FLAGS...]]`"""

import sys

from bench import (
    building,
    crossing,
    explaining,
    gpu_speed,
    judging,
    packages,
    sharing,
    upstream_tests,
    verifying,
)
from jetwheel.errors import Failed
from jetwheel.show import console


def main() -> None:
    name, *flags = sys.argv[1:] or ["verify"]
    benches = {
        "verify": verifying.measure,
        "requirements": judging.measure,
        "explain": explaining.measure,
        "build": building.measure,
        "sharing": sharing.measure,
        "package": packages.measure,
        "cross": crossing.measure,
        "cross-package": crossing.measure_package,
        "gpu": gpu_speed.measure,
        "upstream-tests": upstream_tests.measure,
    }
    if name not in benches:
        sys.exit(f"error: {name!r} is not a benchmark.\nfix: Choose from {', '.join(benches)}.")
    try:
        console.table(benches[name](flags), indent="")
    except Failed as failure:
        sys.exit(console.failure_text(failure))


main()
