"""Population count inside a kernel, where NumPy's `bitwise_count` is not available."""

import numpy as np

from earmark.jit.decorator import kernel


@kernel
def popcount(word: np.uint32 | np.uint64) -> np.uint32:
    """Count the set bits of `word`. LLVM recognizes this idiom and emits one instruction."""
    x = np.uint64(word)
    x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.uint32((x * np.uint64(0x0101010101010101)) >> np.uint64(56))
