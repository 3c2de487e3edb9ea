"""The native operations, a module for each family."""

from hotloop._runtime import hooks  # noqa: F401 (connects the binding)

# The parameters that all families share, for their docstrings.
COMMON_FIELDS = """
    out: An array of the result's shape and dtype, to write and return. It may overlap an input.
    device: Such as "cpu", "cuda" or "opencl:1". By default the call runs where its arrays are, and
        host arrays go to the device that is expected to finish first.
"""
