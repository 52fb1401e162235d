"""Select the tags and the cover art of a file that remain valid for a clip of it."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import av
from av.stream import Disposition

from earmark.audio.container import open_container
from earmark.audio.reader import FileReader
from earmark.audio.tag_fields import (
    TagFields,
    collect_fields,
    normalize_tag_name,
    open_tinytag,
    read_tag_fields,
)
from earmark.errors import AudioError

# Tags about the level, the duration, time positions, the exact samples or the old container.
_INVALIDATED_TAGS = re.compile(
    r"""(comment-)?(replaygain|r128|mp3gain|itun(norm|smpb|pgap)|itunes_cddb|loudness|serato|traktor
        |(album.)?dynamic.?range|chapter\d|cue|loop(start|end|length)|synced|acoustid.fingerprint
        |accuraterip|ctdb|id3v2_priv|number_of_|_statistics|bps\b|duration|waveformatextensible
        |metadata_block_picture|coverart|encod(er|ing|ed_?by)|wmfsdk).*
    |tlen?|tsiz?|tflt?|tsse?|length|log|md5|gapless_playback|pgap|xmp|isvbr|deviceconformance.*
    |time_reference|timecode|umid|coding_history|originator_reference
    |major_brand|minor_version|compatible_brands|handler_name|vendor_id|creation_time""",
    re.VERBOSE,
)
_IMAGE_SIGNATURES = {
    b"\xff\xd8\xff": "image/jpeg",
    b"\x89PNG": "image/png",
    b"GIF8": "image/gif",
    b"BM": "image/bmp",
    b"RIFF": "image/webp",
}


@dataclass(frozen=True, slots=True)
class Cover:
    """An image, as the source stores it."""

    data: bytes

    @property
    def media_type(self) -> str | None:
        """The type by the image's signature, because tags often state a wrong one or none."""
        return next(
            (t for sign, t in _IMAGE_SIGNATURES.items() if self.data.startswith(sign)), None
        )

    def read_dimensions(self) -> tuple[int, int]:
        """Return the width and height in pixels, or zeros if the image cannot be decoded."""
        options = {"protocol_whitelist": "none"}
        with (
            suppress(av.FFmpegError),
            av.open(io.BytesIO(self.data), "r", options=options) as image,
        ):
            for stream in image.streams.video:
                return stream.cctx.width, stream.cctx.height
        return 0, 0


@dataclass(frozen=True, slots=True)
class ClipMetadata:
    """What a clip inherits from its source."""

    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    cover: Cover | None = None

    def replace_tags(self, tags: Mapping[str, str]) -> ClipMetadata:
        """Return a copy in which `tags` replace those of the same names; "" removes a tag."""
        names = set(map(normalize_tag_name, tags))
        kept = {name: values for name, values in self.tags.items() if name not in names}
        return ClipMetadata(kept | collect_fields(tags.items()), self.cover)


def read_clip_metadata(reader: FileReader) -> ClipMetadata:
    """Return the file's front cover, and its tags without those that a cut invalidates."""
    tags: TagFields = {}
    for fields in read_tag_fields(reader):
        for name, values in fields.items():
            if not _INVALIDATED_TAGS.fullmatch(name):
                tags.setdefault(name, values)
    covers = [Cover(data) for data in _iter_cover_candidates(reader)]
    valid_covers = (cover for cover in covers if cover.media_type)
    return ClipMetadata(tags, next(valid_covers, covers[0] if covers else None))


def _iter_cover_candidates(reader: FileReader) -> Iterator[bytes]:
    """Yield the front cover, or else any picture, as tinytag and then FFmpeg find it."""
    tag = open_tinytag(reader, read_images=True)
    image = tag and tag.images.any
    if image and image.data:
        yield image.data
        if Cover(image.data).media_type:
            return
    if reader.file.chunks:
        return
    with suppress(AudioError, av.FFmpegError), open_container(reader.file.data) as container:
        pictures = [s for s in container.streams.video if Disposition.attached_pic in s.disposition]
        if pictures:
            front = max(pictures, key=lambda each: each.metadata.get("comment") == "Cover (front)")
            yield bytes(next(container.demux(front)))
