"""Stores files under a key, in a folder or on a server."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any

from .. import knobs


class CacheManager(ABC):
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key

    @abstractmethod
    def get_file(self, filename: str) -> str | None:
        """The path of a stored file."""

    @abstractmethod
    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        """Stores bytes, or the text of anything else, and returns its path."""

    def get_group(self, filename: str) -> dict[str, str] | None:
        """The paths of the files that were stored as a group, by name, if they are all still there."""
        import json

        if (index := self.get_file(f"__grp__{filename}")) is None:
            return None
        try:
            with open(index, "rb") as file:
                members = json.load(file)["child_paths"].items()
            paths = {name: path if os.path.exists(path) else self.get_file(name) for name, path in members}
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        return {name: path for name, path in paths.items() if path} if all(paths.values()) else None

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        import json

        return self.put(json.dumps({"version": 1, "child_paths": group}), f"__grp__{filename}")


def _as_bytes(data: Any) -> bytes:
    return data if isinstance(data, bytes) else str(data).encode()


class FileCacheManager(CacheManager):
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        root = knobs.cache.dump_dir if dump else knobs.cache.override_dir if override else knobs.cache.dir
        self.cache_dir = os.path.join(root, key)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(os.path.join(self.cache_dir, filename))

    def get_file(self, filename: str) -> str | None:
        return os.path.join(self.cache_dir, filename) if self.has_file(filename) else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        import tempfile

        os.makedirs(self.cache_dir, exist_ok=True)
        path = os.path.join(self.cache_dir, filename)
        # Other processes must never see half a file.
        with tempfile.TemporaryDirectory(dir=self.cache_dir) as folder:
            with open(draft := os.path.join(folder, "draft"), "wb") as file:
                file.write(_as_bytes(data))
            os.replace(draft, path)
        return path


class RemoteCacheBackend(ABC):
    def __init__(self, key: str) -> None:
        self._key = key

    @abstractmethod
    def get(self, filenames: list[str]) -> dict[str, bytes]:
        """The contents of those of the files that it has."""

    @abstractmethod
    def put(self, filename: str, data: bytes) -> None: ...


class RedisRemoteCacheBackend(RemoteCacheBackend):
    def __init__(self, key: str) -> None:
        import redis

        super().__init__(key)
        self._server = redis.Redis(host=knobs.redis.host, port=knobs.redis.port)

    def _entry(self, filename: str) -> str:
        return knobs.redis.key_format.format(key=self._key, filename=filename)

    def get(self, filenames: list[str]) -> dict[str, bytes]:
        contents = zip(filenames, self._server.mget(list(map(self._entry, filenames))), strict=True)
        return {filename: data for filename, data in contents if data is not None}

    def put(self, filename: str, data: bytes) -> None:
        self._server.set(self._entry(filename), data)


class RemoteCacheManager(FileCacheManager):
    """Mirrors the folder to `knobs.cache.remote_manager_class`. Dumps and overrides stay local."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override, dump)
        if knobs.cache.remote_manager_class is None:
            raise RuntimeError("RemoteCacheManager needs TRITON_REMOTE_CACHE_BACKEND to name a class")
        self._remote = None if override or dump else knobs.cache.remote_manager_class(key)

    def get_file(self, filename: str) -> str | None:
        if self._remote and not self.has_file(filename):
            if (data := self._remote.get([filename]).get(filename)) is not None:
                super().put(data, filename)
        return super().get_file(filename)

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        if self._remote:
            self._remote.put(filename, _as_bytes(data))
        return super().put(data, filename)


def _digest(*parts: Any) -> str:
    import hashlib

    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _base32(key: str) -> str:
    """The name of a key's folder. Inductor asks for it too."""
    import base64

    return base64.b32encode(bytes.fromhex(key)).decode().rstrip("=")


def _manager(key: str, **purpose: bool) -> CacheManager:
    return (knobs.cache.manager_class or FileCacheManager)(_base32(key), **purpose)


def get_cache_manager(key: str) -> CacheManager:
    """The store for a key of hexadecimal digits."""
    return _manager(key)


def get_override_manager(key: str) -> CacheManager:
    return _manager(key, override=True)


def get_dump_manager(key: str) -> CacheManager:
    return _manager(key, dump=True)


def triton_key() -> str:
    """Text that differs between builds."""
    from ..backends._plugin import build_stamp

    return f"tilery-{build_stamp()}"


def get_cache_key(src: Any, backend: Any, backend_options: Any, env_vars: dict[str, str] | None = None) -> str:
    variables = sorted((env_vars or {}).items())
    return _digest(triton_key(), src.hash(), backend.hash(), backend_options.hash(), variables)
