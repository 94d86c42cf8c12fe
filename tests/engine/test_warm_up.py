import subprocess
import sys

import pytest
from numba import njit

from cpu_fallback.compiler import kernel
from gpucad.engine import warm_up
from gpucad.lesions import Plan

# In a new process, as other tests have loaded kernels into this one.
SCRIPT = """
import gc
from numba.core.dispatcher import Dispatcher
import cpu_fallback
from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.engine.warm_up import warm_up
from gpucad.features.recipes import RECIPES
from gpucad.lesions import Lesion, Plan
from gpucad.pipeline import analyse
from gpucad.phantoms import phantom

def kernels():
    return sum(len(k.signatures) for k in gc.get_objects() if type(k).__base__ is Dispatcher)

warm_up(Plan("auto", RECIPES["full"]), cpu_fallback)
ready = kernels()
made = phantom("malignant", 0, shape=(12, 80, 96))
volume = LoadedCase(Scan(made.pixels, made.spacing), (Lesion.around(made.mask),))
image = LoadedCase(Scan(made.pixels[6:7]), (Lesion.around(made.mask[6:7]),))
for batch, region in ([volume], "box"), ([image] * 3, "box"), ([volume, image], "auto"):
    analyse(batch, Plan(region, RECIPES["full"]), cpu_fallback)
print(ready, kernels())
"""


def test_real_cases_need_no_kernel_that_warming_up_left_out():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    ready, used = map(int, run.stdout.split())
    assert ready == used > 0


@pytest.mark.parametrize(("compile", "advice"), [(kernel, "Later runs"), (njit, "NUMBA_CACHE_DIR")])
def test_reuse_is_promised_only_for_a_cached_kernel(monkeypatch, tmp_path, capsys, compile, advice):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    warm_up._announcer.cache_clear()
    fresh = compile(lambda: 0)
    monkeypatch.setattr(warm_up, "analyse", lambda *_: fresh())
    warm_up.warm_up(Plan("field"), None)
    (line,) = capsys.readouterr().err.splitlines()
    assert advice in line
