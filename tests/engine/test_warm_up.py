import subprocess
import sys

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
