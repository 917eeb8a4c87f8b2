"""A pytest plugin. With `--no-skips`, a test that lacks its service or data fails."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Only `gpu` tests may be skipped.")


def _forbid_skip(node, report):
    excused = node.get_closest_marker("gpu") or hasattr(report, "wasxfail")
    if report.skipped and node.config.getoption("--no-skips") and not excused:
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (with --no-skips)"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip(item, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip(collector, (yield))
