"""The Billboard songs, and augmented training examples made from them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earmark.evaluation.labels import read_sections
from earmark.fileio.csv_reader import read_csv
from earmark.structure.base import Section
from earmark.structure.default.analysis import find_structure
from earmark.structure.default.input_features import compute_graph_features
from earmark.structure.default.network import CHORUS, LABELS
from earmark.structure.default.semi_markov import MAX_SECTION_FRAMES, MIN_SECTION_FRAMES
from earmark.structure.default.time_grid import CHROMA_HOP_SECONDS, NETWORK_HOP_SECONDS

CORE_LABELS = {"verse", "pre-chorus", "chorus"}
# Examples are time-stretched to one of these node counts, so that a batch needs no padding.
NODE_COUNTS = np.unique(np.round(64 * 1.08 ** np.arange(30)).astype(int))


@dataclass(frozen=True)
class BillboardSong:
    fold: int
    chroma: np.ndarray
    hop_seconds: float
    sections: list[Section]

    @property
    def choruses(self):
        return [section for section in self.sections if section.label == "chorus"]

    def sample_chroma(self, times):
        """Take the nearest frames. Interpolation would be smoother than the chroma of audio."""
        return self.chroma.take((times / self.hop_seconds).astype(int), axis=0, mode="clip")

    def resample_chroma(self):
        """Convert the chroma to the default method's hop."""
        duration = (len(self.chroma) - 1) * self.hop_seconds
        return self.sample_chroma(np.arange(0.6 * CHROMA_HOP_SECONDS, duration, CHROMA_HOP_SECONDS))


class Example(NamedTuple):
    """`GraphFeatures`, followed by the targets of each output frame."""

    nodes: np.ndarray
    edges: np.ndarray
    targets: np.ndarray
    #: The index into `LABELS`.
    labels: np.ndarray
    #: The length of the section that starts at the frame, or 0.
    lengths: np.ndarray
    #: (frames, 3): Gaussian peaks at all boundaries, at chorus starts and at chorus ends.
    boundaries: np.ndarray


def read_songs(directory):
    sections = read_sections(directory / "sections.csv")
    songs = []
    for row in read_csv(directory / "songs.csv", required=["path", "fold"]):
        with np.load(row.get_path()) as file:
            chroma = (np.hstack([file["bass"], file["treble"]]) * file["scale"]).astype(np.float32)
            fold, hop_seconds = int(row.get_text("fold")), float(file["hop"])
        songs.append(BillboardSong(fold, chroma, hop_seconds, sections[row.get_path()]))
    return songs


def augment_song(song, rng):
    """Make an example from `song` with a random arrangement, tempo and spectral balance."""
    sections = _rearrange_sections(song.sections, rng)
    edges = np.cumsum([0] + [section.end - section.start for section in sections])
    edges -= rng.uniform(0, NETWORK_HOP_SECONDS)
    seconds = edges[-1] * (1 - rng.choice([0, rng.uniform(0, 0.1)]))
    stretched = seconds / NETWORK_HOP_SECONDS * np.exp(rng.uniform(-0.2, 0.2))
    node_count = NODE_COUNTS[np.abs(NODE_COUNTS - stretched).argmin()]
    times = (np.arange(4 * node_count) + 0.5) * seconds / (4 * node_count)
    indices = np.searchsorted(edges, times) - 1
    starts = np.array([section.start for section in sections])
    chroma = _distort_chroma(song.sample_chroma(times - edges[indices] + starts[indices]), rng)
    features, _ = compute_graph_features(chroma.astype(np.float32))
    labels = [LABELS.index(section.label) for section in sections]
    return Example(
        features.nodes.astype(np.float16),
        features.edges.astype(np.float16),
        features.targets.astype(np.int16),
        *_encode_targets(edges[:-1] * 2 * node_count / seconds, labels, 2 * node_count),
    )


def _distort_chroma(chroma, rng):
    gains = np.repeat([rng.lognormal(0, 0.15), 1], 12) * rng.lognormal(0, 0.12, 24)
    noise = rng.lognormal(0, rng.choice([0, rng.uniform(0, 0.5)]), chroma.shape)
    return chroma ** rng.uniform(0.85, 1.3) * gains * noise


def _rearrange_sections(sections, rng):
    """Apply conventions of sequenced music that are rare in the charts of 1958 to 1991."""
    sections = [section for section in sections if section.label in LABELS]
    by_label = defaultdict(list)
    for section in sections:
        by_label[section.label].append(section)

    def choose_section(label):
        return by_label[label][rng.integers(len(by_label[label]))]

    if rng.random() < 0.1:  # open with the chorus
        sections = [choose_section("chorus"), *sections[sections[0].label == "intro" :]]
    if rng.random() < 0.15:  # drop most sections other than verses and choruses
        sections = [each for each in sections if each.label in CORE_LABELS or rng.random() < 0.3]
    if rng.random() < 0.15 and "intro" in by_label:  # repeat the intro's riff after choruses
        intro = by_label["intro"][0]
        riff = Section(intro.start, intro.end, "instrumental")
        for index in range(len(sections) - 1, 0, -1):
            if (sections[index - 1].label, sections[index].label) == ("chorus", "verse"):
                sections.insert(index, riff)
    if rng.random() < 0.25:  # paste one occurrence of a label over the others, as exact repeats
        pasted = {
            label: choose_section(label)
            for label in by_label
            if label == "chorus" or (label in CORE_LABELS and rng.random() < 0.75)
        }
        sections = [pasted.get(section.label, section) for section in sections]
    return sections


def _encode_targets(starts, labels, frame_count):
    """Encode sections, given their `starts` in output frames, within the limits on length."""
    kept = [(0, labels[0])]
    for start, label in zip(np.round(starts[1:]).astype(int), labels[1:], strict=True):
        if start > frame_count - MIN_SECTION_FRAMES:
            break
        if start - kept[-1][0] < MIN_SECTION_FRAMES:
            kept[-1] = (kept[-1][0], label)
        elif not LABELS[label] == LABELS[kept[-1][1]] == "outro":  # a fade-out is part of the outro
            kept.append((start, label))
    frame_labels, lengths = np.zeros((2, frame_count), np.int16)
    boundaries = np.zeros((frame_count, 3), np.float16)

    def mark_boundary(column, frame):
        peak = np.exp(-0.5 * np.square((np.arange(frame_count) - frame) / 1.2))
        boundaries[:, column] = np.maximum(boundaries[:, column], peak)

    for (start, label), (stop, _) in pairwise([*kept, (frame_count, None)]):
        frame_labels[start:stop] = label
        part_count = -(-(stop - start) // MAX_SECTION_FRAMES)
        edges = np.linspace(start, stop, part_count + 1).round().astype(int)
        lengths[edges[:-1]] = np.diff(edges)
        mark_boundary(0, start)
        if label == CHORUS:
            mark_boundary(1, start)
            mark_boundary(2, stop)
    return frame_labels, lengths, boundaries


def predict_held_out(songs, ensemble):
    """Find each song's structure with only the members that were not trained on its fold."""
    by_fold = {fold: ensemble.select_fold(fold) for fold in {song.fold for song in songs}}
    return [find_structure(song.resample_chroma(), by_fold[song.fold]) for song in songs]
