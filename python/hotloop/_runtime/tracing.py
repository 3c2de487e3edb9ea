"""Refuses arrays whose library is recording or differentiating what is done to them.

A native call writes its result behind that library's back. A trace would hold only the result's
allocation, and a derivative would be lost. binding/tensors.cpp sends such tensors here.
"""

import sys
from typing import Any

_USE_OPERATORS = "use hotloop.torch"
_uncompiled: dict[Any, Any] = {}


def check_tensor(tensor: Any) -> None:
    """Raises if PyTorch expects to see what a call does with this tensor."""
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"it needs gradients, which this call would lose; {_USE_OPERATORS}, or pass its "
            ".detach()"
        )
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise TypeError(
            "it has no plain memory of its own, since a torch.func transform wraps it; "
            f"{_USE_OPERATORS}"
        )
    if has_tangent(tensor):
        raise ValueError(
            "it has a forward-mode tangent, which this call would lose; pass its .detach(), or "
            f"{_USE_OPERATORS} and reverse mode"
        )
    if tracer := _tracer_of(tensor):
        raise TypeError(f"it is traced by {tracer}, which cannot see this call; {_USE_OPERATORS}")


def check_if_tensor(value: Any) -> None:
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        check_tensor(value)


def uncompiled(function: Any) -> Any:
    """Keeps torch.compile out of it, which would otherwise trace each of its helpers in vain."""
    if not hasattr(sys.modules.get("torch._dynamo"), "disable"):
        return function
    if function not in _uncompiled:
        _uncompiled[function] = sys.modules["torch"].compiler.disable(function)
    return _uncompiled[function]


def is_in_forward_mode() -> bool:
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)


def has_tangent(tensor: Any) -> bool:
    if not is_in_forward_mode():
        return False
    torch = sys.modules["torch"]
    # Unpacking makes a view, and a compiled graph runs its operators with views turned off.
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.ADInplaceOrView, False):
        return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def is_traced(tensor: Any) -> bool:
    """Whether a native call would refuse it even with gradients off."""
    is_wrapped = sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor)
    return is_wrapped or has_tangent(tensor) or _tracer_of(tensor) is not None


def _tracer_of(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if torch.jit.is_tracing():
        return "torch.jit.trace"
    # All but vmap wrap whatever is made under them, and so would wrap the result.
    transform = torch._C._functorch.peek_interpreter_stack()
    if transform is not None and transform.key() != torch._C._functorch.TransformType.Vmap:
        return "a torch.func transform"
    if type(tensor) is not torch.Tensor and isinstance(tensor, torch._subclasses.FakeTensor):
        return "fake tensors"
    # A mode that comes before dispatch is not on the stack of modes.
    in_any_mode = torch.utils._python_dispatch.is_in_torch_dispatch_mode()
    if not (in_any_mode or torch._C._len_torch_dispatch_stack()):
        return None
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is not None and proxies.get_proxy_mode() is not None:
        return "make_fx or torch.export"
    fake_mode = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    return None if fake_mode is None else "fake tensors"


def refuse_jax_tracer(_tracer: Any) -> Any:
    raise TypeError(
        "it is a JAX tracer, which has no values; under jax.jit, grad and vmap, use hotloop.jax"
    )


def refuse_fx_proxy(_proxy: Any) -> Any:
    raise TypeError(f"it is traced by torch.fx, which cannot see this call; {_USE_OPERATORS}")
