"""Print the table of speed and memory, with each peer timed in the same run.

    python benchmarks/speed.py DATA [--only PART...] [--keep DIRECTORY]

All parts take about half an hour, 10 GB of disk and 12 GB of memory; most of that goes into
ranking a million clips exhaustively. Run it on an idle machine.
"""

import argparse
import compileall
import tempfile
from pathlib import Path

import speed_files
import speed_library
from threadpoolctl import threadpool_limits

import earmark

PARTS = {
    "index": speed_files.measure_indexing,
    "cores": speed_files.measure_core_scaling,
    "summarize": speed_files.measure_summarizing,
    "growth": speed_files.measure_size_scaling,
    "first_run": speed_files.measure_first_run,
    "hundred_thousand": speed_library.measure_startup,
    "million": speed_library.measure_large_search,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--keep", type=Path, help="keep the large libraries here for the next run")
    options = parser.parse_args()

    # Compile bytecode as an install does, so that start-up times are representative.
    compileall.compile_dir(Path(earmark.__file__).parent, quiet=1)
    print("| Work | Measured | Target | Met |\n| --- | --- | --- | --- |")
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary_directory, threadpool_limits(1):
            is_persistent = options.keep and PARTS[name].__module__ == "speed_library"
            directory = options.keep / name if is_persistent else Path(temporary_directory)
            for row in PARTS[name](options.data.resolve(), directory.resolve()):
                met = {True: "yes", False: "no", None: ""}[row.is_met]
                print(f"| {row.workload} | {row.measurement} | {row.target} | {met} |", flush=True)


if __name__ == "__main__":
    main()
