"""What the tests share. The names that most of them need can be imported from here."""

from support.assertions import assert_within
from support.commands import in_fresh_process, output_of, python_output, run
from support.devices import skip_or_fail
from support.dlpack import OnlyDlpack
from support.filter_reference import MODES, assert_filtered, correlate_reference

__all__ = [
    "MODES",
    "OnlyDlpack",
    "assert_filtered",
    "assert_within",
    "correlate_reference",
    "in_fresh_process",
    "output_of",
    "python_output",
    "run",
    "skip_or_fail",
]
