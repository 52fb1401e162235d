"""Measure the precision and the coverage of the categories on labelled clips.

    python benchmarks/categories.py DATA [--model clap] [--check]

DATA holds `clips/SET/labels.csv`. A clip's first category is correct if `EXPECTED` lists it, or its
group, for the clip's label. Coverage is the fraction of clips that get a category at all.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import earmark
from earmark.fileio.paths import make_absolute
from earmark.similarity.semantic.taxonomy import load_taxonomy

#: Model-written: the categories that fit each label. Clips with other labels are not scored.
EXPECTED = {
    "esc10": {
        "baby_cry": "baby|crying", "chainsaw": "chainsaw", "clock_tick": "clock", "dog_bark": "dog",
        "fire_crackling": "fire", "helicopter": "helicopter", "person_sneeze": "sneeze",
        "rain": "rain", "rooster": "rooster|chicken", "sea_waves": "waves",
    },
    "drums": {
        "clap": "clap", "cowbell": "cowbell", "crash": "cymbal", "hat_closed": "hi-hat",
        "hat_open": "hi-hat", "kick": "kick", "ride": "cymbal", "snare": "snare",
        "stick": "rimshot|woodblock", "tom": "tom",
    },
    "digits": dict.fromkeys("0123456789", "speech"),
    "foley": {
        "ambience_forest": "forest|songbird", "ambience_urban": "city|traffic",
        "animals_dog": "dog", "animals_horse": "horse", "cloth_movement": "cloth",
        "birds_fowl": "chicken|rooster|duck", "creatures_humanoid": "creature",
        "creatures_monster": "creature", "doors_glass": "door|creak|knock|lock",
        "doors_hardware": "door|lock", "doors_metal": "door|creak|knock|lock",
        "doors_sliding": "door", "doors_wood": "door|creak|knock|lock", "drawers_wood": "drawer",
        "fight_impact": "punch|thud", "footsteps_human": "footsteps", "glass_break": "glass break",
        "gore_bone": "crack|squelch", "human_breath": "breath", "machines_fan": "fan|room tone",
        "machines_hvac": "fan|room tone", "mechanical_lock": "lock", "mechanical_switch": "switch",
        "metal_friction": "scrape|creak", "metal_impact": "metal impact", "objects_book": "paper",
        "objects_coin": "coins", "paper_handle": "paper", "swooshes_whoosh": "whoosh",
        "tools_power": "drill|chainsaw", "trains_subway": "train", "vehicles_door": "car door|door",
        "user_interface_alert": "interface|beep", "user_interface_click": "interface|switch",
        "vehicles_car": "car|engine|car horn", "voices_efforts": "grunt", "voices_laugh": "laugh",
        "voices_scream": "scream|shout", "voices_whisper": "whisper", "weapons_sword": "sword",
        "water_flow": "stream|faucet|pouring", "water_plumbing": "faucet|toilet",
        "wind_vegetation": "wind|leaves", "wood_friction": "scrape|creak",
    },
}  # fmt: skip
#: The minimum precision and coverage for `--check`.
THRESHOLDS = {"esc10": (0.70, 0.30), "drums": (0.86, 0.70)}


def score_categories(directory: Path, model: str | None) -> tuple[int, float, float]:
    """Return the clip count, the precision and the coverage of one set."""
    expected = EXPECTED[directory.name]
    with (directory / "labels.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] in expected]
    labels = {make_absolute(directory / row["path"]): row["label"] for row in rows}
    with tempfile.TemporaryDirectory() as scratch, earmark.Library(scratch, jobs=1) as library:
        if model:
            library.set_model(model)
        library.index(*labels)
        hits = library.search(within=directory, top=len(labels))
    outcomes = []
    for hit in hits:
        if hit.categories:
            names = expected[labels[hit.path]].split("|")
            groups = [load_taxonomy()[name].group for name in names]
            outcomes.append(hit.categories[0].name in names + groups)
    return len(labels), sum(outcomes) / max(1, len(outcomes)), len(outcomes) / len(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the categories on labelled clips.")
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--check", action="store_true", help="fail below the thresholds")
    arguments = parser.parse_args()
    failures = []
    for name in THRESHOLDS if arguments.check else EXPECTED:
        directory = arguments.data_directory / "clips" / name
        count, precision, coverage = score_categories(directory, arguments.model)
        print(f"{name:8}{count:5} clips  precision {precision:.3f}  coverage {coverage:.3f}")
        if arguments.check and (precision < THRESHOLDS[name][0] or coverage < THRESHOLDS[name][1]):
            failures.append(f"{name}: below {THRESHOLDS[name]}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
