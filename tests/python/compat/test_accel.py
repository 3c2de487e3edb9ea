"""hotloop.accel."""

import inspect
import pickle
import sys
import textwrap
import types

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.spatial.distance
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from hotloop import accel
from hotloop._compat import peers
from hotloop.accel import _rules
from hotloop.scipy import ndimage
from support import python_output, run

IMAGE = np.random.default_rng(0).random((300, 400))
MEDIAN = scipy.ndimage.median_filter


@pytest.fixture
def installed():
    accel.install()
    accel.report(reset=True)
    yield
    accel.uninstall()


def outcomes():
    return [line.split(None, 2)[1:] for line in accel.report(reset=True).splitlines()[1:]]


@pytest.mark.usefixtures("installed")
def test_each_peer_s_large_calls_are_taken():
    calls = [
        (scipy.ndimage, "gaussian_filter", IMAGE, 2),
        (scipy.ndimage, "white_tophat", IMAGE, 9),
        (scipy.signal, "medfilt2d", IMAGE),
        (scipy.spatial.distance, "cdist", IMAGE, IMAGE, "cityblock"),
        (pytest.importorskip("cv2"), "medianBlur", (IMAGE * 255).astype(np.uint8), 7),
    ]
    for module, name, *arguments in calls:
        function = getattr(module, name)
        assert_allclose(function(*arguments), function.__wrapped__(*arguments), rtol=1e-12)
        assert outcomes() == [[f"{module.__name__}.{name}", "taken"]]


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("image", "options", "reason"),
    [
        (IMAGE[:5, :5], {"size": 3}, "the peer is as quick"),
        (IMAGE.tolist(), {"size": 3}, "not a plain NumPy array"),
        (np.ma.masked_less(IMAGE, 0.1), {"size": 3}, "not a plain NumPy array"),
        (IMAGE, {"footprint": np.ma.ones((3, 3))}, "an argument is not a plain"),
        (IMAGE, {"structure": np.eye(3)}, "structure is not flat"),
    ],
)
def test_other_calls_stay_with_the_peer_for_a_stated_reason(image, options, reason):
    function = scipy.ndimage.grey_erosion
    assert_array_equal(function(input=image, **options), function.__wrapped__(image, **options))
    ((_, outcome),) = outcomes()
    assert outcome.startswith("passed on")
    assert reason in outcome


@pytest.mark.usefixtures("installed")
def test_an_error_is_the_peer_s_own():
    with pytest.raises(RuntimeError, match="no footprint or filter size provided"):
        scipy.ndimage.median_filter(IMAGE)


@pytest.mark.usefixtures("installed")
def test_a_named_device_that_is_missing_is_an_error(monkeypatch):
    monkeypatch.setenv("HOTLOOP_DEVICE", "cuda:99")
    with pytest.raises(hl.DeviceError):
        scipy.ndimage.median_filter(IMAGE, 3)


@pytest.mark.usefixtures("installed")
def test_a_drop_in_passes_calls_to_the_original():
    ndimage.grey_erosion(IMAGE, structure=np.eye(3))
    assert outcomes() == [[]]


def test_names_imported_earlier_follow_and_are_given_back(monkeypatch):
    original = vars(scipy.ndimage)["median_filter"]
    user = types.ModuleType("user")
    user.alias = original
    monkeypatch.setitem(sys.modules, "user", user)
    kept = [original]
    try:
        accel.install()
        accel.install()
        assert user.alias is scipy.ndimage.median_filter is MEDIAN
        assert user.alias.__wrapped__ is kept[0]
        for function in user.alias, kept[0]:
            assert pickle.loads(pickle.dumps(function)) is function
        kept.append(user.alias)
    finally:
        accel.uninstall()
    assert user.alias is scipy.ndimage.median_filter is kept[0]
    accel.report(reset=True)
    kept[1](IMAGE, 3)
    assert outcomes() == [["scipy.ndimage.median_filter", "passed on: uninstalled"]]


@pytest.mark.parametrize("peer", _rules.RULES)
def test_every_rule_is_for_a_drop_in_and_names_its_first_parameter(peer):
    module = pytest.importorskip(f"hotloop.{peer}")
    for name, rule in _rules.RULES[peer].items():
        assert name in peers.own_names(module)
        assert next(iter(inspect.signature(getattr(module, name)).parameters)) == rule.first


@pytest.mark.slow
def test_peers_that_are_imported_later_follow_and_none_is_imported_early():
    pytest.importorskip("cv2")
    script = """
        import sys
        import numpy as np
        from hotloop import accel
        accel.install()
        print("scipy" in sys.modules, "cv2" in sys.modules)
        from cv2 import medianBlur
        from skimage.filters import median
        from scipy.spatial.distance import pdist
        image = np.ones((300, 300), np.uint8)
        medianBlur(image, 9), median(image), pdist(image)
        print(accel.report().count("taken"))
    """
    assert python_output(script) == "False False\n3\n"


@pytest.mark.slow
@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]])
def test_the_command_runs_a_program_as_python_does(tmp_path, target):
    (tmp_path / "beside.py").write_text("from scipy.ndimage import median_filter")
    script = """
        import sys, numpy, beside
        beside.median_filter(numpy.ones((300, 300)), 5), beside.median_filter(numpy.ones(3), 3)
        print(__name__, sys.argv[1:])
        sys.exit(3)
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    words = [*target, "--report", "-m", "x"]
    done = run(sys.executable, "-m", "hotloop.accel", "--report", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--report', '-m', 'x']\n")
    assert [line.split(None, 2) for line in done.stderr.splitlines()[1:]] == [
        ["1", "scipy.ndimage.median_filter", "taken"],
        ["1", "scipy.ndimage.median_filter", "passed on: the peer is as quick"],
    ]


@pytest.mark.parametrize(
    ("words", "message"), [([], "give a script"), (["no.py"], "no file 'no.py'")]
)
def test_the_command_names_what_it_lacks(words, message):
    done = run(sys.executable, "-m", "hotloop.accel", *words)
    assert done.returncode == 2
    assert message in done.stderr
