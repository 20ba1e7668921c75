"""Opens a wheel's zip without trusting it, and streams its members without unpacking them."""

import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from isal import igzip_lib, isal_zlib

from jetwheel.errors import Damaged
from jetwheel.files import CHUNK

# Real torch wheels have about 13,000 members and unpack to under 6 GB.
MOST_MEMBERS = 250_000
MOST_UNPACKED_BYTES = 64 << 30
_LARGEST_DIRECTORY = 64 << 20
_LARGEST_METADATA = 64 << 20
_FETCH_AGAIN = "Download or copy it again."
_KEPT_ATTRIBUTES = (
    "compress_type",
    "external_attr",
    "create_system",
    "CRC",
    "compress_size",
    "file_size",
)
_ISAL_ERROR: Any = igzip_lib.IsalError  # its stub calls it an instance
_ZIP_ERRORS: tuple[type[Exception], ...] = (
    zipfile.BadZipFile, zlib.error, lzma.LZMAError, _ISAL_ERROR, struct.error,
    NotImplementedError, ValueError, EOFError, OverflowError, OSError,
)  # fmt: skip


class Files(Protocol):
    """The files of a package, be it in a wheel or installed."""

    sizes: dict[str, int]

    def chunks(self, name: str) -> Iterator[bytes]: ...


def read_small(files: Files, name: str) -> bytes:
    if files.sizes[name] > _LARGEST_METADATA:
        raise Damaged(
            f"{name} is {files.sizes[name]:,} bytes, far more than any real one.", _FETCH_AGAIN
        )
    return b"".join(files.chunks(name))


def impostor(start: bytes) -> Damaged | None:
    """What a file is, if it is one of the things that get saved in place of a download."""
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
    if not start:
        return Damaged("The file is empty.", _FETCH_AGAIN)
    if text.startswith(b"version https://git-lfs"):
        return Damaged("This is a Git LFS pointer, not the file itself.", "Run `git lfs pull`.")
    if text.startswith(b"<"):
        return Damaged(
            "This is a web page (HTML), probably a login or error page that was saved in its "
            "place.",
            "Log in with a browser, download the file there, and give its path.",
        )
    return None


