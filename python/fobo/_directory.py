"""The directories in which trials keep their files."""

import contextlib
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

from fobo import _core


class DirectoryRoot(NamedTuple):
    """The parent of the trials' directories. A temporary one is a name in the system's."""

    path: Path | str
    is_temporary: bool = False

    def get_directory(self, number: int, owner: str | None) -> Path:
        """A trial's directory. With the `owner` text of a running trial, it is created."""
        root = self.get_path()
        if owner is not None:
            root.mkdir(0o700 if self.is_temporary else 0o777, parents=True, exist_ok=True)
            _core.claim_directory(root / str(number), owner)
        return root / str(number)

    def get_path(self) -> Path:
        """Its path on this machine."""
        return Path(tempfile.gettempdir(), self.path) if self.is_temporary else Path(self.path)


def create_temporary_root(owner: object) -> DirectoryRoot:
    """Names a root, which is created on first use and deleted with `owner`."""
    root = DirectoryRoot(f"fobo-{os.urandom(12).hex()}", is_temporary=True)
    weakref.finalize(owner, _delete_root, root, os.getpid())
    return root


def _delete_root(root: DirectoryRoot, process_id: int) -> None:
    # A forked child runs the finalizers that it inherited.
    if os.getpid() == process_id:
        with contextlib.suppress(OSError):
            shutil.rmtree(root.get_path())
