"""Render MIDI files to songs and four-bar loops with a known tempo, for attributes.py.

    python benchmarks/attributes_midi.py MIDI_DIRECTORY SOUNDFONT OUTPUT_DIRECTORY

Writes `songs/expected.csv` and `midi-loops/expected.csv`. A file is used if it is in 4/4 or 3/4
and has one tempo between 60 and 200 BPM for its first minute. This needs FluidSynth.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import mido
import numpy as np
import soundfile

RATE, MAX_SECONDS, MIN_SECONDS = 22_050, 65.0, 35.0
LOOP_FIRST_BARS = (4, 8)


def read_opening(path):
    """The first `MAX_SECONDS` as a MIDI file, with its tempos and time signatures."""
    track, seconds, tick, tempos, metres = mido.MidiTrack(), 0.0, 0, [], set()
    for message in mido.MidiFile(path, clip=True):
        if (seconds := seconds + message.time) > MAX_SECONDS:
            break
        if message.type == "set_tempo":
            tempos = [*(tempos if seconds else []), round(mido.tempo2bpm(message.tempo), 2)]
        elif message.type == "time_signature":
            metres.add((message.numerator, message.denominator))
        elif not message.is_meta:
            # At the default 120 BPM, 500 ticks a beat are 1,000 a second.
            track.append(message.copy(time=round(1000 * seconds) - tick))
            tick = round(1000 * seconds)
    return mido.MidiFile(ticks_per_beat=500, tracks=[track]), set(tempos), metres or {(4, 4)}


def render_midi(midi, soundfont):
    with tempfile.TemporaryDirectory() as directory:
        midi.save(source := Path(directory, "song.mid"))
        options = f"-niq -g 0.4 -r {RATE} -T raw -O s16 -F /dev/stdout".split()
        command = ["fluidsynth", *options, soundfont, source]
        # FluidSynth renders for as long as a note is held, which can be forever.
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            pcm = process.stdout.read(4 * round(MAX_SECONDS * RATE))
            process.kill()
    return np.frombuffer(pcm, np.int16).reshape(-1, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("midi_directory", "soundfont", "output_directory"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    rows = {"songs": ["path,bpm"], "midi-loops": ["path,bpm"]}

    def write_example(name, samples, bpm):
        path = options.output_directory / name / f"{len(rows[name]):03}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, RATE)
        rows[name].append(f"{path.name},{bpm}")

    for path in sorted(options.midi_directory.rglob("*.mid", case_sensitive=False)):
        try:
            midi, tempos, metres = read_opening(path)
        except OSError, EOFError, ValueError, mido.KeySignatureError:
            continue
        if len(tempos) != 1 or metres not in ({(4, 4)}, {(3, 4)}) or midi.length < MIN_SECONDS:
            continue
        [bpm], [(beats_per_bar, _)] = tempos, metres
        if not 60 <= bpm <= 200:
            continue
        samples = render_midi(midi, options.soundfont)
        write_example("songs", samples, bpm)
        bar_length = beats_per_bar * 60 / bpm * RATE
        for bar in LOOP_FIRST_BARS:
            if (stop := round((bar + 4) * bar_length)) <= len(samples):
                write_example("midi-loops", samples[round(bar * bar_length) : stop], bpm)
    for name, lines in rows.items():
        (options.output_directory / name / "expected.csv").write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
