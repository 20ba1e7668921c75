"""Fetches and judges wheels, several at a time, and remembers what it found."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path
from threading import Event
from typing import Any, TypeVar
from zipfile import BadZipFile, ZipFile

from jetwheel import logger
from jetwheel.context import Context
from jetwheel.download import is_remote, read_end
from jetwheel.errors import Failed
from jetwheel.files import file_stamp, fingerprint, load_state, save_state, sha256_of
from jetwheel.resolve.artifacts import Artifact, rank
from jetwheel.targets.jetpack import default_python
from jetwheel.targets.releases import read_python
from jetwheel.verify.checks import symbols, variants
from jetwheel.verify.findings import Finding
from jetwheel.verify.judge import Judged, Question, checks_fingerprint, judge
from jetwheel.verify.platform import Platform
from jetwheel.version import __version__
from jetwheel.wheel.archive import Archive
from jetwheel.wheel.contents import Contents
from jetwheel.wheel.metadata import WheelName
from jetwheel.words import size as in_words

T = TypeVar("T")
R = TypeVar("R")
_FORMAT = 1
_AT_A_TIME = 6
_LOADS_NUMPY = re.compile(rb"numpy\.(_?)core(?:\._multiarray_umath|\.multiarray|\0)")
_MAY_LOAD_NUMPY = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$|/libtorch_python\.so$")
# CUDA's own libraries, as NVIDIA packages them for servers.
SERVER_CUDA = re.compile(
    r"cuda-toolkit|nvidia-(cuda-(cupti|nvrtc|runtime)|cublas|cudnn|cudss|cufft|cufile|curand"
    r"|cusolver|cusparse(lt)?|nccl|nvjitlink|nvshmem|nvtx)(-cu[0-9]+)?"
)
_QUIET_SECONDS = 15
# torch lists its 12,000 files in about 1.3 MB.
_LISTING_BYTES = 3 << 20


@dataclass(frozen=True)
class Facts:
    """What is kept of a wheel: its findings, and what is needed to judge it beside others."""

    findings: Sequence[Finding] = ()
    build_record: dict[str, Any] | None = None
    cuda: str | None = None
    # "c++" binds it to one build of torch; "stable" to any that is new enough.
    torch_abi: str | None = None
    needs_numpy_1: bool = False
    libraries: Sequence[str] = ()
    # False if it could not be fetched or read, which says nothing of the package.
    is_read: bool = True


@dataclass
class Inspector:
    """Reads the workspace's downloads, and writes to `changes`, which is elsewhere in a dry run."""

    platform: Platform
    python: str
    context: Context
    changes: Path
    # The checks that the user has waived, by package.
    waived: Mapping[str, frozenset[str]] = field(default_factory=dict)
    # Each file is fetched once in a run, so that what was judged is what is shipped.
    _fetched: dict[Artifact, Path] = field(default_factory=dict)
    _arrived: list[int] = field(default_factory=list)
    _stopping: Event = field(default_factory=Event)

    def rank(self, wheel: WheelName) -> int:
        return rank(
            wheel, self.platform.machine, self.platform.symbol_versions["GLIBC"], self.python
        )

    def local(self, wheel: Path) -> Artifact:
        key = ["hash", wheel.resolve(), file_stamp(wheel), wheel.stat().st_ctime_ns]
        if not (digest := self.recall(key).get("sha256")):
            self.remember(key, {"sha256": (digest := sha256_of(wheel))})
        return Artifact(wheel.resolve().as_uri(), digest, wheel.stat().st_size)

    def fetch(self, wheel: Artifact) -> Path:
        def count(size: int) -> None:
            if self._stopping.is_set():
                raise Failed("Stopped.")
            self._arrived.append(size)

        if wheel not in self._fetched:
            # Without a hash it may be downloaded again, which a dry run must do elsewhere.
            is_cached = (wheel.sha256 or self.context.offline) and self._is_downloaded(wheel)
            folder = None if is_cached else self.changes
            self._fetched[wheel] = self.context.download(wheel, folder, on_bytes=count)
        return self._fetched[wheel]

    def hashed(self, file: Artifact) -> Artifact:
        """The file with its hash. Where none is given, that of its contents as they are now."""
        return file if file.sha256 else self.local(self.fetch(file))

    def is_at_hand(self, wheel: Artifact) -> bool:
        """Whether it has been judged or downloaded before, or is a local file."""
        return bool(self._known(wheel)) or self._is_downloaded(wheel)

    def _is_downloaded(self, wheel: Artifact) -> bool:
        return wheel.place(self.context.workspace.downloads).is_file()

    def is_listed_as_cpu_torch(self, wheel: Artifact) -> bool:
        """Whether a torch wheel's list of files, which is at its end, lacks the CUDA library."""
        if not (wheel.sha256 and is_remote(wheel.location)):
            return False
        key = ["cpu torch", wheel.sha256]
        if (known := self.recall(key)) or self.context.offline:
            return bool(known.get("is_cpu"))
        end = read_end(wheel, _LISTING_BYTES, self.context.indexes.cert)
        try:
            names = {name.rpartition("/")[2] for name in ZipFile(BytesIO(end)).namelist()}
        except (BadZipFile, ValueError, NotImplementedError):
            names = set()
        is_cpu = "libtorch_cpu.so" in names and not any("libtorch_cuda" in one for one in names)
        self.remember(key, {"is_cpu": is_cpu})
        return is_cpu

    def fetch_all(self, wheels: Sequence[Artifact]) -> list[Path | Failed]:
        return self._in_parallel(self._try_fetch, wheels)

    def _try_fetch(self, wheel: Artifact) -> Path | Failed:
        try:
            return self.fetch(wheel)
        except Failed as failure:
            return failure

    def alone(self, wheel: Artifact) -> Facts:
        if (known := self._known(wheel)) and is_remote(wheel.location) and not self.context.loan:
            self._try_fetch(wheel)  # to keep it, as in `inspect`
        return known or self._judge([wheel])[0]

    def inspect(self, wheels: Mapping[str, Artifact]) -> dict[str, Facts]:
        """Judge each wheel by itself, and those that link to torch together with it."""
        # Verdicts are remembered by hash, so a wheel without one is fetched first.
        unhashed = [name for name, one in wheels.items() if not one.sha256]
        paths = self.fetch_all([wheels[name] for name in unhashed])
        if not self.context.loan:
            # Offline, a wheel with a verdict may have to be judged again, beside a new torch.
            remote = [one for one in wheels.values() if is_remote(one.location)]
            self.fetch_all([one for one in remote if self._known(one)])
        wheels, found = dict(wheels), {}
        for name, path in zip(unhashed, paths, strict=True):
            if isinstance(path, Failed):
                found[name] = _unread(path)
            else:
                wheels[name] = self.local(path)
        torch = wheels.get("torch")
        found |= {name: facts for name, one in wheels.items() if (facts := self._known(one))}
        names = sorted(wheels.keys() - found.keys(), key=lambda name: -(wheels[name].size or 0))

        def first_look(name: str) -> Facts | None:
            # Reading torch waits until it is known which of its symbols the others want.
            if name != "torch":
                return self.alone(wheels[name])
            path = self._try_fetch(wheels[name])
            return _unread(path) if isinstance(path, Failed) else None

        looks = self._in_parallel(first_look, names)
        found |= {name: facts for name, facts in zip(names, looks, strict=True) if facts}
        if not torch or not found.get("torch", Facts()).is_read:
            return found
        linked = [name for name, facts in found.items() if facts.torch_abi and name != "torch"]
        paired = {name: facts for name in linked if (facts := self._known(wheels[name], torch))}
        rest = [name for name in linked if name not in paired]
        if rest or "torch" not in found:
            judged = self._judge([*(wheels[name] for name in rest), torch], torch)
            paired |= zip([*rest, "torch"], judged, strict=True)
        return found | paired

    def _in_parallel(self, job: Callable[[T], R], items: Sequence[T]) -> list[R]:
        self._arrived.clear()
        with ThreadPoolExecutor(_AT_A_TIME) as pool, ExitStack() as stack:
            futures = [pool.submit(job, item) for item in items]
            try:
                progress = None
                while waiting := wait(futures, timeout=0.5).not_done:
                    progress = progress or stack.enter_context(logger.progress(_QUIET_SECONDS))
                    done, total = len(futures) - len(waiting), len(futures)
                    fetched = in_words(sum(self._arrived))
                    progress(done, total, f"{done} of {total} wheels done, {fetched} fetched")
            except BaseException:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def _judge(self, wheels: Sequence[Artifact], torch: Artifact | None = None) -> list[Facts]:
        try:
            paths = [self.fetch(wheel) for wheel in wheels]
        except Failed as failure:
            return [_unread(failure)] * len(wheels)
        pairs = zip(wheels, paths, strict=True)
        published = frozenset(path for one, path in pairs if one.sha256 and is_remote(one.location))
        judged = judge(paths, Question(self.platform, self.python, published=published))
        found = [_facts(one, self.platform) for one in judged]
        for wheel, facts in zip(wheels, found, strict=True):
            if wheel.sha256 and facts.is_read:
                self.remember(self._key(wheel, None if wheel == torch else torch), asdict(facts))
        return found

    @cached_property
    def _question(self) -> str:
        platform = [repr(self.platform), sorted(self.platform.libraries or ())]
        code = [__version__, checks_fingerprint(), sha256_of(Path(__file__))]
        return fingerprint([platform, self.python, code])

    def _key(self, wheel: Artifact, torch: Artifact | None) -> list[object]:
        return [wheel.sha256, wheel.file_name, torch and torch.sha256, self._question]

    def _known(self, wheel: Artifact, torch: Artifact | None = None) -> Facts | None:
        stored = self.recall(self._key(wheel, torch))
        if not stored.pop("format", None):
            return None
        return Facts([Finding(**one) for one in stored.pop("findings")], **stored)

    def recall(self, key: object) -> dict[str, Any]:
        name = f"verdicts/{fingerprint(key)[:32]}.json"
        return load_state(self.context.workspace.downloads / name, _FORMAT) or load_state(
            self.changes / name, _FORMAT
        )

    def remember(self, key: object, value: Mapping[str, Any]) -> None:
        save_state(self.changes / f"verdicts/{fingerprint(key)[:32]}.json", _FORMAT, value)


