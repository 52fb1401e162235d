"""Open a byte range with FFmpeg, such that no other file is ever read, and select its streams."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from earmark.errors import AudioError
from earmark.fileio.file_slice import FileSlice

_OPTIONS = {
    # FFmpeg gets a file object and no protocols, so neither a name nor a playlist leads elsewhere.
    "protocol_whitelist": "none",
    # By default, FFmpeg spends 14 ms probing a 16-bit WAV file for another codec.
    "max_probe_packets": "1",
}
# In these containers, the codec of a stream is often known only by probing its packets.
_PROBED_SUFFIXES = (".ts", ".m2t", ".m2ts", ".mts", ".mpg", ".mpeg", ".vob")


@contextmanager
def open_container(
    data: FileSlice, format_name: str | None = None, options: Mapping[str, str] | None = None
) -> Iterator[InputContainer]:
    """Open `data` as a container with an audio stream, or raise `AudioError` with the reason.

    Parameters
    ----------
    data
        The bytes. The suffix of `data.name` is a hint at the format.
    format_name
        FFmpeg's name for the demuxer; by default, it is detected.
    options
        Further demuxer options.
    """
    all_options = {**_OPTIONS, **(options or {})}
    if data.name.lower().endswith(_PROBED_SUFFIXES):
        del all_options["max_probe_packets"]
    if format_name == "ogg":
        # The headers suffice, and a trial decode would build the Vorbis codebooks twice.
        all_options["codec_whitelist"] = "none"
    try:
        container = av.open(cast(BinaryIO, data.slice()), "r", format_name, options=all_options)
    except av.FFmpegError as error:
        raise AudioError("not audio in any supported format") from error
    with container:
        if not container.streams.audio:
            raise AudioError("no audio stream in the file")
        yield container


def select_audio_streams(container: InputContainer) -> list[av.AudioStream]:
    """Return the first default audio stream, or all the mono streams that are its channels.

    Cameras store each input as a mono stream. Streams in other languages are alternatives.
    """
    streams = [stream for stream in container.streams.audio if stream.cctx is not None]
    if not streams:
        raise AudioError("unsupported audio codec")
    main = max(
        streams,
        key=lambda each: (each.cctx.channels > 0, Disposition.default in each.disposition),
    )
    if main.cctx.channels != 1:
        return [main]
    return [s for s in streams if s.cctx.channels == 1 and s.language == main.language]


def has_video(container: InputContainer) -> bool:
    """Return whether `container` has a video stream other than cover art."""
    return any(Disposition.attached_pic not in s.disposition for s in container.streams.video)
