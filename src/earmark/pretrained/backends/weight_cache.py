"""Keep a model's 16-bit weights in one file, which every process maps and so shares."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numba
import numpy as np
import platformdirs

from earmark.array_types import Array
from earmark.fileio.atomic_write import open_atomic, remove_stale_temp_files
from earmark.pretrained.backends.int16_gemm import PackedMatrix, is_packable, pack_matrix

# Changes with the layout of the file.
_FORMAT_VERSION = 1
# A model with fewer weights runs too fast to be worth a file.
_MIN_WEIGHT_COUNT = 1 << 20


def load_packed_weights(arrays: Mapping[str, Array], revision: str) -> dict[str, PackedMatrix]:
    """Return the linear layers' weights among `arrays` as packed matrices, by name.

    The result is empty where BLAS should be used: on processors other than x86, without the JIT
    compiler, and if the cache directory is not writable.
    """
    matrices = {
        name: array
        for name, array in sorted(arrays.items())
        if name.endswith(".weight") and "embeddings" not in name and array.ndim == 2
        if is_packable(array)
    }
    is_large = sum(matrix.size for matrix in matrices.values()) >= _MIN_WEIGHT_COUNT
    if is_large and platform.machine() in ("x86_64", "AMD64") and not numba.config.DISABLE_JIT:
        directory = platformdirs.user_cache_path("earmark", appauthor=False) / "weights"
        with suppress(OSError):
            return _map_cache_file(directory / f"{revision}-{_FORMAT_VERSION}.int16", matrices)
    return {}


def _map_cache_file(path: Path, matrices: Mapping[str, Array]) -> dict[str, PackedMatrix]:
    layout = np.dtype(
        [(name, _get_matrix_layout(*matrix.shape)) for name, matrix in matrices.items()]
    )
    if not path.exists() or path.stat().st_size != layout.itemsize:
        remove_stale_temp_files(path.parent)
        with open_atomic(path) as file:
            for matrix in matrices.values():
                file.writelines(part.tobytes() for part in pack_matrix(matrix))
    records = np.asarray(np.memmap(path, layout, "r"))
    return {
        name: PackedMatrix(records[name]["panels"][0], records[name]["scales"][0])
        for name in matrices
    }


def _get_matrix_layout(output_count: int, input_count: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("panels", np.int16, (output_count * input_count,)),
            ("scales", np.float32, (output_count,)),
        ]
    )