def python_for(platform: Platform, asked: str | None) -> str:
    return read_python(asked) if asked else default_python(platform.jetpack)


@contextmanager
def inspecting(
    platform: Platform, python: str, context: Context, *, dry: bool
) -> Iterator[Inspector]:
    if not dry:
        yield Inspector(platform, python, context, context.workspace.downloads)
        return
    with (
        tempfile.TemporaryDirectory(prefix="jetwheel-") as temporary,
        context.only_judging(dry=True) as borrowing,
    ):
        yield Inspector(platform, python, borrowing, Path(temporary))


def _unread(failure: Failed) -> Facts:
    return Facts((Finding("download", "error", failure.cause, failure.cure),), is_read=False)


def _facts(judged: Judged, platform: Platform) -> Facts:
    findings, contents = tuple(judged.verdict.findings), judged.contents
    if not contents:
        return Facts(findings, is_read=False)
    loaded = variants.loaded_libraries(contents, platform)
    needed = {name for one in loaded for name in one.needed}
    has_cuda = any(one.fatbins for one in loaded) or any("libcudart" in name for name in needed)
    cuda = variants.built_with_cuda(contents, loaded) if has_cuda else None
    imports = symbols.torch_imports(contents)
    links_torch = any(name.startswith(("libtorch", "libc10")) for name in needed)
    is_cxx = any(name.startswith(b"_Z") for name in imports)
    return Facts(
        findings,
        judged.verdict.build_record,
        str(cuda) if cuda else None,
        ("c++" if is_cxx else "stable") if imports and (links_torch or is_cxx) else None,
        _needs_numpy_1(judged.path, contents),
        tuple(library.path for library in contents.libraries),
    )


def _needs_numpy_1(wheel: Path, contents: Contents) -> bool:
    """Code compiled with NumPy 2's headers, or a pybind11 that knows it, names `numpy._core`."""
    uses_numpy = any(one.name.lower() == "numpy" for one in contents.requirements)
    if not (uses_numpy or contents.project == "torch") or not contents.is_readable:
        return False
    modules = [one.path for one in contents.libraries if _MAY_LOAD_NUMPY.search(one.path)]
    with Archive(wheel) as archive:
        # One wheel is compiled against one NumPy, so the first module that names it tells.
        for module in sorted(modules, key=archive.sizes.__getitem__):
            spellings, before = set[bytes](), b""
            for chunk in archive.chunks(module):
                spellings.update(_LOADS_NUMPY.findall(before + chunk))
                before = chunk[-40:]
            if spellings:
                return b"_" not in spellings
    return False
