"""Puts an array's values in a random layout and place, with guard bytes all round them."""

import math
import sys

import numpy as np

import hotloop as hl
from random_calls.draws import pick

GUARD_BYTES = 64
GUARD = 0xA5


class Stored:
    """One argument of a call. Its `place` is "host", "hl.Array" or "cupy"."""

    def __init__(self, rng, values, dtype=None, is_out=False):
        self.values, self.dtype = values, dtype or values.dtype.name
        self.place = pick(rng, "host", "host", "host", "hl.Array", "cupy", "cupy")
        rank = values.ndim
        self.order, self.steps, self.pads = list(range(rank)), [1] * rank, [(0, 0)] * rank
        self.shift, self.is_swapped = 0, False
        self.repeats = [values.size > 0 and stride == 0 for stride in values.strides]
        for _ in range(pick(rng, 0, 0, 1, 1, 2, 3) if rank and values.size else 0):
            self._disturb(rng, is_out)

    def _disturb(self, rng, is_out):
        rank, size = self.values.ndim, self.values.itemsize
        axis = rng.integers(rank)
        changes = ["fortran", "permuted", "padded", "padded", "skipping", "offset"]
        if self.dtype != "bfloat16":  # which PyTorch holds
            changes += ["reversed"] if is_out else ["reversed", "unaligned", "big-endian"]
        match pick(rng, *changes):
            case "fortran":
                self.order = list(range(rank))[::-1]
            case "permuted":
                self.order = rng.permutation(rank).tolist()
            case "padded":
                self.pads[axis] = pick(rng, (0, 1), (1, 2), (0, 4), (4, 4))
            case "skipping":
                self.steps[axis] = 2
            case "reversed":
                self.steps[axis] = pick(rng, -1, -1, -2)
            case "offset":
                self.shift = size * pick(rng, 1, 2, 3)
            case "unaligned":
                self.shift = pick(rng, 1, 3)
            case "big-endian":
                self.is_swapped, self.place = True, "host"

    def _frame(self):
        """The shape of the block that holds the values, and where they are on each axis."""
        shape, window = [], []
        for axis, count in enumerate(self.values.shape):
            span = abs(self.steps[axis]) * (1 if self.repeats[axis] else count)
            before, after = self.pads[axis]
            shape.append(before + span + after)
            window.append(slice(before, before + span))
        return shape, window

    def _element(self):
        element = np.dtype("int16" if self.dtype == "bfloat16" else self.dtype)
        return element.newbyteorder(">") if self.is_swapped else element

    def _view(self, memory):
        """Of NumPy's bytes or CuPy's."""
        shape, window = self._frame()
        block = memory[GUARD_BYTES + self.shift : -GUARD_BYTES].view(self._element())
        block = block.reshape(tuple(shape[axis] for axis in self.order))
        if not shape:
            return block
        block = block.transpose(tuple(np.argsort(self.order).tolist()))
        return block[tuple(window)][tuple(slice(None, None, step) for step in self.steps)]

    def put(self, device, cupy=None):
        """The array to pass. Without CuPy, whatever is not on the host is an hl.Array."""
        size = math.prod(self._frame()[0]) * self._element().itemsize
        self.before = np.full(size + self.shift + 2 * GUARD_BYTES, GUARD, np.uint8)
        values = self.values
        if self.dtype == "bfloat16":
            values = (values.view(np.int32) >> 16).astype(np.int16)
        distinct = tuple(slice(1 if repeats else None) for repeats in self.repeats)
        self._view(self.before)[...] = values[distinct]

        if self.place == "cupy" and not (cupy and values.size):
            self.place = "hl.Array"
        library = cupy if self.place == "cupy" else np
        self.memory = library.array(self.before)
        self.array = self._view(self.memory)
        if self.dtype == "bfloat16":
            torch = sys.modules["torch"]
            self.array = torch.from_numpy(self.array).view(torch.bfloat16).expand(values.shape)
        elif any(self.repeats):
            self.array = library.broadcast_to(self.array, values.shape)
        if self.place == "hl.Array":
            self.array = hl.asarray(self.array, device)
        return self.array

    def _memory_now(self):
        return self.memory.get() if self.place == "cupy" else self.memory.copy()

    def read(self):
        if self.place == "hl.Array":
            return self.array.to_numpy()
        return self._view(self._memory_now())

    def assert_unchanged(self):
        assert np.array_equal(self._memory_now(), self.before), "an input's memory changed"
        if self.place == "hl.Array":
            assert np.array_equal(self.read(), self.values, equal_nan=True), "an input changed"

    def assert_guards_unchanged(self):
        memory = self._memory_now()
        self._view(memory)[...] = self._view(self.before)
        assert np.array_equal(memory, self.before), "the call wrote outside out"

    def __repr__(self):
        notes = {
            "axes": self.order != sorted(self.order) and self.order,
            "steps": set(self.steps) - {1} and self.steps,
            "pads": set(self.pads) - {(0, 0)} and self.pads,
            "repeats": any(self.repeats) and self.repeats,
            "shift": self.shift,
            "big-endian": self.is_swapped,
        }
        layout = "".join(f" {name}={value}" for name, value in notes.items() if value)
        return f"<{self.place} {self.dtype} {self.values.shape}{layout}>"
