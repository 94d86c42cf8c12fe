"""Faults for every Python process started with this folder on its path, set off by file names."""

import os
import signal
import sys
from pathlib import Path


def _first_time(image):
    marker = Path(image).with_suffix(".seen")
    if marker.exists():
        return False
    marker.touch()
    return True


def _lose_context():
    def fail(*_):
        raise RuntimeError("an illegal memory access was encountered")

    backend = sys.modules["cpu_fallback"]
    backend.healthy = lambda: False
    backend.texture_sums = fail


def _on_open(event, arguments):
    if event != "open" or not (image := str(arguments[0])).endswith(".png"):
        return
    match Path(image).stem:
        case "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hangs":
            _first_time(image)
            sum(range(1 << 62))  # one call into C, which never lets go of the GIL
        case "crashes-once" if _first_time(image):
            os.kill(os.getpid(), signal.SIGKILL)
        case "breaks-context-once" if _first_time(image):
            _lose_context()
        case "kills-scheduler-once" if _first_time(image):
            os.kill(os.getpgrp(), signal.SIGKILL)


sys.addaudithook(_on_open)
