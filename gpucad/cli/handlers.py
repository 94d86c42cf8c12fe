"""Calling each command's Python twin: results go to stdout, and the summary sets the exit code."""

from collections.abc import Callable
from importlib import import_module
from os.path import splitext
from typing import Any

DONE = 0
DONE_WITH_ERRORS = 3


def scan(**arguments: Any) -> int:
    """Run ``gpucad scan``."""
    return _run("scan", "scan", arguments, _print_table if arguments["output"] is None else None)


def features(**arguments: Any) -> int:
    """Run ``gpucad features``."""
    return _run("features", "feature_table", arguments)


def segment(**arguments: Any) -> int:
    """Run ``gpucad segment``."""
    return _run("segment", "segment_archive", arguments)


def train(**arguments: Any) -> int:
    """Run ``gpucad train``."""
    return _run("train", "train", arguments)


def evaluate(**arguments: Any) -> int:
    """Run ``gpucad evaluate``."""
    return _run("evaluate", "evaluate", arguments, lambda result: print(result.summary()))


def calibrate(**arguments: Any) -> int:
    """Run ``gpucad calibrate``."""
    from gpucad.classifier.description import listed, site_facts

    return _run(
        "calibrate", "calibrate", arguments, lambda new: print(listed(site_facts(new.site)))
    )


def score(**arguments: Any) -> int:
    """Run ``gpucad score``."""
    output = arguments["output"]
    if arguments.get("report") is True:
        arguments["report"] = f"{splitext(output or 'scores')[0]}.html"  # noqa: PTH122
    return _run("score", "score", arguments, _print_table if output is None else None)


def demo(**arguments: Any) -> int:
    """Run ``gpucad demo``."""
    from gpucad.commands.demo import describe_demo

    return _run("demo", "demo", arguments, lambda scores: print(describe_demo(scores)))


def bench(as_json: bool = False, **arguments: Any) -> int:
    """Run ``gpucad bench``."""
    import json
    from dataclasses import asdict

    from gpucad.commands.bench import benchmark

    result = benchmark(**arguments)
    print(json.dumps(asdict(result), indent=2) if as_json else result)
    return DONE


def info(**arguments: Any) -> int:
    """Run ``gpucad info``."""
    from gpucad.commands.info import info

    print(info(**arguments))
    return DONE


def _run(
    module: str, twin: str, arguments: dict[str, Any], show: Callable[[Any], None] | None = None
) -> int:
    from gpucad.commands.summary import Summary

    summary = Summary()
    result = getattr(import_module(f"gpucad.commands.{module}"), twin)(**arguments, summary=summary)
    if show is not None:
        show(result)
    return DONE_WITH_ERRORS if summary.errors else DONE


def _print_table(table: Any) -> None:
    from gpucad.tables.write import csv_text

    print(csv_text(table), end="")
