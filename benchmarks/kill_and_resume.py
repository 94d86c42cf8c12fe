"""Kill a run with SIGKILL at random moments, and check that it ends with the same bytes.

Also compares one worker, two workers, and a scheduler that was started separately.
"""

import argparse
import filecmp
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from archives import features, run, write_archive

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="volumes of 16 × 256 × 256")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_archive(folder / "archive", options.cases, (16, 256, 256))

        def command(name: str, *more: str) -> list[str]:
            return features(folder / "archive", folder / f"{name}.csv", "--backend=cpu", *more)

        run(command("one worker", "--workers=1"))
        whole = run(command("two workers", "--workers=2")).seconds
        with separate_cluster(folder / "scheduler.json") as address:
            run(command("a separate scheduler", f"--scheduler={address}"))

        # A round is one output, killed and resumed until a run gets to its end.
        kills = rounds = survivors = 0
        while kills < options.kills:
            rounds += 1
            resumed = command(f"killed and resumed, round {rounds}", "--workers=2")
            while kills < options.kills:
                left = kill_after(resumed, rng.uniform(0, whole / 2))
                if left is None:
                    break
                kills, survivors = kills + 1, survivors + left
            run(resumed)

        others = sorted(set(folder.glob("*.csv")) - {folder / "one worker.csv"})
        same = [filecmp.cmp(folder / "one worker.csv", path, shallow=False) for path in others]
    for path, is_same in zip(others, same, strict=True):
        print(f"{path.stem}: {'identical to' if is_same else 'DIFFERS from'} one worker")
    print(f"{kills} kills left {survivors} processes behind")
    sys.exit(bool(survivors) or not all(same))


def kill_after(command: list[str], seconds: float) -> int | None:
    """Kill a run and count the processes that outlive it. None if it finished first."""
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(seconds):
                sys.exit(f"a resumed run exited with {code}")
            return None
        family = process.children(recursive=True)
        process.kill()
    return len(psutil.wait_procs(family, timeout=10)[1])


@contextmanager
def separate_cluster(file: Path) -> Iterator[str]:
    """Run `dask scheduler` and two of `dask worker` on loopback, and yield the address."""
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], *[["worker", "--nthreads", "1"]] * 2):
            command = [sys.executable, "-m", "dask", *role, *LOOPBACK, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        for _ in range(600):
            with suppress(FileNotFoundError, json.JSONDecodeError):
                address = json.loads(file.read_text())["address"]
                break
            time.sleep(0.1)
        else:
            sys.exit("the scheduler did not start")
        yield address


if __name__ == "__main__":
    main()
