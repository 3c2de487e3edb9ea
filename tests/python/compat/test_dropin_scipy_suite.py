"""The installed SciPy's own tests, run on the drop-ins. Pass -s to see the counts."""

import collections
import json
import os
import re
import sys
from pathlib import Path

import pytest
import scipy

from support import run

# Each reason, with patterns for the test's name and for its failure.
KNOWN = {
    "the error has SciPy's type, in other words": (r"", r"Regex pattern did not match"),
    "float32 is summed in float32": (r"gaussian_laplace.*(float32|complex64)", r"Assertion"),
    "there is no long double": (r"longd|longcomplex|float128|complex256", r"NotImplementedError"),
    "int64 sums that may wrap are refused": (r"convolve_method_large_input", r"pass 2\*\*63"),
    "NaN stays local, so nothing warns of it": (r"test_fft_nan", r"DID NOT WARN"),
    "the metric is a Python function": (r"dist_.*custom", r"NotImplementedError"),
    "float64 would round a 64-bit integer": (r"sqeuclidean_dtypes", r"float64 cannot hold"),
    "euclidean broadcasts, as in SciPy 1.18": (r"test_euclideans", r"DID NOT RAISE"),
    "the structure is not flat": (r"", r"NotImplementedError: structure is not flat"),
    "the iterations run until nothing changes": (r"binary", r"iterations is (-1|0), but"),
    "ties go to the lowest index": (r"Hausdorff::test_subsets.*77098", r"assert"),
}


def reason_for(test, message):
    for reason, (name, failure) in KNOWN.items():
        if re.search(name, test) and re.search(failure, message):
            return reason
    return None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "at_least"),
    [
        ("ndimage.tests.test_filters", 1000),
        ("ndimage.tests.test_morphology", 1000),
        ("signal.tests.test_signaltools", 200),
        ("spatial.tests.test_distance", 400),
        ("spatial.tests.test_hausdorff", 10),
    ],
)
def test_scipys_tests_pass_or_fail_for_a_known_reason(tmp_path, module, at_least):
    report = tmp_path / "outcomes.json"
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    options = [
        "-q",
        "--tb=line",
        "-p",
        "support.dropin_plugin",
        "-m",
        "not slow",
        f"--outcomes={report}",
    ]
    command = [sys.executable, "-m", "pytest", *options, "--pyargs", f"scipy.{module}"]
    done = run(*command, env={"PYTHONPATH": path, "HOTLOOP_DEVICE": "cpu"}, cwd=tmp_path)
    assert done.returncode in (0, 1), done.stdout + done.stderr

    outcomes = json.loads(report.read_text())
    passed = sum(outcome == "passed" for outcome, _, _ in outcomes)
    failures = [(test, message) for outcome, test, message in outcomes if outcome == "failed"]
    print(f"\nSciPy {scipy.__version__}, {module}: {passed} of {len(outcomes)} pass")
    for reason, count in collections.Counter(reason_for(*each) for each in failures).items():
        print(f"{count:5} fail because {reason}")
    assert [failure for failure in failures if reason_for(*failure) is None] == []
    assert passed >= at_least
