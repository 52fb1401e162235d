"""Channel layouts, and the downmix matrices that fit a source into an output format."""

import av
import numpy as np

from earmark.array_types import Float32Array
from earmark.audio.formats import OutputFormat
from earmark.audio.reader import AudioReader

# The layouts of one to eight channels.
_DEFAULT_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
# AAC has no standard configuration for these, and many decoders reject a custom one.
_AAC_SUBSTITUTES = {"quad": "5.0", "6.1": "7.1"}
# The channels that receive one that the target layout lacks.
_FALLBACK_CHANNELS = {
    "SL": ["BL"],
    "SR": ["BR"],
    "BL": ["SL"],
    "BR": ["SR"],
    "BC": ["BL", "BR"],
    "LFE": ["FC"],
}
_HALF_POWER = 0.5**0.5


def get_default_layout(channels: int) -> av.AudioLayout:
    """Return the layout that is assumed for a channel count when the source names none."""
    return av.AudioLayout(
        _DEFAULT_LAYOUTS[channels - 1] if channels <= 8 else f"{channels} channels"
    )


def get_layout(reader: AudioReader) -> av.AudioLayout:
    """Return the channel layout of `reader`."""
    name = reader.get_layout_name()
    return get_default_layout(reader.channels) if name is None else av.AudioLayout(name)


def get_downmix(
    layout: av.AudioLayout, format: OutputFormat
) -> tuple[av.AudioLayout, Float32Array | None]:
    """Return the nearest layout that `format` supports, and the matrix that mixes into it.

    The matrix has shape (target channels, source channels), drops no channel and cannot clip.
    It is None if the channels pass unchanged.
    """
    channel_count = layout.nb_channels
    if channel_count <= 2:
        return get_default_layout(channel_count), None
    if format.is_lossless and channel_count <= format.max_channels:
        return layout, None
    target = get_default_layout(min(channel_count, format.max_channels))
    if format.codec == "aac":
        target = av.AudioLayout(_AAC_SUBSTITUTES.get(target.name, target.name))
    source_names, target_names = _get_channel_names(layout), _get_channel_names(target)
    matrix = np.zeros((len(target_names), len(source_names)), np.float32)
    for column, name in enumerate(source_names):
        destinations = [name] if name in target_names else _FALLBACK_CHANNELS.get(name, [])
        if destinations and set(destinations) <= set(target_names):
            weight = len(destinations) ** -0.5
        else:
            destinations = {"L": ["FL"], "R": ["FR"]}.get(name[-1], ["FL", "FR"])
            weight = _HALF_POWER
        matrix[[target_names.index(each) for each in destinations], column] = weight
    return target, matrix / matrix.sum(axis=1).max()


def _get_channel_names(layout: av.AudioLayout) -> list[str]:
    """Return each channel's name. More than eight unnamed channels are left and right pairs."""
    names = [channel.name for channel in layout.channels]
    if "FL" in names:
        return names
    if layout.nb_channels <= len(_DEFAULT_LAYOUTS):
        return [channel.name for channel in get_default_layout(layout.nb_channels).channels]
    return [("FL", "FR")[index % 2] for index in range(layout.nb_channels)]
