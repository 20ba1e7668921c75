"""torchaudio."""

from typing import ClassVar

from jetwheel.build.recipe import Mix
from jetwheel.build.settings import Setting
from jetwheel.recipes.companion import Companion


class Audio(Companion):
    name = "audio"
    package = "torchaudio"
    default_repo = "https://github.com/pytorch/audio.git"
    variables: ClassVar = {
        "ref": ("TORCHAUDIO_BRANCH",),
        "repo": ("TORCHAUDIO_REPO",),
        "version": ("BUILD_VERSION",),
    }
    own_switches = ("BUILD_SOX", "USE_FFMPEG", "FFMPEG_ROOT", "BUILD_CUDA_CTC_DECODER")

    def default_switches(self, mix: Mix) -> list[Setting]:
        downloads = "default: it would download archives while building"
        return [
            Setting("USE_CUDA", "1", "Jetson default"),
            Setting("BUILD_SOX", "0", downloads),
            Setting("USE_FFMPEG", "0", downloads),
            Setting("CMAKE_POLICY_VERSION_MINIMUM", "3.5", "default: CMake 4 rejects old modules"),
        ]
