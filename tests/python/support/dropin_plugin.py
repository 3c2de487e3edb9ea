"""A pytest plugin that runs the installed SciPy's tests with the drop-ins in SciPy's place.

It writes a line for each test that called a drop-in: the outcome, the test, and why it failed.
"""

import functools
import inspect
import json
import re

import pytest
import scipy.ndimage
import scipy.signal
import scipy.spatial.distance

from hotloop._compat import peers
from hotloop.scipy import ndimage, signal
from hotloop.scipy.spatial import distance

PEERS = {scipy.ndimage: ndimage, scipy.signal: signal, scipy.spatial.distance: distance}
DROP_INS = {
    getattr(theirs, name): getattr(ours, name)
    for theirs, ours in PEERS.items()
    for name in peers.own_names(ours)
}
FILTER = re.compile(
    r"\b({})\b".format("|".join(peers.own_names(ndimage) + peers.own_names(signal)))
)
callers = set()
outcomes = []


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="the JSON file to write")


def pytest_collection_modifyitems(items):
    """Drops the filter tests that cannot reach a drop-in, some of which are slow."""
    source = functools.cache(inspect.getsource)
    items[:] = [
        item
        for item in items
        if item.module.__name__.startswith("scipy.spatial")
        or FILTER.search(source(item.function) + repr(getattr(item, "callspec", "")))
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Swaps only now, as SciPy looks its functions up in tables while it collects its tests."""

    @functools.cache
    def stand_in(theirs):
        @functools.wraps(DROP_INS[theirs])
        def call(*args, **kwargs):
            callers.add(item.nodeid)
            return DROP_INS[theirs](*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(peers, "installed", lambda name: None)  # or SciPy would test itself
        for cell in closure_cells(item.module):
            if has_drop_in(cell.cell_contents):
                patch.setattr(cell, "cell_contents", stand_in(cell.cell_contents))
        for names in *map(vars, PEERS), vars(item.module), item.funcargs:
            for name in [name for name, value in names.items() if has_drop_in(value)]:
                patch.setitem(names, name, stand_in(names[name]))
        return (yield)


def has_drop_in(value):
    return inspect.isfunction(value) and value in DROP_INS


def closure_cells(module):
    """The distance tests make most calls through wrappers, which they build on import."""
    wrappers = [
        value
        for value in vars(module).values()
        if inspect.isfunction(value) and value.__globals__ is vars(module)
    ]
    return [cell for wrapper in wrappers for cell in wrapper.__closure__ or ()]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.nodeid in callers:
        crash = getattr(report.longrepr, "reprcrash", None)
        outcomes.append([report.outcome, report.nodeid, crash.message if crash else ""])


def pytest_sessionfinish(session):
    with open(session.config.getoption("outcomes"), "w") as file:
        json.dump(outcomes, file)
