"""A pytest plugin that skips a test whose dependency is not installed, and names it."""

import pytest


def _skip_if_missing(report, call):
    error = call.excinfo and call.excinfo.value
    error = getattr(error, "__cause__", None) or error
    if isinstance(error, ModuleNotFoundError) and not error.name.startswith(("gpucad", "cpu_")):
        report.outcome = "skipped"
        report.longrepr = (report.nodeid, 0, f"{error.name} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return _skip_if_missing(report, report.call)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return _skip_if_missing((yield), call)
