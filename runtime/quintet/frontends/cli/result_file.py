"""The file of `--result`. All of this blocks."""

import os
import secrets
from contextlib import suppress

import quintet

from .stdio import OutputError


class ResultFile:
    """A file that is tried before the run and written whole after it, in a folder that the agent cannot swap."""

    def __init__(self, path: str) -> None:
        self._path, self._temporary = path, f".quintet-{secrets.token_hex(6)}"
        folder, self._name = os.path.split(os.path.abspath(path))
        # A device or a pipe, such as /dev/stdout, cannot be replaced.
        self._direct = path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))
        try:
            self._fd = os.open(path, os.O_WRONLY | os.O_APPEND) if self._direct else os.open(folder, os.O_DIRECTORY)
            if not self._direct:
                self._stage(b"\n")
                self._remove(self._temporary)
        except OSError as error:
            raise quintet.ConfigError(f"Cannot write the result to {path}: {error.strerror}.") from None

    def clear(self) -> None:
        """Remove an earlier run's result, which must not pass for this one's if this one is killed."""
        if not self._direct:
            self._remove(self._name)

    def write(self, result: quintet.Result) -> None:
        data = quintet.to_json(result) + b"\n"
        try:
            if self._direct:
                with open(self._fd, "wb", closefd=False) as file:
                    file.write(data)
            else:
                self._stage(data)
                os.replace(self._temporary, self._name, src_dir_fd=self._fd, dst_dir_fd=self._fd)
        except OSError as error:
            self._remove(self._temporary)
            raise OutputError(f"Cannot write the result to {self._path}: {error.strerror}.") from None

    def close(self) -> None:
        os.close(self._fd)

    def _stage(self, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(self._temporary, flags, 0o666, dir_fd=self._fd), "wb") as file:
                file.write(data)
        except OSError:
            self._remove(self._temporary)
            raise

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(name, dir_fd=self._fd)
