"""Makes an operation an operator in torch.ops.hotloop, with all its rules.

`torch.library.custom_op` imports the compiler at the first call, which takes seconds, and adds
checks to every later one. Its gradients do not work under torch.func.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.function import _SingleLevelFunction

from hotloop._autodiff.operation import Arrays, Flags, Framework, Gradient, Operation, count_samples
from hotloop._runtime import tracing

_library = torch.library.Library("hotloop", "DEF")
# By the class, whether it is a gradient, and the operation's name if the operator has only one.
_operators: dict[tuple[type, bool, str | None], "Operator"] = {}


class _Torch(Framework):
    xp = torch
    larger = staticmethod(torch.sym_max)

    def apply(self, operation: Operation, arrays: Arrays) -> list[Any]:
        forward = operation.forward if isinstance(operation, Gradient) else operation
        key = type(forward), forward is not operation
        operator = _operators.get((*key, forward.operation)) or _operators[*key, None]
        return _listed(operator.overload(*operator.arguments_of(operation, arrays)))

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.to(dtype)

    def widest_float(self) -> Any:
        return torch.float64

    def arange(self, count: Any, like: Any) -> Any:
        return torch.arange(count, device=like.device)

    def beside(self, array: Any, like: Any) -> Any:
        return array.to(like.device)

    def add_rows(self, table: Any, numbers: Any, terms: Any) -> Any:
        zeros = terms.new_zeros(table.shape)
        # Each of these adds in a fixed order only on its own kind of device.
        if zeros.is_cuda:
            return zeros.index_put((numbers,), terms, accumulate=True)
        return zeros.index_add(0, numbers.flatten(), terms.flatten(0, -2))

    def per_sample(
        self, function: Callable[[Arrays], Arrays], arrays: Arrays, is_batched: Flags
    ) -> list[Any]:
        pairs = list(zip(arrays, is_batched, strict=True))
        size = count_samples(arrays, is_batched)
        if size == 0:  # a sample of ones shows the results' shapes
            sample = [it.new_ones(it.shape[1:]) if flag else it for it, flag in pairs]
            return [it.new_empty((0, *it.shape)) for it in function(sample)]
        samples = [function([it[k] if flag else it for it, flag in pairs]) for k in range(size)]
        return [torch.stack(it) for it in zip(*samples, strict=True)]


TORCH = _Torch()


class _Node(_SingleLevelFunction):  # type: ignore[misc]
    """Records one call for autograd, at the innermost level of any torch.func transforms."""

    @staticmethod
    def forward(ctx: Any, call: Callable[[], Any], operation: Operation, *arrays: Any) -> Any:
        operation.check_differentiable()
        results = _listed(call())
        ctx.operation = operation
        ctx.save_for_backward(*arrays, *(results if operation.reads_results else ()))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *upstreams: Any) -> Any:
        needs, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        arrays, results = saved[: len(needs)], saved[len(needs) :]
        return None, None, *ctx.operation.backward(TORCH, arrays, results, upstreams, needs)


class Operator:
    """The schema's tensors are the operation's arrays, in order, and the rest are its settings.

    `fixed` are settings that the schema lacks. A gradient's operator may also have `of`.
    """

    def __init__(self, name: str, schema: str, kind: type[Operation], **fixed: Any) -> None:
        self._name, self._kind, self._fixed = name, kind, fixed
        self._is_gradient = name.endswith("_gradient")
        _operators[kind, self._is_gradient, fixed.get("operation")] = self
        _library.define(name + schema, tags=torch.Tag.pt2_compliant_tag)
        self.overload = getattr(torch.ops.hotloop, name).default
        parsed = self.overload._schema
        self._fields = [(it.name, str(it.type)) for it in parsed.arguments]
        self._defaults = tuple(it.default_value for it in parsed.arguments)
        self._gives_list = schema.endswith("[]")
        self._node: Any = type(f"hotloop_{name}_", (_Node,), {})
        # With no device the core follows a GPU's tensors, but may also move host tensors to one.
        _library.impl(name, _opaque(functools.partial(self._run, "cpu")), "CPU")
        _library.impl(name, _opaque(functools.partial(self._run, None)), "CUDA")
        _library.impl(name, _opaque(self._record), "Autograd", with_keyset=True)
        torch.library.register_fake(self.overload, self._fake, lib=_library)
        torch.library.register_vmap(self.overload, self._batch, lib=_library)

    def arguments_of(self, operation: Operation, arrays: Arrays) -> list[Any]:
        settings = vars(operation)
        if isinstance(operation, Gradient):
            settings = settings | vars(operation.forward)
        rest, arguments = iter(arrays), list[Any]()
        for name, kind in self._fields:
            if kind == "List[Tensor]":
                arguments.append(list(rest))
            else:
                arguments.append(next(rest) if "Tensor" in kind else settings[name])
        return arguments

    def _split(self, arguments: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arrays and the settings. The dispatcher leaves out defaults at the end."""
        arrays, settings = [], dict(self._fixed)
        given = (*arguments, *self._defaults[len(arguments) :])
        for (name, kind), argument in zip(self._fields, given, strict=True):
            if kind == "List[Tensor]":
                arrays += argument
            elif "Tensor" in kind:
                arrays.append(argument)
            else:
                settings[name] = argument
        return arrays, settings

    def _read(self, arguments: Sequence[Any]) -> tuple[Operation, list[Any]]:
        arrays, settings = self._split(arguments)
        of = settings.pop("of", 0)
        forward: Any = self._kind(**settings)
        return Gradient(forward, of) if self._is_gradient else forward, arrays

    def _packed(self, results: Sequence[Any]) -> Any:
        return list(results) if self._gives_list else results[0] if len(results) == 1 else results

    def _run(self, device: str | None, *arguments: Any) -> Any:
        operation, arrays = self._read(arguments)
        # The core may lay its results out as its inputs are, which a fake cannot foretell.
        results = [it.contiguous() for it in _listed(operation.run(arrays, device))]
        if isinstance(operation, Gradient):
            like = operation.like(arrays)  # which may be a half, or on the host
            return results[0].to(like.device, like.dtype)
        return self._packed(tuple(results))

    def _fake(self, *arguments: Any) -> Any:
        operation, arrays = self._read(arguments)
        given = [it for it in arrays if it is not None]
        like = next((it for it in given if it.device.type != "cpu"), given[0])
        like = operation.like(arrays) if isinstance(operation, Gradient) else like
        layouts = operation.layouts(TORCH, arrays)
        return self._packed(
            tuple(like.new_empty(it, dtype=getattr(torch, of)) for it, of in layouts)
        )

    def _batch(self, _info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, int]:
        operation, arrays = self._read(arguments)
        places = self._split(axes)[0]
        moved = [
            it if at is None else it.movedim(at, 0) for it, at in zip(arrays, places, strict=True)
        ]
        return self._packed(
            tuple(operation.batch(TORCH, moved, [it is not None for it in places]))
        ), 0

    def _record(self, keyset: Any, *arguments: Any) -> Any:
        def call() -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return self.overload.redispatch(
                    keyset & torch._C._after_autograd_keyset, *arguments
                )

        if tracing.is_in_forward_mode():
            self._refuse_tangents(arguments)
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            return call()
        operation, arrays = self._read(arguments)
        if not torch._C._are_functorch_transforms_active():
            return self._packed(self._node.apply(call, operation, *arrays))
        # A node turns gradients off, but the levels outside this one have to record the call too.
        with enable_single_level_autograd_function():
            return self._packed(self._node.apply(torch.enable_grad()(call), operation, *arrays))

    def _refuse_tangents(self, arguments: Sequence[Any]) -> None:
        """Only here are those of nested torch.func transforms, and of traced graphs, all seen."""
        for (label, _), argument in zip(self._fields, arguments, strict=False):
            items = argument if isinstance(argument, list) else [argument]
            if any(isinstance(it, torch.Tensor) and tracing.has_tangent(it) for it in items):
                raise NotImplementedError(f"{self._name}: {label} has no forward-mode derivative")


def _opaque(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Where torch.compile has given up on the caller, it would try to trace the kernel."""

    def run(*arguments: Any) -> Any:
        is_traced = torch.compiler.is_dynamo_compiling()
        return (torch.compiler.disable(kernel) if is_traced else kernel)(*arguments)

    return run


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, (tuple, list)) else [results]
