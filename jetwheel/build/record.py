"""The build record that each wheel carries: what it was made from, and with what."""

from jetwheel import __version__, process
from jetwheel.build import git
from jetwheel.build.plan import Plan
from jetwheel.build.provision import Provisions
from jetwheel.redact import Redactor, without_credentials
from jetwheel.target.toolkit import find_cudnn
from jetwheel.wheel.metadata import BUILD_RECORD_FORMAT


def build_record(plan: Plan, provisions: Provisions, fixes: list[str]) -> dict[str, object]:
    """Holds no time and no job count, so that the same build gives the same wheel."""
    redact = Redactor(plan.host.environ)
    toolkit, environment = provisions.toolkit, plan.tree.environment(plan.python)
    kit = provisions.kit
    cudnn = find_cudnn(
        kit.root if kit else plan.host.root, toolkit, {**plan.host.environ, **plan.switch_values}
    )
    cmake = process.output_of((provisions.tool_folders[0] / "cmake", "--version")) or ""
    torch = plan.mix.torch
    built_on: dict[str, object] = {"torch": torch.wheel.name} if torch and torch.wheel else {}
    if tensorrt := plan.mix.tensorrt:
        built_on["tensorrt"] = str(tensorrt.version)
    return built_on | {
        "format": BUILD_RECORD_FORMAT,
        "jetwheel": __version__,
        "project": plan.recipe.name,
        "repo": redact(without_credentials(plan.repo)),
        "ref": plan.mix.ref,
        "commit": git.head_commit(plan.tree.source),
        "target": plan.target.name,
        "machine": plan.target.machine,
        "python": plan.python,
        "archs": [str(arch) for arch in plan.mix.archs],
        "fixes": {fix.name: fix.digest[:16] for fix in plan.fixes if fix.name in fixes},
        "settings": {
            name: redact(without_credentials(value)) for name, value in plan.switch_values.items()
        },
        "toolchain": {
            "cuda": str(toolkit.version) if toolkit else None,
            "cudnn": str(cudnn) if cudnn else None,
            "compiler": kit.compiler if kit else plan.host.compiler,
            "cmake": cmake.partition("\n")[0].removeprefix("cmake version "),
            "packages": sorted(
                path.stem for path in environment.glob("lib/*/site-packages/*.dist-info")
            ),
        },
    }
