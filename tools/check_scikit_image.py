"""Runs scikit-image's own tests under hotloop.accel, and reports the calls that hotloop took.

The tests are those of filters, morphology, feature and restoration. They come from the source
distribution of the scikit-image that is installed. Their images are mostly so small that
hotloop.accel would leave them to SciPy, so by default it takes calls of any size here.
"""

import argparse
import contextlib
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from hotloop import accel
from hotloop.accel import _rules

PACKAGES = ("filters", "morphology", "feature", "restoration")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="such as scikit_image-0.26.0.tar.gz")
    parser.add_argument("--calls", choices=["all", "large", "none"], default="all", help="to take")
    given, for_pytest = parser.parse_known_args()
    if given.calls == "all":
        for rules in _rules.RULES.values():
            rules |= {
                name: it._replace(is_sooner=lambda *_, **__: True) for name, it in rules.items()
            }
    if given.calls != "none":
        accel.install()
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(given.source) as archive:
            archive.extractall(folder, filter="data")
        (root,) = Path(folder).iterdir()
        # The outer conftest.py only restyles the report, and needs a plugin for that.
        options = ["-q", "--tb=line", "-rfE", "--maxfail=0", "--confcutdir=tests/skimage"]
        # The tests fail on any warning, and predate some deprecations in pytest and NumPy.
        options += ["-Wignore::pytest.PytestWarning", "-Wignore:Setting the shape"]
        with contextlib.chdir(root):
            status = pytest.main(
                [*options, *for_pytest, *(f"tests/skimage/{it}" for it in PACKAGES)]
            )
    print(accel.report())
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
