"""The version of the decoders and tag readers, which a library stores with each content."""

lazy from earmark.audio.ffmpeg_reader import StreamReader
lazy from earmark.audio.reader import FileReader
lazy from earmark.audio.sndfile_reader import SndfileReader

#: Version 0 is release 0.1.0. Raise it when a file would get other tags, samples or times.
READER_VERSION = 1

# Headers and decoders disagree by an encoder's delay; a larger difference may be a gap.
_DURATION_TOLERANCE_SECONDS = 0.05


def may_decode_differently(reader: FileReader, old_duration: float) -> bool:
    """Return whether version 0, which read `old_duration` seconds, may have got other samples.

    Nothing is decoded, so the answer errs towards True.
    """
    if isinstance(reader, SndfileReader):
        info = reader.stream_info
        return not info.is_lossless or (info.codec.startswith("pcm_s32") and info.bit_depth != 32)
    if not isinstance(reader, StreamReader):
        return True  # a chained Ogg file, or several mono streams
    container = reader.decoder.container
    if len(container.streams.audio) > 1 or reader.payload.start_time:
        return True
    if container.duration_estimation_method == "bitrate" and not container.streams.video:
        return False  # a raw stream has no timestamps, and so no gaps
    return abs((reader.header_duration or 0) - old_duration) > _DURATION_TOLERANCE_SECONDS
