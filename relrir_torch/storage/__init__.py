"""Files on disk: writing them atomically, their format versions, and their hashes."""

from relrir_torch.storage.files import (
    RESULTS_VERSION,
    atomic_path,
    cache_folder,
    check_version,
    check_writable,
    file_sha256,
    fingerprint,
    read_json,
    read_or_make,
    write_json,
    write_text,
)

__all__ = [
    "RESULTS_VERSION",
    "atomic_path",
    "cache_folder",
    "check_version",
    "check_writable",
    "file_sha256",
    "fingerprint",
    "read_json",
    "read_or_make",
    "write_json",
    "write_text",
]
