"""Finding the sound files in a folder, among the transcripts, pictures and archives that corpora come with."""

import mimetypes
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from relrir_torch.audio.decode import holds_sound
from relrir_torch.progress import ProgressBar

# A file with such a name counts as sound unseen, so that a damaged one is reported and not passed over.
_SOUND_SUFFIXES = {".wav", ".rf64", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".ogg", ".oga", ".opus", ".mp3", ".m4a"}
_MEDIA_TYPES = mimetypes.MimeTypes()  # This is Python's own table, without the additions that differ between machines.


def sound_files(folder: Path) -> list[Path]:
    """The sound files in and below a folder, in order. Hidden files are left out."""
    files = ProgressBar(_files(folder), desc="finding sound files", unit="file", delay=2)
    return sorted(path for path in files if _is_sound(path, folder))


def _files(folder: Path) -> Iterator[Path]:
    """Links to folders are followed. Each folder is listed once, under the name that passes through fewest links."""
    tops, listed = deque([folder]), set()
    while tops:
        for parent, subfolders, names in os.walk(tops.popleft()):
            real = Path(parent).resolve()
            if real in listed:
                subfolders.clear()
                continue
            listed.add(real)
            subfolders.sort()
            for link in (Path(parent, name) for name in subfolders if Path(parent, name).is_symlink()):
                # A link back up is a loop, and would bring in whatever lies beside the corpus.
                if not any(each.is_relative_to(link.resolve()) for each in (real, folder.resolve())):
                    tops.append(link)
            yield from (Path(parent, name) for name in names)


def _is_sound(path: Path, folder: Path) -> bool:
    if path.name.startswith(".") or not path.is_file():
        return False
    if path.suffix.lower() in _SOUND_SUFFIXES:
        return True
    # FFmpeg would also find the sound in an archive of the corpus, and in the copies that Git keeps in its folder.
    media_type = _MEDIA_TYPES.guess_type(path.name)[0] or "application/octet-stream"
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return media_type.startswith(("audio", "video", "application/octet-stream")) and not is_hidden and holds_sound(path)
