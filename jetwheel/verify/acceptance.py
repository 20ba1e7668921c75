"""The check that ends every build."""

from dataclasses import replace
from pathlib import Path

from jetwheel.build.plan import Plan
from jetwheel.errors import Failed
from jetwheel.verify.findings import Verdict
from jetwheel.verify.judge import Question, judge
from jetwheel.verify.platform import board_platform, host_platform
from jetwheel.wheel.restamp import Stamped


def verify_built(plan: Plan, wheel: Path) -> Verdict:
    """Judge a new wheel on its target, for the architectures that were asked for."""
    # A toolkit that the loader does not know is this machine's flaw, and no reason to reject.
    homes = [plan.toolkit.home] if plan.toolkit else []
    homes += [Path(root)] if (root := plan.switch_values.get("CUDNN_ROOT")) else []
    folders = [home / name for home in homes for name in ("lib", "lib64", "extras/CUPTI/lib64")]
    platform = host_platform(plan.host, plan.mix.archs, folders)
    if not plan.target.is_host:
        platform = replace(board_platform(plan.target), gpus=platform.gpus)
    verdict = judge([wheel], Question(platform, plan.python, plan.version))[0].verdict
    if not plan.uses_cuda:
        verdict.findings = [
            replace(f, level="warning") if f.check == "gpu-code" else f for f in verdict.findings
        ]
    return verdict


def reject(plan: Plan, stamped: Stamped) -> Failed:
    """Move a new wheel that failed its check to where nobody installs it by mistake."""
    place = stamped.path
    if stamped.is_new:
        folder = plan.workspace.wheels / "rejected"
        count = 1
        while (folder / str(count) / place.name).exists():
            count += 1
        (folder / str(count)).mkdir(parents=True, exist_ok=True)
        place = place.rename(folder / str(count) / place.name)
    return Failed(
        f"The wheel was built but fails its check. It is kept as {place}.",
        "See the findings above.",
    )
