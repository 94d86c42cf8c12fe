import subprocess
import sys

import pytest
from numba import njit

from cpu_fallback.compiler import kernel
from gpucad.features import warm_up

# In a new process, as other tests have loaded kernels into this one.
SCRIPT = """
import gc
from dataclasses import replace
from numba.core.dispatcher import Dispatcher
import cpu_fallback
from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.features.measure import measure_cases
from gpucad.features.warm_up import warm_up
from gpucad.phantoms import phantom

def kernels():
    return sum(len(k.signatures) for k in gc.get_objects() if type(k).__base__ is Dispatcher)

warm_up("full", "auto", cpu_fallback)
ready = kernels()
made = phantom("malignant", 0, shape=(12, 80, 96))
volume = LoadedCase("", Scan(made.pixels, made.spacing), made.mask)
image = LoadedCase("", Scan(made.pixels[6:7]), made.mask[6:7])
for batch in [volume], [image] * 3, [replace(volume, mask=None), replace(image, mask=None)]:
    measure_cases(batch, "full", "auto", cpu_fallback)
print(ready, kernels())
"""


def test_real_cases_need_no_kernel_that_warming_up_left_out():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    ready, used = map(int, run.stdout.split())
    assert ready == used > 0


@pytest.mark.parametrize(("compile", "advice"), [(kernel, "Later runs"), (njit, "NUMBA_CACHE_DIR")])
def test_reuse_is_promised_only_for_a_cached_kernel(monkeypatch, tmp_path, capsys, compile, advice):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    fresh = compile(lambda: 0)
    monkeypatch.setattr(warm_up, "measure_cases", lambda *_: fresh())
    warm_up.warm_up("ovarian", "field", None)
    (line,) = capsys.readouterr().err.splitlines()
    assert advice in line