class Archive:
    def __init__(self, path: Path) -> None:
        self._stream = path.open("rb")
        try:
            self.infos = self._read_directory()
        except BaseException:
            self._stream.close()
            raise
        self.sizes = {name: info.file_size for name, info in self.infos.items()}

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self._stream.fileno(), size, offset)

    def _read_directory(self) -> dict[str, zipfile.ZipInfo]:
        size, start = os.fstat(self._stream.fileno()).st_size, self._read(0, 512)
        if not start.startswith(b"PK"):
            raise impostor(start) or Damaged(
                "This is not a zip file, so it is not a wheel.", _FETCH_AGAIN
            )
        self._refuse_huge_directory(self._read(max(size - 66_000, 0), 66_000))
        try:
            self._zip = zipfile.ZipFile(self._stream)
        except _ZIP_ERRORS as error:
            raise Damaged(f"The zip's directory is damaged ({error}).", _FETCH_AGAIN) from error
        listed = [info for info in self._zip.infolist() if not info.filename.endswith("/")]
        self._refuse_past_limits(len(listed), sum(info.file_size for info in listed))
        if sum(info.compress_size for info in listed) > size:
            raise Damaged("The zip's members overlap or reach past its end.", _FETCH_AGAIN)
        infos: dict[str, zipfile.ZipInfo] = {}
        for info in listed:
            if infos.setdefault(info.filename, info) is not info:
                raise Damaged(
                    f"The zip holds {info.filename} twice.", "Get a wheel that was packed properly."
                )
        return infos

    def _refuse_huge_directory(self, tail: bytes) -> None:
        """Judge by the end record, before a directory of millions is read into memory."""
        end, end64 = tail.rfind(b"PK\x05\x06"), tail.rfind(b"PK\x06\x06")
        if end < 0 or len(tail) < end + 22:
            raise Damaged(
                "The file is cut off: the end of the zip is missing, as after a broken download.",
                _FETCH_AGAIN,
            )
        count, size = struct.unpack_from("<HI", tail, end + 10)
        if 0 <= end64 == end - 76:
            count, size = struct.unpack_from("<QQ", tail, end64 + 32)
        self._refuse_past_limits(count, 0)
        if size > _LARGEST_DIRECTORY:
            raise Damaged(
                f"The zip's directory is past the limit of {_LARGEST_DIRECTORY >> 20} MB.",
                _FETCH_AGAIN,
            )

    @staticmethod
    def _refuse_past_limits(members: int, unpacked: int) -> None:
        cure = "No real wheel comes near that; check where this one came from."
        if members > MOST_MEMBERS:
            raise Damaged(f"It has {members:,} members; the limit is {MOST_MEMBERS:,}.", cure)
        if unpacked > MOST_UNPACKED_BYTES:
            raise Damaged(
                f"It unpacks to {unpacked >> 30:,} GB; the limit is {MOST_UNPACKED_BYTES >> 30} "
                "GB.",
                cure,
            )

    def _stored_chunks(self, name: str) -> Iterator[bytes]:
        """A member's bytes as they lie in the zip, still compressed."""
        info = self.infos[name]
        header = self._read(info.header_offset, 30) if info.header_offset >= 0 else b""
        if len(header) < 30 or not header.startswith(b"PK\x03\x04"):
            raise zipfile.BadZipFile("its header is missing")
        offset = info.header_offset + 30 + sum(struct.unpack_from("<HH", header, 26))
        for done in range(0, info.compress_size, CHUNK):
            yield self._read(offset + done, min(CHUNK, info.compress_size - done))

    def copy_compressed(self, name: str, output: zipfile.ZipFile, new_name: str) -> None:
        """zipfile can only compress anew, which takes minutes for libtorch on a Jetson."""
        source = self.infos[name]
        info = zipfile.ZipInfo(new_name, source.date_time)
        for attribute in _KEPT_ATTRIBUTES:
            setattr(info, attribute, getattr(source, attribute))
        info.flag_bits = source.flag_bits & 0b110  # the compressor's options
        assert output.fp
        info.header_offset = output.fp.tell()
        output.fp.write(info.FileHeader())
        for chunk in self._stored_chunks(name):
            output.fp.write(chunk)
        output.filelist.append(info)
        output.start_dir = output.fp.tell()

    def chunks(self, name: str) -> Iterator[bytes]:
        """A member's contents. Raises `Damaged` if its length or checksum is wrong."""
        info, size, checksum = self.infos[name], 0, 0
        try:
            for chunk in self._unpacked(info):
                size += len(chunk)
                if size > info.file_size:
                    raise zipfile.BadZipFile("it is longer than the zip says")
                checksum = isal_zlib.crc32(chunk, checksum)
                yield chunk
            if (size, checksum) != (info.file_size, info.CRC):
                raise zipfile.BadZipFile("its checksum is wrong")
        except _ZIP_ERRORS as error:
            raise Damaged(f"{name} is damaged: {error}.", _FETCH_AGAIN) from error

    def _unpacked(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.flag_bits & 1:
            raise zipfile.BadZipFile("it is encrypted")
        if info.compress_type == zipfile.ZIP_STORED:
            yield from self._stored_chunks(info.filename)
        elif info.compress_type == zipfile.ZIP_DEFLATED:
            inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
            for packed in self._stored_chunks(info.filename):
                yield inflater.decompress(packed, CHUNK)
                while not inflater.needs_input and not inflater.eof:
                    yield inflater.decompress(b"", CHUNK)
            # ISA-L can hold output back although it has taken all its input.
            while not inflater.eof and (rest := inflater.decompress(b"", CHUNK)):
                yield rest
        else:
            with self._zip.open(info) as stream:
                while chunk := stream.read(CHUNK):
                    yield chunk
