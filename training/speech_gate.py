"""Train the classifier that tells speech from other sounds by an event's built-in vector.

    python training/speech_gate.py CORPUS_DIRECTORY

CORPUS_DIRECTORY is that of `distill_corpus.py`, with files at KIND/PACK/NAME. The positives are
its packs of spoken lines, and pseudowords that eSpeak NG speaks in many languages. The negatives
are its packs without a voice. A fifth of the packs is held out to report the error rates. This
needs scikit-learn and `espeak-ng`, and takes about two minutes on one core.
"""

import argparse
import re
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from augmentation import VOICES, simulate_recording
from sklearn.neural_network import MLPClassifier

from earmark import AudioError
from earmark.audio.preprocessing import load_mono_blocks
from earmark.audio.resampling import resample
from earmark.similarity.default import speech
from earmark.similarity.default.embedding import EVENT_BLOCKS, load_networks
from earmark.similarity.default.event_detection import detect_events
from earmark.similarity.default.frontend import SAMPLE_RATE, extract_frames
from earmark.similarity.default.pooling import pool_features
from earmark.similarity.description import INT8_SCALE

SPEECH_PACKS = re.compile(
    "ai-voice|arrow-voiceovers|game-voice|german-voices|germanic-voices|russian-swears|shop-owner"
    "|visual-novels|voiceover-pack|win-lose-voice"
)
# Paths that may hold words beside other sounds, and so have no label.
AMBIGUOUS_PATHS = re.compile(
    "voice|vocal|speech|announc|talk|count|phrase|saying|lines|narrat|number|dialog|quote|word|taunt"
    "|game.?over|radio|crowd|male|girl|man\\b|pack/.*(yes|hello)",
    re.IGNORECASE,
)
LANGUAGES = "ar bn cmn cs de el en-gb en-us es fa fi fr he hi hu id it ja ko nl pl pt ru sv sw ta"
LANGUAGES += " th tr uk vi"
SYNTHESIZER_RUNS, UTTERANCES_PER_RUN, MAX_FILES_PER_PACK = 120, 15, 6
HIDDEN_WIDTH, WEIGHT_DECAY = 48, 0.3


def synthesize_utterances(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield numbers and pseudowords, alone and in phrases, in one random language and voice."""

    def sample_word() -> str:
        if rng.random() < 0.3:
            return str(rng.integers(21))
        return "".join(
            rng.choice(list("bdfgklmnprstvz"))
            + rng.choice(list("aeiou"))
            + rng.choice([*"nrstk", *[""] * 7])
            for _ in range(rng.integers(1, 4))
        )

    lengths = rng.choice([1, 1, 1, 2, 4, 8], UTTERANCES_PER_RUN)
    phrases = (" ".join(sample_word() for _ in range(length)) for length in lengths)
    text = "".join(f'{phrase}{rng.choice(list("..?!"))} <break time="1s"/>\n' for phrase in phrases)
    voice = f"{rng.choice(LANGUAGES.split())}+{rng.choice(VOICES)}"
    options = ["-v", voice, "-s", str(rng.integers(110, 230)), "-p", str(rng.integers(15, 85))]
    wave = subprocess.run(
        ["espeak-ng", "-m", "--stdout", *options, text], capture_output=True, check=True
    ).stdout
    samples = np.frombuffer(wave, np.int16, offset=44).astype(np.float32)
    active = np.flatnonzero(np.abs(samples) > 30)
    for run in np.split(active, np.flatnonzero(np.diff(active) > 12_000) + 1):
        if len(run) > 1000:
            yield resample(samples[run[0] : run[-1]], 22_050, SAMPLE_RATE, "LQ")


def embed_view(samples: np.ndarray, rng: np.random.Generator, *, augment: bool) -> np.ndarray:
    """Return the built-in vector of the first event. Both classes get telephone bandwidths."""
    if augment:
        speed = rng.lognormal(0, 0.1)
        samples = simulate_recording(resample(samples, speed * SAMPLE_RATE, SAMPLE_RATE, "LQ"), rng)
        if rng.random() < 0.25:
            samples = resample(resample(samples.astype(np.float32), 2, 1, "MQ"), 1, 2, "MQ")
    event = next(detect_events(extract_frames([samples.astype(np.float32)]), query=True))
    features = pool_features(event.frames).event_features
    blocks = [load_networks()[name].embed(features[name][None]) for name, _ in EVENT_BLOCKS]
    return np.concatenate(blocks, axis=1)[0]


def iter_examples(corpus_directory: Path) -> Iterator[tuple[np.ndarray, bool, str]]:
    """Yield a vector, whether it is speech, and the name of its pack."""
    rng = np.random.default_rng(0)
    for _ in range(SYNTHESIZER_RUNS):
        for samples in synthesize_utterances(rng):
            yield embed_view(samples, rng, augment=True), True, ""
    for pack in sorted(corpus_directory.glob("*/*")):
        is_speech, paths = bool(SPEECH_PACKS.search(pack.name)), sorted(pack.iterdir())
        if not is_speech:
            paths = [
                path
                for path in rng.permutation(np.array(paths))[:MAX_FILES_PER_PACK]
                if not AMBIGUOUS_PATHS.search(path.relative_to(corpus_directory).as_posix())
            ]
        for path in paths:
            try:
                samples = np.concatenate(list(load_mono_blocks(path, rate=SAMPLE_RATE, end=4)))
            except AudioError:
                continue
            for view in range(5 if is_speech else 2) if len(samples) > 320 else ():
                yield embed_view(samples, rng, augment=view > 0), is_speech, pack.name


def train_classifier(vectors: np.ndarray, labels: np.ndarray) -> MLPClassifier:
    classifier = MLPClassifier((HIDDEN_WIDTH,), alpha=WEIGHT_DECAY, max_iter=100, random_state=0)
    return classifier.fit(vectors / INT8_SCALE, labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus_directory", type=Path)
    parser.add_argument("--output", type=Path, default=Path(speech.__file__).with_suffix(".npz"))
    arguments = parser.parse_args()
    vectors, labels, packs = map(
        np.array, zip(*iter_examples(arguments.corpus_directory), strict=True)
    )
    is_held_out = np.array([zlib.crc32(pack.encode()) % 5 == 1 for pack in packs])
    classifier = train_classifier(vectors[~is_held_out], labels[~is_held_out])
    predictions = classifier.predict(vectors / INT8_SCALE)
    for name, selected in ("speech", is_held_out & labels), ("other", is_held_out & ~labels):
        print(f"held-out {name}: {predictions[selected].mean():.1%} of {selected.sum()} are speech")
    classifier = train_classifier(vectors, labels)
    (hidden, output), (hidden_bias, output_bias) = classifier.coefs_, classifier.intercepts_
    arrays = {
        "hidden": hidden,
        "hidden_bias": hidden_bias,
        "output": output[:, 0],
        "output_bias": output_bias,
    }
    np.savez(arguments.output, **{name: array.astype(np.float16) for name, array in arrays.items()})


if __name__ == "__main__":
    main()
