"""Imported only by the process from which local CPU workers are forked, to make it ready."""

import gc
import os
import pickle
from contextlib import suppress

import distributed  # noqa: F401

from gpucad.engine.launcher import ORDER_VARIABLE
from gpucad.engine.worker import ready_backend

# Each worker meets the same fault again, and can report it.
with suppress(Exception):
    ready_backend(pickle.loads(bytes.fromhex(os.environ[ORDER_VARIABLE]))[0])

# Collections skip frozen objects, so their pages stay shared between the workers.
gc.freeze()
