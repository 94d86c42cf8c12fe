"""Keeping two runs off one output."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpucad.errors import InputError

# Lustre and NFS can be mounted without locks. Outputs are still replaced atomically there.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP}


@contextmanager
def exclusive(output: Path) -> Iterator[None]:
    """Hold the lock on an output file or folder, or stop if another run holds it.

    The kernel drops the lock when its process ends, so a killed run never blocks the next.
    """
    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    while True:
        with path.open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another run is writing {output}: wait for it, or choose another output"
                ) from None
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
            if _still_names(path, lock.fileno()):
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def _still_names(path: Path, descriptor: int) -> bool:
    """The last holder may have removed the file between our opening and locking it."""
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False
