"""Registers operators in torch.ops.hotloop.

`torch.library.custom_op` would do it too, but imports the compiler at the first call, which takes
seconds, and adds checks to every later one.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch._library.autograd import Info, make_autograd_impl

from hotloop._runtime import tracing

_library = torch.library.Library("hotloop", "DEF")


def define(
    name: str,
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any],
    save: Callable[..., None] | None = None,
) -> Any:
    """Defines an operator. `kernel` takes the schema's arguments, and `device` by keyword.

    `fake` gives results of the right shape and dtype. It checks only what it needs for that, and
    leaves the rest to the kernel.
    """

    def run(device: str | None, *arguments: Any) -> Any:
        # Where torch.compile has given up on the caller, it would try to trace the kernel.
        opaque = torch.compiler.disable(kernel) if torch.compiler.is_compiling() else kernel
        return opaque(*arguments, device=device)

    _library.define(name + schema, tags=torch.Tag.pt2_compliant_tag)
    # With no device the core follows tensors that are on a GPU, but may move host tensors to one.
    _library.impl(name, functools.partial(run, "cpu"), "CPU")
    _library.impl(name, functools.partial(run, None), "CUDA")
    operator = getattr(torch.ops.hotloop, name).default
    torch.library.register_fake(operator, fake, lib=_library)
    _register_autograd(name, operator, backward, save)
    return operator


def _register_autograd(name: str, operator: Any, backward: Any, save: Any) -> None:
    """Does what `torch.library.register_autograd` does, but refuses a tangent that it would drop.

    Only here are the tangents of nested torch.func transforms, and of traced graphs, all seen.
    """
    reverse_mode = make_autograd_impl(operator, Info(backward, save))
    labels = [argument.name for argument in operator._schema.arguments]

    def differentiate(keyset: Any, *arguments: Any) -> Any:
        if tracing.is_in_forward_mode():
            for label, argument in zip(labels, arguments, strict=False):
                items = argument if isinstance(argument, list) else [argument]
                if any(isinstance(it, torch.Tensor) and tracing.has_tangent(it) for it in items):
                    raise NotImplementedError(f"{name}: {label} has no forward-mode derivative")
        # As for a kernel, in `define`.
        is_traced = torch.compiler.is_dynamo_compiling()
        opaque = torch.compiler.disable(reverse_mode) if is_traced else reverse_mode
        return opaque(keyset, *arguments)

    _library.impl(name, differentiate, "Autograd", with_keyset=True)


def define_gradient(
    name: str, schema: str, native: Callable[..., Any]
) -> Callable[..., tuple[Any, ...]]:
    """Defines an operator for the gradient of its `first` array if `of` is 0, else of its `second`.

    `schema` lists the further arguments. `native` takes what a kernel of `define` does.
    Returns a function for a backward pass, which calls the operator for each input that needs it.
    """

    def kernel(operation: str, of: int, *arguments: Any, device: str | None) -> Any:
        given = arguments[of]  # which may be a half, or on the host while the work is on a GPU
        return native(operation, of, *arguments, device=device).to(given.device, given.dtype)

    def fake(operation: str, of: int, *arguments: Any) -> Any:
        return arguments[of].new_empty(arguments[of].shape)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.operation = inputs[0]

    def refuse(ctx: Any, upstream: Any) -> None:
        refuse_second_derivative(ctx.operation)

    schema = f"(str operation, int of, Tensor first, Tensor second, {schema}) -> Tensor"
    operator = define(name, schema, kernel, fake, refuse, save)

    def needed(ctx: Any, operation: str, *arguments: Any) -> tuple[Any, ...]:
        return tuple(
            operator(operation, of, *arguments) if is_needed else None
            for of, is_needed in enumerate(ctx.needs_input_grad)
        )

    return needed


def refuse_second_derivative(operation: str) -> NoReturn:
    raise NotImplementedError(f"{operation}: hotloop has no second derivative")


def result_device(*arrays: Any) -> Any:
    """The device of a call's result."""
    devices = [array.device for array in arrays if array is not None]
    return next((device for device in devices if device.type != "cpu"), devices[0])
