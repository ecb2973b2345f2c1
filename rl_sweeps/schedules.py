"""The decay that epsilon, temperature, alpha, beta and the learning rate share."""

from numba.extending import register_jitable


@register_jitable
def decayed(start: float, end: float, elapsed: float, span: float, exponential: bool) -> float:
    """From `start` to `end` over `span`, then constant. Kernels may call this too."""
    if elapsed >= span:
        return end
    if exponential:
        return start * (end / start) ** (elapsed / span)
    return start + (end - start) * elapsed / span
