"""Matrix products in 16-bit integers, which x86 multiplies and adds at twice the rate of float32.

Each row of both operands is scaled to a Euclidean norm of 32,767. By the Cauchy-Schwarz inequality
no sum can then overflow 32 bits, and rounding errors stay below 1e-3 of a typical output.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from earmark.array_types import Array, Float32Array
from earmark.jit.decorator import kernel

_ROW_NORM = np.float32(32_767)
# A tile of the output stays in 8 vector registers of 8 lanes, while the inner loop runs.
_LANES, _TILE_ROWS, _TILE_COLUMNS = 8, 4, 16
# A block of this many input rows stays in the L2 cache while the weights stream past it.
_BLOCK_ROWS = 64


class PackedMatrix(NamedTuple):
    """A weight matrix of shape (outputs, inputs), quantized, in the order in which it is read."""

    #: int16 of shape (outputs / 16, inputs / 2, 16, 2), flattened.
    panels: Array
    #: (outputs,): the value of one quantization step.
    scales: Float32Array


def is_packable(weight: Array) -> bool:
    """Return whether the shape of `weight` divides into whole tiles."""
    return len(weight) % _TILE_COLUMNS == 0 and weight.shape[1] % 2 == 0


def pack_matrix(weight: Float32Array) -> PackedMatrix:
    """Quantize `weight`, which must satisfy `is_packable`."""
    quantized, scales = _quantize_rows(weight)
    panels = quantized.reshape(-1, _TILE_COLUMNS, weight.shape[1] // 2, 2).swapaxes(1, 2)
    return PackedMatrix(panels.ravel(), scales)


def multiply_packed(
    rows: Float32Array, weight: PackedMatrix, bias: Float32Array | None
) -> Float32Array:
    """Return `rows @ weight.T + bias`. A row's result does not depend on the other rows."""
    quantized, scales = _quantize_rows(rows)
    bias = np.zeros_like(weight.scales) if bias is None else bias
    output = np.empty((len(quantized), len(bias)), np.float32)
    _multiply_tiles(quantized, scales, weight.panels, weight.scales, bias, output)
    return output[: len(rows)]


def _quantize_rows(rows: Float32Array) -> tuple[Array, Float32Array]:
    """Return int16 rows and their scales, padded with zeros to a whole number of tiles."""
    padded_count = len(rows) + -len(rows) % _TILE_ROWS
    quantized = np.empty((padded_count, rows.shape[1]), np.int16)
    scales = np.zeros(padded_count, np.float32)
    quantized[len(rows) :] = 0
    _write_quantized_rows(np.ascontiguousarray(rows), quantized, scales)
    return quantized, scales


@kernel
def _write_quantized_rows(rows: Float32Array, quantized: Array, scales: Float32Array) -> None:
    for i in range(len(rows)):
        energy = np.float32(1e-30)
        for k in range(rows.shape[1]):
            energy += rows[i, k] * rows[i, k]
        scales[i] = np.sqrt(energy) / _ROW_NORM
        gain = _ROW_NORM / np.sqrt(energy)
        for k in range(rows.shape[1]):
            quantized[i, k] = np.int32(np.rint(rows[i, k] * gain))


@kernel
def _multiply_tiles(
    rows: Array,
    row_scales: Float32Array,
    panels: Array,
    column_scales: Float32Array,
    bias: Float32Array,
    output: Float32Array,
) -> None:
    for block_start in range(0, len(rows), _BLOCK_ROWS):
        for column in range(0, len(bias), _TILE_COLUMNS):
            for row in range(block_start, min(block_start + _BLOCK_ROWS, len(rows)), _TILE_ROWS):
                _multiply_tile(rows, row_scales, panels, column_scales, bias, output, row, column)


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_tile(
    _: Any,
    rows: Any,
    row_scales: Any,
    panels: Any,
    column_scales: Any,
    bias: Any,
    output: Any,
    row: Any,
    column: Any,
) -> Any:
    """Compute the tile of `output` at (`row`, `column`). All arrays are C-contiguous.

    Numba has no vector types, and LLVM does not find this register tiling in scalar loops.
    """
    signature = types.void(rows, row_scales, panels, column_scales, bias, output, row, column)
    return signature, _generate_tile_code


def _generate_tile_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    rows, row_scales, panels, column_scales, bias, output = (
        context.make_array(array_type)(context, builder, array)
        for array_type, array in zip(signature.args[:6], arguments[:6], strict=True)
    )
    row, column = arguments[6:]
    input_width, output_width = (builder.extract_value(a.shape, 1) for a in (rows, output))
    index, int32, float32 = row.type, ir.IntType(32), ir.FloatType()
    pairs = ir.VectorType(ir.IntType(16), 2 * _LANES)
    sums, floats = ir.VectorType(int32, _LANES), ir.VectorType(float32, _LANES)

    def get_pointer(array: Any, value_type: Any, *offsets: Any) -> Any:
        pointer = array.data
        for offset in offsets:
            pointer = builder.gep(pointer, [index(offset) if isinstance(offset, int) else offset])
        return builder.bitcast(pointer, value_type.as_pointer())

    def load_value(array: Any, value_type: Any, *offsets: Any) -> Any:
        return builder.load(get_pointer(array, value_type, *offsets), align=2)

    def select_lanes(vector: Any, lanes: Any) -> Any:
        return builder.shuffle_vector(vector, vector, ir.Constant(sums, list(lanes)))

    def broadcast_value(value: Any) -> Any:
        vector = ir.Constant(ir.VectorType(value.type, _LANES), None)
        return select_lanes(builder.insert_element(vector, value, int32(0)), [0] * _LANES)

    def multiply_pairs(a: Any, b: Any) -> Any:
        # LLVM compiles this pattern to a single PMADDWD instruction.
        wide = ir.VectorType(int32, 2 * _LANES)
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        return builder.add(*(select_lanes(products, range(k, 2 * _LANES, 2)) for k in (0, 1)))

    row_indices = [builder.add(row, index(i)) for i in range(_TILE_ROWS)]
    vector_starts = range(0, _TILE_COLUMNS, _LANES)
    totals = [
        [cgutils.alloca_once_value(builder, ir.Constant(sums, None)) for _ in vector_starts]
        for _ in row_indices
    ]
    panel_start = builder.mul(column, input_width)
    with cgutils.for_range_slice(builder, index(0), input_width, index(2)) as (k, _):
        offset = builder.mul(k, index(_TILE_COLUMNS))
        weights = [load_value(panels, pairs, panel_start, offset, 2 * j) for j in vector_starts]
        for i, row_totals in zip(row_indices, totals, strict=True):
            pair = load_value(rows, int32, builder.mul(i, input_width), k)
            inputs = builder.bitcast(broadcast_value(pair), pairs)
            for weight, total in zip(weights, row_totals, strict=True):
                products = multiply_pairs(inputs, weight)
                builder.store(builder.add(builder.load(total), products), total)

    for i, row_totals in zip(row_indices, totals, strict=True):
        row_scale = broadcast_value(load_value(row_scales, float32, i))
        for j, total in zip(vector_starts, row_totals, strict=True):
            scale = builder.fmul(row_scale, load_value(column_scales, floats, column, j))
            value = builder.fmul(builder.sitofp(builder.load(total), floats), scale)
            value = builder.fadd(value, load_value(bias, floats, column, j))
            target = get_pointer(output, floats, builder.mul(i, output_width), column, j)
            builder.store(value, target, align=4)
