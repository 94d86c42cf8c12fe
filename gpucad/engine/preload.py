"""Imported only by the process from which local CPU workers are forked, to make it ready."""

import gc
from contextlib import suppress
from importlib import import_module

from gpucad.engine.launcher import read_order

# Imports make many objects and no garbage: collecting meanwhile would add a fifth to their time.
gc.disable()
import_module("distributed")

# Each worker meets the same fault again, and can report it.
with suppress(Exception):
    job, _, _ = read_order()
    import_module("gpucad.engine.worker").ready_backend(job)

# Collections skip frozen objects, so their pages stay shared between the workers.
gc.freeze()
gc.enable()
