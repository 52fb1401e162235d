"""The CPU backend: BLAS or 16-bit matrix products, and fused Numba kernels for the rest."""

import numpy as np

from earmark.array_types import Array, Float32Array, IntArray
from earmark.jit.decorator import kernel
from earmark.pretrained.backends.int16_gemm import PackedMatrix, multiply_packed

# Abramowitz and Stegun 7.1.28: erfc(z) = (1 + a1 z + ... + a6 z^6)^-16, within 3e-7. From a6 down.
_ERFC_COEFFICIENTS = tuple(
    map(
        np.float32, [4.30638e-5, 2.765672e-4, 1.520143e-4, 0.0092705272, 0.0422820123, 0.0705230784]
    )
)
_ONE, _HALF = np.float32(1), np.float32(0.5)


class NumpyBackend:
    """Implements `Backend` on NumPy arrays."""

    def from_numpy(self, array: Array | PackedMatrix) -> Array | PackedMatrix:
        return array if isinstance(array, PackedMatrix) else np.ascontiguousarray(array)

    def to_numpy(self, tensor: Float32Array) -> Float32Array:
        return tensor

    def gather_tokens(self, x: Float32Array, indices: IntArray) -> Float32Array:
        return x.take(indices, axis=1)

    def linear(
        self, x: Float32Array, weight: Float32Array | PackedMatrix, bias: Float32Array | None
    ) -> Float32Array:
        rows = x.reshape(-1, x.shape[-1])
        if isinstance(weight, PackedMatrix):
            output = multiply_packed(rows, weight, bias)
        else:
            output = rows @ weight.T
            if bias is not None:
                output += bias
        return output.reshape(*x.shape[:-1], -1)

    def linear_gelu(
        self, x: Float32Array, weight: Float32Array | PackedMatrix, bias: Float32Array
    ) -> Float32Array:
        output = self.linear(x, weight, bias)
        _apply_gelu(output.reshape(-1))
        return output

    def layer_norm(
        self, x: Float32Array, weight: Float32Array, bias: Float32Array, epsilon: float
    ) -> Float32Array:
        rows = np.ascontiguousarray(x).reshape(-1, x.shape[-1])
        output = np.empty_like(rows)
        _normalize_rows(rows, weight, bias, np.float32(epsilon), output)
        return output.reshape(x.shape)

    def attention(
        self,
        query: Float32Array,
        key: Float32Array,
        value: Float32Array,
        bias: Float32Array,
        mask: Float32Array,
    ) -> Float32Array:
        output = np.empty_like(query)
        queries, keys, values, outputs = (
            x.reshape(*x.shape[:2], len(bias), -1).swapaxes(1, 2)
            for x in (query, key, value, output)
        )
        # With the keys on the outer axis, every loop of the softmax vectorizes over the queries.
        weights = np.empty((len(query), *bias.shape), np.float32)
        np.matmul(keys, queries.swapaxes(2, 3), out=weights)
        _apply_softmax(weights, np.float32(keys.shape[-1] ** -0.5), bias, mask)
        np.matmul(weights.swapaxes(2, 3), values, out=outputs)
        return output


@kernel
def _apply_gelu(values: Float32Array) -> None:
    """Replace `values` with their GELU. Unlike `math.erf`, a polynomial vectorizes."""
    a6, a5, a4, a3, a2, a1 = _ERFC_COEFFICIENTS
    for i in range(len(values)):
        x = values[i]
        # Beyond z=8 the result is below float32 resolution, and the power would overflow.
        z = min(abs(x) * np.float32(0.5**0.5), np.float32(8))
        power = _ONE + z * (a1 + z * (a2 + z * (a3 + z * (a4 + z * (a5 + z * a6)))))
        for _ in range(4):
            power *= power
        values[i] = _HALF * (x + abs(x) - abs(x) / power)


@kernel
def _normalize_rows(
    rows: Float32Array,
    weight: Float32Array,
    bias: Float32Array,
    epsilon: np.float32,
    output: Float32Array,
) -> None:
    width = len(weight)
    for i in range(len(rows)):
        mean = variance = np.float32(0)
        for j in range(width):
            mean += rows[i, j]
        mean /= np.float32(width)
        for j in range(width):
            variance += (rows[i, j] - mean) * (rows[i, j] - mean)
        scale = _ONE / np.sqrt(variance / np.float32(width) + epsilon)
        for j in range(width):
            output[i, j] = (rows[i, j] - mean) * scale * weight[j] + bias[j]


@kernel
def _apply_softmax(
    logits: Float32Array, scale: np.float32, bias: Float32Array, mask: Float32Array
) -> None:
    """Replace `logits` (sequences, heads, keys, queries) with their softmax over the keys."""
    sequence_count, head_count, key_count, query_count = logits.shape
    maxima, totals = np.empty(query_count, np.float32), np.empty(query_count, np.float32)
    for sequence in range(sequence_count):
        sequence_mask = mask[sequence % len(mask)]
        for head in range(head_count):
            block, head_bias = logits[sequence, head], bias[head]
            maxima[:], totals[:] = -np.inf, 0
            for k in range(key_count):
                for q in range(query_count):
                    block[k, q] = x = block[k, q] * scale + head_bias[k, q] + sequence_mask[k, q]
                    maxima[q] = x if x > maxima[q] else maxima[q]
            for k in range(key_count):
                for q in range(query_count):
                    block[k, q] = x = _compute_exp(block[k, q] - maxima[q])
                    totals[q] += x
            for k in range(key_count):
                for q in range(query_count):
                    block[k, q] /= totals[q]


@kernel
def _compute_exp(x: np.float32) -> np.float32:
    """Return exp(x) for x <= 0, within 3e-7: a series for expm1(x / 32), doubled 5 times."""
    y = max(x, np.float32(-20)) * np.float32(1 / 32)
    tail = np.float32(1 / 6) + y * (np.float32(1 / 24) + y * np.float32(1 / 120))
    expm1 = y + y * y * (_HALF + y * tail)
    for _ in range(5):
        expm1 *= expm1 + np.float32(2)
    return expm1 + _ONE
