"""NumPy arrays that stand in for CuPy's."""

import numpy as np
from emulator.traffic import count


class DeviceArray(np.ndarray):
    def get(self):
        count("download", self)
        return np.array(self.view(np.ndarray))

    def tolist(self):
        return self.get().tolist()

    def set(self, host):
        assert type(host) is np.ndarray
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        count("upload", host)
        self[...] = host

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if any(type(value) is np.ndarray and value.ndim for value in inputs):
            raise TypeError("CuPy does not mix host and device arrays")
        if "out" in options:
            options["out"] = tuple(np.asarray(out) for out in options["out"])
        inputs = [np.asarray(v) if isinstance(v, DeviceArray) else v for v in inputs]
        result = getattr(ufunc, method)(*inputs, **options)
        if isinstance(result, np.generic):
            count("download", result)
        return on_device(result)


def on_device(result):
    if isinstance(result, tuple):
        return tuple(on_device(part) for part in result)
    return result.view(DeviceArray) if isinstance(result, np.ndarray) else result


def returning_device_arrays(function):
    """Run a host function on device arrays."""

    def wrapper(*args, **options):
        args = [np.asarray(a) if isinstance(a, DeviceArray) else a for a in args]
        return on_device(function(*args, **options))

    return wrapper


def poisoned(shape, dtype=float):
    """A fresh buffer with no zeros, so that code cannot rely on what it did not write."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 1 if array.dtype == bool else 0xA5
    return array
