"""What PyTorch and CuPy are doing with the GPU, if the program has imported them."""

import sys


def is_capturing() -> bool:
    """Whether this thread is capturing a CUDA graph."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    try:
        stream = cupy and cupy.cuda.get_current_stream()
        if stream and stream.ptr and stream.is_capturing():
            return True
    except RuntimeError:
        pass  # CuPy has no driver
    try:
        return bool(
            torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        )
    except RuntimeError:
        return True  # another stream is being captured, which the default one would wait for


def empty_caches() -> bool:
    """Makes them free the memory that no array is using. False if neither was asked to."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    has_freed = False
    if torch and torch.cuda.is_initialized() and not is_capturing():
        torch.cuda.empty_cache()
        has_freed = True
    if cupy and cupy.cuda.is_available() and not is_capturing():
        cupy.get_default_memory_pool().free_all_blocks()
        has_freed = True
    return has_freed
