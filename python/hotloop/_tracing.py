"""Refuses arrays whose library is recording or differentiating what is done to them.

A native call writes its result behind that library's back. A trace would hold only the result's
allocation, and a derivative would be lost. binding/direct.cpp declines the same tensors.
"""

import sys
from typing import Any

_USE_OPERATORS = "use hotloop.torch"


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


def has_tangent(tensor: Any) -> bool:
    return sys.modules["torch"].autograd.forward_ad.unpack_dual(tensor).tangent is not None


def _tracer_of(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if torch.jit.is_tracing():
        return "torch.jit.trace"
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is not None and proxies.get_proxy_mode() is not None:
        return "make_fx or torch.export"
    fake_mode = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    if fake_mode is not None or isinstance(tensor, torch._subclasses.FakeTensor):
        return "fake tensors"
    return None


def refuse_jax_tracer(_tracer: Any) -> Any:
    raise TypeError(
        "it is a JAX tracer, which has no values; call hotloop outside jax.jit, grad and vmap, or "
        "through jax.pure_callback"
    )


def refuse_fx_proxy(_proxy: Any) -> Any:
    raise TypeError(f"it is traced by torch.fx, which cannot see this call; {_USE_OPERATORS}")
