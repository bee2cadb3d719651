"""Fetching published files, such as the LJ Speech corpus."""

import shutil
import tarfile
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from relrir_torch.errors import InputError, require
from relrir_torch.progress import ProgressBar
from relrir_torch.storage import file_sha256

_TIMEOUT_S = 60  # A server that sends nothing for this long is given up on. The next run resumes the download.
_BLOCK_BYTES = 2**20  # The download is written, and the progress bar moved, after each block of this size.


@dataclass(frozen=True)
class PublishedFile:
    """A file on a server, and what it must turn out to be."""

    name: str
    url: str
    n_bytes: int
    sha256: str


LJSPEECH = PublishedFile(
    "LJSpeech-1.1",
    "https://data.keithito.com/data/speech/LJSpeech-1.1.tar.bz2",
    2_748_572_632,
    "be1a30453f28eb8dd26af4101ae40cbf2c50413b1bb21936cbcdc6fae3de8aa5",
)


def fetch_archive(archive: PublishedFile, cache_dir: Path) -> Path:
    """The folder that holds the verified archive's files. An interrupted download continues."""
    folder = cache_dir / "downloads" / archive.name
    if folder.is_dir():  # The folder appears only when it is complete, so a read-only cache needs no lock.
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    packed, unpacking = (folder.with_name(f"{archive.name}.{ending}") for ending in ("tar", "unpacking"))
    with FileLock(folder.with_name(f"{archive.name}.lock")):
        if folder.is_dir():
            return folder
        with ProgressBar(desc=archive.name, total=archive.n_bytes, unit="B", unit_scale=True) as bar:
            fetch_file(archive, packed, bar)
        shutil.rmtree(unpacking, ignore_errors=True)
        _unpack(packed, unpacking, archive.name)
        unpacking.rename(folder)
        packed.unlink()
    return folder


def fetch_file(file: PublishedFile, path: Path, bar: ProgressBar) -> None:
    """See that `path` holds the verified file, and move `bar` on by its bytes. An interrupted download continues."""
    if path.exists():
        require(
            file_sha256(path) == file.sha256,
            f"{path} is not the file at {file.url}: its checksum differs. Delete it, and run again",
        )
        bar.update(file.n_bytes)
        return
    partial = path.with_name(f"{path.name}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    if partial.stat().st_size < file.n_bytes:
        _download(file, partial, bar)
    if file_sha256(partial) != file.sha256:
        partial.unlink()
        raise InputError(f"{file.url} did not match its checksum, and the download was discarded")
    partial.rename(path)


def _unpack(path: Path, folder: Path, name: str) -> None:
    """Copy out plain files, without their owners or modes. `tarfile`'s own filter would let links through."""
    folder.mkdir()
    with tarfile.open(path) as tar:
        for member in ProgressBar(tar, desc=f"unpacking {name}", unit="file"):
            target = (folder / member.name).resolve()
            require(
                (member.isfile() or member.isdir()) and target.is_relative_to(folder.resolve()),
                f"the archive {name} holds {member.name}, which is not a plain file or folder inside it",
            )
            if content := tar.extractfile(member):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)


def _download(file: PublishedFile, partial: Path, bar: ProgressBar) -> None:
    request = urllib.request.Request(file.url, headers={"Range": f"bytes={partial.stat().st_size}-"})
    try:
        with (
            urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response,
            partial.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as output,
        ):
            bar.update(output.tell())
            while block := response.read(min(_BLOCK_BYTES, file.n_bytes - output.tell())):
                bar.update(output.write(block))
    except (OSError, HTTPException) as error:
        raise InputError(f"could not download {file.url}: {error}. Run again to continue") from error
    size = partial.stat().st_size
    require(size == file.n_bytes, f"{file.url} ended at {size} of {file.n_bytes} bytes. Run again")
