"""The checks around a build: of the torch that it starts from, and of its result."""

from dataclasses import replace
from pathlib import Path

from jetwheel.builder.plan import Plan
from jetwheel.errors import Failed, Refused
from jetwheel.verify.checks.variants import built_with_cuda
from jetwheel.verify.findings import Verdict, errors_among
from jetwheel.verify.judge import Question, judge
from jetwheel.verify.platform import Platform, board_platform, host_platform
from jetwheel.verify.policy import Policy
from jetwheel.wheel.restamp import Stamped


def _platform(plan: Plan) -> Platform:
    """Describe the target, with the architectures that were asked for as its GPU."""
    # A toolkit that the loader does not know is this machine's flaw, and no reason to reject.
    homes = [plan.build.toolkit.home] if plan.build.toolkit else []
    homes += [Path(root)] if (root := plan.switch_values.get("CUDNN_ROOT")) else []
    if plan.config.tensorrt and plan.config.tensorrt.root:
        homes.append(plan.config.tensorrt.root)
    folders = [home / name for home in homes for name in ("lib", "lib64", "extras/CUPTI/lib64")]
    platform = host_platform(plan.host, plan.config.archs, folders)
    if plan.target.is_host:
        return platform
    return replace(board_platform(plan.target), gpus=platform.gpus)


def require_usable_torch(plan: Plan, wheel: Path) -> None:
    """Refuse to build on a torch that would not work where the result is meant to."""
    [torch] = judge([wheel], Question(_platform(plan), plan.python))
    for finding in errors_among(torch.verdict.findings):
        if plan.uses_cuda or finding.check != "gpu-code":
            raise Refused(
                f"{wheel.name} does not fit: {finding.message}",
                "Give another --torch, or leave it out to build one.",
            )
    assert torch.contents
    cuda = built_with_cuda(torch.contents, list(torch.contents.libraries))
    if plan.uses_cuda and cuda and cuda.major != plan.config.cuda.major:
        raise Refused(
            f"{wheel.name} was built with CUDA {cuda}, and this toolkit is CUDA "
            f"{plan.config.cuda}.",
            "Give another --torch or --cuda-home.",
        )


def verify_built(plan: Plan, wheel: Path) -> Verdict:
    """Judge a new wheel on its target, and together with the torch that it was built on."""
    beside = [plan.config.torch.wheel] if plan.config.torch and plan.config.torch.wheel else []
    version = plan.version if plan.recipe.versioned_by == "ref" else None
    question = Question(
        _platform(plan), plan.python, version, Policy(allowed=plan.build.waived_checks)
    )
    verdict = judge([wheel, *beside], question)[0].verdict
    if not plan.uses_cuda:
        verdict.findings = [
            replace(f, level="warning") if f.cpu_only else f for f in verdict.findings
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
