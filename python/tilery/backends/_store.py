"""The disk cache of GPU code. An entry is believed only if every byte of it matches a checksum."""

from __future__ import annotations

import hashlib
import json
import os
import re
from typing import Any, NamedTuple

from ..runtime.cache import get_cache_manager

FORMAT_VERSION = 1
_MAX_RECORD_BYTES = 1 << 24


class Entry(NamedTuple):
    facts: Any  # anything that JSON holds
    stages: dict[str, bytes]
    paths: dict[str, str]  # by file name


def _file_name(name: str, extension: str) -> str:
    """Inductor looks for a cubin under its function's name."""
    return re.sub(r"\W", "_", name, flags=re.ASCII)[:150] + "." + extension


def _checksum(key: str, facts: Any, stages: dict[str, bytes]) -> str:
    digests = {stage: hashlib.sha256(data).hexdigest() for stage, data in stages.items()}
    return hashlib.sha256(json.dumps([key, facts, digests], sort_keys=True).encode()).hexdigest()


def fetch(key: str, name: str) -> Entry | None:
    paths: dict[str, str] = {}

    def read(extension: str, limit: int) -> bytes:
        path = manager.get_file(_file_name(name, extension))
        if not path or not os.path.isfile(path) or os.path.getsize(path) > limit:
            raise FileNotFoundError(path)
        paths[os.path.basename(path)] = path
        with open(path, "rb") as file:
            return file.read()

    try:
        manager = get_cache_manager(key)
        record = json.loads(read("json", _MAX_RECORD_BYTES))
        if record["version"] != FORMAT_VERSION:
            return None
        stages = {stage: read(stage, size) for stage, size in record["sizes"].items() if stage.isalpha()}
        if record["checksum"] == _checksum(key, record["facts"], stages):
            return Entry(record["facts"], stages, paths)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):  # absent or damaged
        pass
    return None


def keep(key: str, name: str, facts: Any, stages: dict[str, bytes]) -> dict[str, str]:
    """Returns the paths by file name, or none if the cache cannot be written."""
    record = {
        "version": FORMAT_VERSION,
        "facts": facts,
        "sizes": {stage: len(data) for stage, data in stages.items()},
        "checksum": _checksum(key, facts, stages),
    }
    files = {_file_name(name, stage): data for stage, data in (stages | {"json": json.dumps(record).encode()}).items()}
    try:
        manager = get_cache_manager(key)
        return {filename: manager.put(data, filename) for filename, data in files.items()}
    except OSError:
        return {}
