"""Build containers, chunks and tags for the tests, with none of Earmark's own code."""

import struct
from fractions import Fraction

import av
import numpy as np
import soundfile
from synthesis import RATE


def make_chunk(chunk_id, body):
    return chunk_id + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def make_wav(format_body, data):
    return make_chunk(
        b"RIFF", b"WAVE" + make_chunk(b"fmt ", format_body) + make_chunk(b"data", data)
    )


def append_chunk(path, chunk_id, body):
    path.write_bytes(make_chunk(b"RIFF", path.read_bytes()[8:] + make_chunk(chunk_id, body)))
    return path


def parse_chunks(data, offset=12):
    chunks = []
    while offset < len(data):
        chunk_id, size = struct.unpack_from("<4sI", data, offset)
        chunks.append((chunk_id, data[offset + 8 : offset + 8 + size]))
        offset += 8 + size + size % 2
    assert offset == len(data)
    return chunks


def make_id3(frames, version=3):
    """An ID3v2 tag from (frame ID, body) pairs. Version 4 takes bodies under 128 bytes."""
    body = b"".join(
        name + (len(data).to_bytes(3) if version == 2 else len(data).to_bytes(4) + bytes(2)) + data
        for name, data in frames
    )
    return b"ID3" + bytes([version, 0, 0, *(len(body) >> s & 127 for s in (21, 14, 7, 0))]) + body


def make_id3v1(title):
    return b"TAG" + title.ljust(124, b"\0") + b"\xff"


def make_apev2(fields):
    items = b"".join(struct.pack("<II", len(v), 0) + k + b"\0" + v for k, v in fields.items())
    return items + struct.pack("<8s4I8x", b"APETAGEX", 2000, len(items) + 32, len(fields), 0)


def wrap_mp3(path, before=b"", after=b""):
    """Replace the ID3v2 tag of an MP3 file with `before`, and append `after`."""
    data = path.read_bytes()
    path.write_bytes(before + data[data.index(b"\xff") :] + after)
    return path


def write_vorbis(path, samples, rate=RATE, compression_level=0.5):
    samples = np.atleast_2d(samples).T
    options = {"format": "OGG", "compression_level": compression_level}
    with soundfile.SoundFile(path, "w", rate, samples.shape[1], **options) as file:
        for start in range(0, len(samples), rate):
            file.write(samples[start : start + rate])
    return path


def write_video(path, streams, *, video_seconds=1, codec="aac", rate=RATE, languages=None):
    """Write a video. Each audio stream is a list of (start time, samples) segments."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", 5, width=16, height=16)
        audio_streams = []
        for index, segments in enumerate(streams):
            layout = "mono" if np.ndim(segments[0][1]) == 1 else "stereo"
            audio_streams.append(stream := container.add_stream(codec, rate, layout=layout))
            stream.disposition = av.stream.Disposition.default
            if languages:
                stream.metadata["language"] = languages[index]
        image = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        packets = []
        for index in range(round(5 * video_seconds)):
            image.pts = index
            packets += video.encode(image)
        packets += video.encode(None)
        for stream, segments in zip(audio_streams, streams, strict=True):
            # The segments are encoded as one signal, and the timestamps shifted afterwards.
            samples = np.atleast_2d(np.concatenate([each for _, each in segments], axis=-1))
            frame = av.AudioFrame.from_ndarray(samples.astype("f4"), "fltp", stream.cctx.layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            offsets = np.cumsum([0, *(np.shape(each)[-1] for _, each in segments[:-1])])
            for packet in stream.encode(frame) + stream.encode(None):
                index = max(0, np.searchsorted(offsets, packet.pts, "right") - 1)
                shift = round(segments[index][0] * rate) - int(offsets[index])
                packet.pts = packet.dts = packet.pts + shift
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return path
