"""Load the weights of Whisper's encoder, and nothing else, with Transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import Any

import torch
from transformers.models.whisper.modeling_whisper import WhisperEncoder
from transformers.utils import logging


def load_network(directory: Path, device: str) -> Any:
    """Load Transformers' encoder module from `directory`. Raise if any weight is missing."""
    network_class: Any = WhisperEncoder
    with _suppress_output():
        network, report = network_class.from_pretrained(
            directory,
            local_files_only=True,
            weights_only=True,
            dtype=torch.float32,
            output_loading_info=True,
            key_mapping={r"^(model\.)?encoder\.": ""},
            # Otherwise the configuration could name a kernel to download from the Hub.
            attn_implementation="sdpa",
        )
    # Transformers would initialize missing weights at random.
    if missing := sorted(dict(network.named_parameters()).keys() & report["missing_keys"]):
        raise ValueError(f"its checkpoint lacks {len(missing)} tensors, such as {missing[0]}")
    return network.to(device).eval()


@contextmanager
def _suppress_output() -> Iterator[None]:
    """Keep each worker from drawing a progress bar, and from listing the unused weights."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)
    # Even a disabled bar creates a semaphore, which a terminated worker would leak.
    empty_bar: Any = logging.EmptyTqdm
    hook = logging.set_tqdm_hook(lambda _, arguments, options: empty_bar(*arguments, **options))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
