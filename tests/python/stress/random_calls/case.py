"""One call, with what every operation shares: `out`, a memory limit, and the checks round it."""

import dataclasses
import os
from collections.abc import Callable
from unittest import mock

import numpy as np

import hotloop as hl
from random_calls.draws import any_bits, pick
from random_calls.layouts import Stored


@dataclasses.dataclass
class Theme:
    make: Callable  # from a generator to a Case
    share: int  # of the cases, beside the other themes


def to_host(result):
    if isinstance(result, hl.Array):
        return result.to_numpy()
    if type(result).__module__ == "torch":
        return (result.float() if "bfloat16" in str(result.dtype) else result).numpy()
    return result.get() if hasattr(result, "get") else np.asarray(result)


class Case:
    """`check` gets the result on the host, and the method that the call's plan names."""

    def __init__(self, rng, operation, arguments, options, shape, dtype, check):
        self.operation, self.arguments, self.options = operation, arguments, options
        self.shape, self.dtype, self.check = tuple(shape), dtype, check
        self.inputs = [it for it in (*arguments, *options.values()) if isinstance(it, Stored)]
        self.out = self._choose_out(rng) if operation is not hl.knn else None
        self.stored = self.inputs + [self.out] * (self.out not in (None, *self.inputs))
        self.limit = None
        if rng.random() < 0.4:
            for each in self.stored:
                each.place = "host"
            if self.out not in self.inputs:
                self.limit = pick(rng, None, None, "24K", "100K", "1M")

    def _choose_out(self, rng):
        if self.dtype == "bfloat16" or rng.random() < 0.6:
            return None
        first = self.inputs[0]
        fits = (first.values.shape, first.dtype) == (self.shape, self.dtype)
        is_plain = not (any(first.repeats) or first.is_swapped or first.shift)
        if fits and is_plain and rng.random() < 0.4:
            return first
        return Stored(rng, any_bits(rng, self.shape, self.dtype), is_out=True)

    def _call(self, device, cupy):
        if any(each.dtype == "bfloat16" for each in self.stored):
            cupy = None
        arrays = {id(each): each.put(device, cupy) for each in self.stored}
        arguments = [arrays.get(id(it), it) for it in self.arguments]
        options = self.options | {"device": device} | ({"out": self.out} if self.out else {})
        options = {name: arrays.get(id(it), it) for name, it in options.items()}

        def call():
            method = hl.explain(self.operation, *arguments, **options).method
            return self.operation(*arguments, **options), method

        if self.limit and device != "cpu":
            try:
                with mock.patch.dict(os.environ, HOTLOOP_DEVICE_MEMORY=self.limit):
                    return call()
            except MemoryError:
                pass  # the smallest chunk does not fit
        return call()

    @np.errstate(all="ignore")
    def run(self, device, cupy=None, spoil=lambda result: result):
        """`spoil` lets a test show that a wrong result is noticed."""
        returned, method = self._call(device, cupy)
        first, *rest = returned if isinstance(returned, tuple) else (returned,)
        found = tuple(first.shape), str(first.dtype).removeprefix("torch.")
        assert found == (self.shape, self.dtype), f"got {found}, for {self.shape, self.dtype}"
        for each in self.inputs:
            if each is not self.out:
                each.assert_unchanged()
        if self.out:
            assert first is self.out.array, "out was not returned"
            self.out.assert_guards_unchanged()
        result = spoil(self.out.read() if self.out else to_host(first))
        self.check((result, *map(to_host, rest)) if rest else result, method)

    def __str__(self):
        options = self.options | ({"out": self.out} if self.out else {})
        words = [*map(repr, self.arguments), *(f"{k}={v!r}" for k, v in options.items())]
        notes = " in place" * (self.out in self.inputs) + f" within {self.limit}" * bool(self.limit)
        module = "image." * self.operation.__module__.endswith("image")
        return f"hl.{module}{self.operation.__name__}({', '.join(words)}){notes}"
