"""Measure excerpt search: in songs, among recordings of one speaker, and in 100 hours of audio.

    python benchmarks/excerpts.py DATA [--check] [--files N] [--hours N] [--step N]

It needs the ffmpeg program.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from recording_data import (
    compute_mel_power,
    convert_files,
    list_songs,
    load_samples,
    read_clip_rows,
    report_results,
)

import earmark
from earmark.similarity.api import extract_description
from earmark.similarity.fingerprint import find_matches
from earmark.similarity.fingerprint.extractor import HEADER_ROWS, Fingerprint
from earmark.similarity.fingerprint.inverted_index import InvertedIndex
from earmark.similarity.fingerprint.subfingerprints import HOP_FRAMES, compute_subfingerprints
from earmark.similarity.registry import get_search_method

LOSSY_EXCERPT = ".mp3 -b:a 64k -ac 1 -af atrim=start={start}:duration={seconds},volume=-9dB"
SPEECH_RATE, SPEECH_SECONDS = 8000, 20
QUERY_COUNT = 50
CANDIDATE_COUNT = 16


def write_song_excerpts(songs, directory):
    """Cut lossy excerpts at random. Return (song index, start, seconds) and the path of each."""
    rng = np.random.default_rng(0)
    cuts = [
        (index, round(rng.uniform(10, 110), 3), seconds)
        for index in range(len(songs))
        for seconds in [1, 2, 3] * 4
    ]
    jobs = [
        (
            songs[index],
            directory / f"excerpt{n}",
            LOSSY_EXCERPT.format(start=start, seconds=seconds),
        )
        for n, (index, start, seconds) in enumerate(cuts)
    ]
    return list(zip(cuts, convert_files(jobs), strict=True))


def measure_songs(songs, excerpts, directory):
    with earmark.Library(directory / "songs", jobs=1) as library:
        library.index(*songs)
        for duration in (1, 2, 3):
            results = []
            for (index, start, seconds), path in excerpts:
                if seconds == duration:
                    [hit] = library.search(path, top=1)
                    is_located = hit.path == songs[index] and abs(hit.start - start) <= 0.05
                    results.append(
                        (hit.path == songs[index], is_located, hit.verdict == "same recording")
                    )
            names = "the file is first", "at the position, within 50 ms", "as the same recording"
            for name, value, limit in zip(
                names, np.mean(results, axis=0), (0.98, 0.85, 0.9), strict=True
            ):
                title = f"{len(results)} MP3 excerpts of {duration} s: {name}"
                yield title, value, value >= limit if duration > 1 else None


def measure_speaker(rows, file_count, directory):
    """Search files that each hold one speaker's digits in a random order."""
    speaker = next(row["group"] for row in rows if row["set"] == "digits")
    digits = [load_samples(row["path"])[0][0] for row in rows if row["group"] == speaker]
    rng, recordings = np.random.default_rng(0), []
    (directory / "speech").mkdir()
    for index in range(file_count):
        samples = np.concatenate([digits[digit] for digit in rng.integers(len(digits), size=120)])
        recordings.append(samples[: SPEECH_SECONDS * SPEECH_RATE])
        soundfile.write(directory / f"speech/{index}.wav", recordings[-1], SPEECH_RATE)
    with earmark.Library(directory / "speaker", jobs=1) as library:
        library.index(directory / "speech")
        for seconds in (1, 2, 3, 10):
            found_count, times = 0, []
            for index in rng.integers(file_count, size=QUERY_COUNT):
                start = rng.integers((SPEECH_SECONDS - seconds) * SPEECH_RATE)
                query = earmark.Audio(
                    recordings[index][start:][: seconds * SPEECH_RATE], SPEECH_RATE
                )
                start_time = time.process_time()
                hits = library.search(query)
                times.append(time.process_time() - start_time)
                # A short sequence of digits can occur in several files.
                found_count += str(index) in [
                    h.path.stem for h in hits if h.verdict == "same recording"
                ]
            recall = found_count / QUERY_COUNT
            title = f"{seconds} s excerpts among {file_count} files of one speaker"
            yield f"{title}: recall", recall, recall >= 0.98 if seconds > 1 else None
            yield "  median CPU ms of a search", 1000 * np.median(times), None


def synthesize_hashes(mels, rng):
    """The sub-fingerprints of 3 minutes of two stretched, filtered and mixed runs of mel frames."""
    # At a speed near 1, the mixture would really hold the excerpts.
    speeds = rng.uniform(1.25, 1.7, 2) ** rng.choice([-1, 1], 2)
    mixture = sum(
        mels[(rng.integers(len(mels)) + np.arange(18_000) * speed).astype(int) % len(mels)]
        * np.exp(rng.normal(0, 0.3, 40).cumsum()).astype(np.float32)
        for speed in speeds
    )
    return compute_subfingerprints(mixture, HOP_FRAMES)


def measure_large_index(songs, excerpts, rows, hours):
    """Look the excerpts up among the songs and synthetic sub-fingerprints, without a library."""
    rng, method = np.random.default_rng(0), get_search_method("default")
    references = [extract_description(song, method).fingerprint for song in songs]
    mels = np.concatenate(
        [compute_mel_power(path) for path in [*songs, *(r["path"] for r in rows[::8])]]
    )
    for _ in range(20 * hours):
        hashes = synthesize_hashes(mels, rng).view(np.uint8).reshape(-1, 4)
        references.append(np.concatenate([references[0][:HEADER_ROWS], hashes]))
    index = InvertedIndex.from_hashes([Fingerprint.from_bytes(each).hashes for each in references])
    results, times = [], []
    for (song_index, _, seconds), path in excerpts:
        if seconds > 1:
            data = extract_description(path, method, query=True).fingerprint
            query, start_time = Fingerprint.from_bytes(data), time.process_time()
            items = index.find_alignments(query.hashes, query.hop_frames).item_indices
            items = list(dict.fromkeys(items.tolist()))[:CANDIDATE_COUNT]
            matches = find_matches(data, [references[item] for item in items]) if items else []
            times.append(time.process_time() - start_time)
            results.append([items[match.item_index] for match in matches[:1]] == [song_index])
    recall = np.mean(results)
    yield (
        f"{len(results)} MP3 excerpts of 2 and 3 s in {hours} hours: recall",
        recall,
        recall >= 0.98,
    )
    yield "  median CPU ms of the lookup", 1000 * np.median(times), None


def run_benchmark(options, directory):
    data_directory = options.data.resolve()
    rows, songs = read_clip_rows(data_directory), list_songs(data_directory)[:: options.step]
    excerpts = write_song_excerpts(songs, directory)
    yield from measure_songs(songs, excerpts, directory)
    yield from measure_speaker(rows, options.files, directory)
    yield from measure_large_index(songs, excerpts, rows, options.hours)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a limit is missed")
    parser.add_argument("--files", type=int, default=600, help="recordings of the one speaker")
    parser.add_argument("--hours", type=int, default=100, help="the size of the large index")
    parser.add_argument("--step", type=int, default=1, help="use every nth song")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        report_results(run_benchmark(options, Path(directory)), check=options.check)


if __name__ == "__main__":
    main()
