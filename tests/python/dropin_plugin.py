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

from hotloop.scipy import ndimage, signal

PEERS = [
    (theirs, name, getattr(theirs, name), getattr(ours, name))
    for theirs, ours in [(scipy.ndimage, ndimage), (scipy.signal, signal)]
    for name in ours.__all__
]
MENTION = re.compile(r"\b({})\b".format("|".join(name for _, name, _, _ in PEERS)))
callers = set()
outcomes = []


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="the JSON file to write")


def pytest_collection_modifyitems(items):
    """Drops the tests that cannot reach a drop-in, some of which are slow."""
    source = functools.cache(inspect.getsource)
    items[:] = [
        item
        for item in items
        if MENTION.search(source(item.function) + repr(getattr(item, "callspec", "")))
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Swaps only now, as SciPy looks its functions up in tables while it collects its tests."""

    def watched(function):
        @functools.wraps(function)
        def call(*args, **kwargs):
            callers.add(item.nodeid)
            return function(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, _, theirs, ours in PEERS:
            replacement = watched(ours)
            for names in vars(module), vars(item.module), item.funcargs:
                for name in [name for name, value in names.items() if value is theirs]:
                    patch.setitem(names, name, replacement)
        return (yield)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.nodeid in callers:
        crash = getattr(report.longrepr, "reprcrash", None)
        outcomes.append([report.outcome, report.nodeid, crash.message if crash else ""])


def pytest_sessionfinish(session):
    with open(session.config.getoption("outcomes"), "w") as file:
        json.dump(outcomes, file)
