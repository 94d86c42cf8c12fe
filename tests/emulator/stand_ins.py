"""The few parts of CuPy and cuCIM that gpucad calls, over NumPy and scikit-image."""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
from emulator.arrays import DeviceArray, on_device, poisoned, returning_device_arrays
from emulator.kernels import RawModule
from emulator.traffic import count


def _module(name, like=None, **members):
    """A module with these members, and otherwise those of the host module `like`."""

    def borrow(attribute):
        if like is None or attribute.startswith("__"):
            raise AttributeError(attribute)
        member = getattr(import_module(like), attribute)
        is_function = callable(member) and not isinstance(member, type)
        return returning_device_arrays(member) if is_function else member

    module = ModuleType(name)
    vars(module).update(members, __getattr__=borrow, __spec__=ModuleSpec(name, None), __path__=[])
    return module


def _inert(*_args, **_options):
    """A stream, device or pool. Emulated work is over by the time its launch returns."""
    return SimpleNamespace(use=_inert, synchronize=_inert, free_all_blocks=_inert)


def _to_device(array, dtype=None):
    if isinstance(array, DeviceArray):
        return on_device(np.asarray(array, dtype))
    uploaded = np.array(array, dtype)
    count("upload", uploaded)
    return on_device(uploaded)


_pool = SimpleNamespace(malloc=lambda size: None, free_all_blocks=_inert)
_allocators = [_pool.malloc]


_runtime = SimpleNamespace(
    getDevice=lambda: 0,
    getDeviceCount=lambda: 1,
    deviceSynchronize=_inert,
    CUDARuntimeError=RuntimeError,
)
_measure = _module("cucim.skimage.measure", like="skimage.measure")
_morphology = _module("cucim.skimage.morphology", like="skimage.morphology")
_skimage = _module("cucim.skimage", measure=_measure, morphology=_morphology)

_MODULES = (
    _module(
        "cupy",
        like="numpy",
        ndarray=DeviceArray,
        RawModule=RawModule,
        asarray=_to_device,
        asnumpy=lambda array: array.get() if isinstance(array, DeviceArray) else np.asarray(array),
        empty=returning_device_arrays(poisoned),
        empty_like=lambda array, dtype=None: on_device(poisoned(array.shape, dtype or array.dtype)),
        get_default_memory_pool=lambda: _pool,
        get_default_pinned_memory_pool=_inert,
        cuda=SimpleNamespace(
            runtime=_runtime,
            Stream=_inert,
            Device=_inert,
            get_current_stream=_inert,
            get_allocator=lambda: _allocators[-1],
            set_allocator=_allocators.append,
        ),
    ),
    _module("cupyx", empty_pinned=poisoned),
    _module("cucim", skimage=_skimage),
    _skimage,
    _measure,
    _morphology,
)
STAND_INS = {module.__name__: module for module in _MODULES}
