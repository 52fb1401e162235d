"""Measure duplicate detection in a library of originals, copies, edits and truncated files.

    python benchmarks/recordings.py DATA [--check] [--step N] [--files N]

It needs the ffmpeg program. Two originals count as one recording only if their waveforms correlate.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from itertools import combinations, cycle
from pathlib import Path

import numpy as np
import soundfile
from audio_edits import EDITS
from recording_data import (
    SAMPLE_RATE,
    compute_mel_power,
    convert_files,
    list_songs,
    load_mono,
    load_samples,
    read_clip_rows,
    report_results,
)

import earmark
from earmark.audio.resampling import resample
from earmark.similarity.fingerprint import FingerprintExtractor, cluster_fingerprints

COPY_ENCODINGS = {
    "MP3 128k, -6 dB": ".mp3 -b:a 128k -ar 44100 -af volume=-6dB",
    "MP3 96k, mono, padded": ".mp3 -b:a 96k -ac 1 -ar 44100 -af adelay=313:all=1",
    "Opus 96k, padded": ".opus -b:a 96k -af adelay=45:all=1",
    "AAC 128k, stereo, 48 kHz": ".m4a -b:a 128k -ac 2 -ar 48000",
    "Vorbis q4, padded": ".ogg -q:a 4 -af adelay=127:all=1,apad=pad_dur=0.5",
    "WAV 22 kHz, -12 dB, padded": ".wav -ar 22050 -af volume=-12dB,adelay=505:all=1",
    "FLAC, trimmed at -50 dB": ".flac -af atrim={start:f}:{end:f}",
}
LOW_BIT_RATE_ENCODINGS = {
    "MP3 64k": ".mp3 -b:a 64k -ac 1 -af adelay=313:all=1",
    "Opus 48k": ".opus -b:a 48k -ac 1 -af adelay=45:all=1",
}
LOSSY_ENCODINGS = list(COPY_ENCODINGS.values())[:5]
# Most clips with these labels are loud to the end, so their first four seconds are no copy.
CONTINUOUS_LABELS = ("rain", "sea_waves", "helicopter")
MIN_WAVEFORM_CORRELATION = 0.998
# Every nth clip also gets the low bit rates, and all edits.
LOW_BIT_RATE_STEP, EDIT_STEP = 8, 24
EDITED_SONG_SECONDS = 20
MIN_EDIT_PEAK = 0.003


def write_copies(paths, directory):
    """Write one copy of each path, with the encodings in turn. Return their names and paths."""
    names, jobs = [name for name, _ in zip(cycle(COPY_ENCODINGS), paths)], []
    for index, (path, name) in enumerate(zip(paths, names, strict=True)):
        encoding = COPY_ENCODINGS[name]
        if "atrim" in encoding:
            levels = np.abs(load_mono(path))
            first, last = np.flatnonzero(levels >= levels.max() * 10 ** (-50 / 20))[[0, -1]]
            encoding = encoding.format(start=first / SAMPLE_RATE, end=(last + 1) / SAMPLE_RATE)
        jobs.append((path, directory / f"copy{index}", encoding))
    return names, convert_files(jobs)


def write_edits(paths, speech_path, directory):
    """Write each edit as FLAC and with a lossy codec. Return two lists of (name, source, path)."""
    (speech, speech_rate), edits = load_samples(speech_path), []
    for path in paths:
        samples, rate = load_samples(path)
        for name, apply_edit in EDITS.items():
            edited = apply_edit(samples, rate, resample(speech[0], speech_rate, rate))
            # Muting a short sound can leave nothing to index.
            if edited is not None and np.abs(edited).max() > MIN_EDIT_PEAK:
                edits.append((name, path, directory / f"edit{len(edits)}.flac"))
                soundfile.write(edits[-1][2], 0.9 * edited.T / max(1, np.abs(edited).max()), rate)
    encoded = convert_files(
        (path, path.with_name(f"lossy_{path.stem}"), encoding)
        for (_, _, path), encoding in zip(edits, cycle(LOSSY_ENCODINGS))
    )
    return edits, [(*edit[:2], path) for edit, path in zip(edits, encoded, strict=True)]


def write_segments(segments, directory, prefix):
    paths = [directory / f"{prefix}{index}.flac" for index in range(len(segments))]
    for path, segment in zip(paths, segments, strict=True):
        samples, rate = load_samples(*segment)
        soundfile.write(path, 0.8 * samples.T, rate)
    return paths


def compute_correlation(a_path, b_path):
    """The correlation of two files' waveforms at the best lag."""
    a, b = load_mono(a_path).astype(float), load_mono(b_path).astype(float)
    size = 1 << (len(a) + len(b)).bit_length()
    products = np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size).conj())
    return np.abs(products).max() / np.sqrt((a @ a) * (b @ b))


def are_grouped(groups, pairs):
    """Whether each pair of paths is in one of `groups`."""
    group_indices = {path: index for index, group in enumerate(groups) for path in group.paths}
    return np.array([group_indices.get(a, -1) == group_indices.get(b) for a, b in pairs])


