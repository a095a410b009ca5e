"""Files on a local disk, a shared file system or an object store, behind one type."""

import contextlib
import errno
import functools
import hashlib
import io
import json
import os
import posixpath
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from raygleason.messages.errors import InputError, RaygleasonError

MACHINE_NAME_FILE = Path("/sys/class/dmi/id/product_name")


@dataclass(frozen=True, order=True)
class Location:
    """An absolute path or a URI. It holds no credentials: each process finds its own in its environment."""

    uri: str

    @classmethod
    def of(cls, place: "PathLike") -> "Location":
        text = place.uri if isinstance(place, Location) else os.fspath(place)
        if text.startswith("file://"):
            text = unquote(text.removeprefix("file://"))
        scheme, found, rest = text.partition("://")
        if not found:
            return cls(os.path.abspath(os.path.expanduser(text)))
        if scheme not in ("s3", "gs"):
            raise InputError(f"{scheme}:// is not supported. Use a path, s3:// or gs://.")
        if "@" in rest.partition("/")[0] or ":" in rest.partition("/")[0] or "=" in rest.partition("?")[2]:
            raise InputError(
                "A URI may hold neither credentials nor options, since it appears in logs. "
                "Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL instead."
            )
        return cls(f"{scheme}://{rest.rstrip('/')}")

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(posixpath.join(self.uri, name))

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("/")

    @property
    def path(self) -> str:
        return self.uri if self.is_local else self.uri.partition("://")[2]

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def parent(self) -> "Location":
        return Location(posixpath.dirname(self.uri))

    @property
    def filesystem(self) -> fs.FileSystem:
        return _filesystem("" if self.is_local else f"{self.uri.partition('://')[0]}://{self.path.partition('/')[0]}")

    def resolved(self) -> "Location":
        """With any links followed."""
        return Location(os.path.realpath(self.uri)) if self.is_local else self

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def files(self, recursive: bool = False) -> dict["Location", fs.FileInfo]:
        """Everything here but folders. A broken link is listed, with no size."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        prefix = self.uri.removesuffix(self.path)
        found = sorted(self.filesystem.get_file_info(selector), key=lambda info: info.path)
        return {Location(prefix + info.path): info for info in found if info.type != fs.FileType.Directory}

    def open(self) -> IO[bytes]:
        """A seekable file. A remote one is read by ranges."""
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def open_buffered(self) -> io.BufferedReader:
        """For a parser that reads a header in many small pieces, each of which would be a request."""
        return _BufferedFile(self.filesystem.open_input_file(self.path), buffer_size=1 << 16)

    def read_json(self) -> Any:
        return json.loads(self.read())

    def write(self, content: bytes | memoryview | str) -> None:
        """Readers see the old content or all of the new, never a part."""
        data = content.encode() if isinstance(content, str) else content
        try:
            if self.is_local:
                self._write_and_rename(data)
            else:
                with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                    stream.write(data)
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause = "the disk is full. Free some space" if full else f"{error.strerror or error}. Put that right"
            raise RaygleasonError(
                f"Cannot write {self}: {cause} and run the same command again; finished work is kept."
            ) from error

    def write_json(self, value: Any) -> None:
        self.write(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False))

    def move(self, target: "Location") -> None:
        if self.is_local:
            os.makedirs(target.parent.path, exist_ok=True)
        self.filesystem.move(self.path, target.path)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self.filesystem.delete_dir if self.is_folder() else self.filesystem.delete_file)(self.path)

    def _write_and_rename(self, data: bytes | memoryview) -> None:
        os.makedirs(self.parent.path, exist_ok=True)
        # Parquet readers pass over a name with a leading dot, should a kill leave one behind.
        partial = (self.parent / f".{uuid.uuid4().hex}.partial").path
        try:
            with open(partial, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, self.path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(partial)


class _BufferedFile(io.BufferedReader):
    name = ""  # pydicom expects one, and Arrow's files have none


PathLike: TypeAlias = str | os.PathLike | Location
Paths: TypeAlias = PathLike | Iterable[PathLike]


def locations(paths: Paths) -> list[Location]:
    return [Location.of(path) for path in ([paths] if isinstance(paths, PathLike) else paths)]


def described(paths: Paths) -> str:
    """For a message."""
    places = locations(paths)
    return str(places[0]) if len(places) == 1 else f"The list of {len(places):,} paths"


def digest(*parts: object) -> str:
    """A short key for whatever shaped an output."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _filesystem(bucket_uri: str) -> fs.FileSystem:
    if not bucket_uri:
        return fs.LocalFileSystem()
    if bucket_uri.startswith("gs://") and not _has_google_credentials():
        return fs.GcsFileSystem(anonymous=True)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if bucket_uri.startswith("s3://") and endpoint:
        # `from_uri` would ask AWS for the region of a bucket that is not there.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region, allow_delayed_open=True)
    try:
        return fs.FileSystem.from_uri(bucket_uri)[0]
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot reach {bucket_uri}: {error}. Check the bucket's name and the network.") from error


def _has_google_credentials() -> bool:
    """Google's client looks in these three places and, finding nothing, fails even on a public bucket."""
    login = Path.home() / ".config/gcloud/application_default_credentials.json"
    on_google_cloud = MACHINE_NAME_FILE.exists() and MACHINE_NAME_FILE.read_text().startswith("Google")
    return bool(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")) or login.exists() or on_google_cloud