def measure_copies(rows, directory):
    originals = [row["path"] for row in rows]
    encodings, copies = write_copies(originals, directory)
    continuous = [load_mono(row["path"]) for row in rows if row["label"] in CONTINUOUS_LABELS]
    for index, samples in enumerate(continuous):
        if samples[4 * SAMPLE_RATE :].std() > samples.std() / 10:
            path = directory / f"truncated{index}.flac"
            soundfile.write(path, 0.8 * samples[: 4 * SAMPLE_RATE], SAMPLE_RATE)
    with earmark.Library(directory / ".library", jobs=1) as library:
        library.index(directory, *originals)
        for run in ("first", "second"):
            start = time.process_time()
            groups = library.duplicates()
            yield f"CPU seconds of the {run} run", time.process_time() - start, None
        pairs = list(zip(originals, copies, strict=True))
        hits = [(path, library.search(copy, top=3)[0]) for path, copy in pairs[::5]]
    is_found = are_grouped(groups, pairs)
    yield f"copy recall, of {len(pairs)}", is_found.mean(), is_found.mean() >= 0.98
    for labels in ([row["set"] for row in rows], encodings):
        for label in dict.fromkeys(labels):
            yield f"  {label}", is_found[np.array(labels) == label].mean(), None
    recall = np.mean(
        [
            hit.verdict == "same recording" and path in (hit.path, *hit.copy_paths)
            for path, hit in hits
        ]
    )
    yield "a copy as the query finds the same recording", recall, recall >= 0.96

    sources = {copy: path for path, copy in pairs} | {path: path for path in originals}
    grouped = [sorted({sources[path] for path in g.paths if path in sources}) for g in groups]
    correlations = [compute_correlation(*pair) for g in grouped for pair in combinations(g, 2)]
    false_count = sum(correlation < MIN_WAVEFORM_CORRELATION for correlation in correlations)
    yield "grouped pairs of originals with one waveform", len(correlations) - false_count, None
    yield "grouped pairs of different recordings", false_count, not false_count
    truncated_count = sum(path not in sources for group in groups for path in group.paths)
    yield "grouped truncated files", truncated_count, not truncated_count


def measure_low_bit_rates(originals, directory):
    for name, encoding in LOW_BIT_RATE_ENCODINGS.items():
        jobs = [(path, directory / f"{name}{i}", encoding) for i, path in enumerate(originals)]
        copies = convert_files(jobs)
        with earmark.Library(directory / name, jobs=1) as library:
            library.index(*originals, *copies)
            recall = are_grouped(library.duplicates(), zip(originals, copies, strict=True)).mean()
        yield f"copy recall at {name}, of {len(copies)}", recall, recall >= 0.85


def measure_edits(originals, speech_path, directory):
    lossless, lossy = write_edits(originals, speech_path, directory)
    with earmark.Library(directory / ".library", jobs=1) as library:
        library.index(directory, *originals)
        groups = library.duplicates()
        families = library.duplicates(variants=True)
    for title, edits in (("lossless", lossless), ("lossy", lossy)):
        false_count = int(are_grouped(groups, [edit[1:] for edit in edits]).sum())
        yield f"{title} edits grouped as copies, of {len(edits)}", false_count, not false_count
        verdicts = [earmark.compare(edit, original).verdict for _, original, edit in edits]
        false_count = verdicts.count("same recording")
        yield f"{title} edits that compare calls the same recording", false_count, not false_count
    # A variant group lists only the kept file of a group of copies.
    kept = {path: group.keep for group in groups for path in group.paths}
    pairs_by_edit = defaultdict(list)
    for name, *pair in lossless:
        pairs_by_edit[name].append([kept.get(path, path) for path in pair])
    variant_groups = [group for group in families if group.relation == "variant"]
    for name, pairs in pairs_by_edit.items():
        recall = are_grouped(variant_groups, pairs).mean()
        yield f"  listed by --variants: {name}, of {len(pairs)}", recall, None


def measure_scaling(clips, file_count):
    """Time the clustering of random mixtures of two clips' stretched and filtered mel frames."""
    rng, mels, fingerprints = np.random.default_rng(0), list(map(compute_mel_power, clips)), []
    for _ in range(file_count):
        pair = [mels[index] for index in rng.integers(len(mels), size=2)]
        frames, extractor = np.arange(min(150, len(pair[0]))), FingerprintExtractor()
        extractor.add_frames(
            sum(
                mel[(frames * rng.uniform(0.5, 1.5)).astype(int) % len(mel)]
                * np.exp(rng.normal(0, 0.3, 40).cumsum())
                for mel in pair
            )
        )
        fingerprints.append(extractor.finalize())
    for count in (file_count // 10, file_count):
        start = time.process_time()
        cluster_fingerprints(enumerate(fingerprints[:count]), fingerprints.__getitem__)
        yield f"CPU seconds to cluster {count:,} fingerprints", time.process_time() - start, None


def run_benchmark(data_directory, step, file_count, directory):
    all_rows, songs = read_clip_rows(data_directory), list_songs(data_directory)[::step]
    speech_path = next(row["path"] for row in all_rows if row["set"] == "digits")
    rows = all_rows[::step]
    clips = [row["path"] for row in rows]
    copies, low_bit_rates, edits = (directory / name for name in ("copies", "low", "edits"))
    for subdirectory in (copies, low_bit_rates, edits):
        subdirectory.mkdir()
    song_rows = [{"path": path, "set": "songs", "label": ""} for path in songs]
    yield from measure_copies(rows + song_rows, copies)
    yield from measure_low_bit_rates(clips[::LOW_BIT_RATE_STEP], low_bit_rates)
    segments = write_segments(
        [(song, 40, 40 + EDITED_SONG_SECONDS) for song in songs[::3]], edits, "song"
    )
    yield from measure_edits(clips[::EDIT_STEP] + segments, speech_path, edits)
    if file_count:
        yield from measure_scaling(clips, file_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a limit is missed")
    parser.add_argument("--step", type=int, default=1, help="use every nth clip and song")
    parser.add_argument("--files", type=int, default=0, help="also time clustering at this size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        results = run_benchmark(
            options.data.resolve(), options.step, options.files, Path(directory)
        )
        report_results(results, check=options.check)


if __name__ == "__main__":
    main()
