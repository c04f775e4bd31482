"""Measures mpi4py under `roving run` against the stock MPI that MPICC belongs to.

The options and the output are those of the other benchmarks: see bench/src/lib.rs. Each sample is a fresh job, the
sides take turns, and medians are compared.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
UNITS = {"ping-pong": "µs per round trip", "task farm": "µs per task"}
# A deadline would turn the watchdog on, and its cost is not to be measured here.
SETTINGS = {"BIND": "core", "DEADLINE": "100", "ROVING_STALL_TIMEOUT": "off"}


def matches(words: str, name: str) -> bool:
    return any(word.strip().lower() in name.lower() for word in words.split(","))


def take_sample(starter: list[str], workload: str, threads: int) -> float:
    program = [sys.executable, str(HERE / "sample.py"), workload, str(threads)]
    command = [str(HERE.parents[1] / "scripts/mpirun"), "2", *starter, *program]
    job = subprocess.run(command, env=os.environ | SETTINGS, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if job.returncode != 0:
        sys.exit(f"FAILED, with status {job.returncode}: {' '.join(command)}")
    return float(job.stdout.splitlines()[-1])


def figure(value: float) -> str:
    """With at least three significant digits."""
    return f"{value:.{sum(value < bound for bound in (100, 10, 1))}f}"


def print_table(row: str, unit: str, sides: dict[str, list[float]]) -> None:
    print(f"{row} ({unit})")
    medians = [median(samples) for samples in sides.values()]
    for (name, samples), middle in zip(sides.items(), medians, strict=True):
        spread = f"({figure(min(samples))} to {figure(max(samples))})"
        print(f"  {name:<28} {figure(middle):>9} {spread:>20} {figure(middle / medians[0]):>8}x")
    print(flush=True)


def print_json(row: str, unit: str, sides: dict[str, list[float]]) -> None:
    listed = [{"name": name, "median": median(samples), "samples": samples} for name, samples in sides.items()]
    print(json.dumps({"row": row, "unit": unit, "sides": listed, "targets": []}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roving", help="the installed command")
    parser.add_argument("rows", help="only the rows whose names contain one of these words; empty for all")
    parser.add_argument("--sides", default="", help="only the sides whose names contain one of these words")
    parser.add_argument("--runs", type=int, default=5, help="samples per side")
    parser.add_argument("--json", action="store_true", help="one JSON object per row, in place of the table")
    options = parser.parse_intermixed_args()
    if options.runs < 1:
        parser.error("--runs takes a number above zero")

    starters = {"roving run": [options.roving, "run"], "stock": []}
    for threads in (64, 1):
        for workload, unit in UNITS.items():
            row = f"Python on {os.environ['MPICC']}: {workload} of {'one thread' if threads == 1 else '64 threads'}"
            if not matches(options.rows, row):
                continue
            sides: dict[str, list[float]] = {name: [] for name in starters if matches(options.sides, name)}
            for _ in range(options.runs):
                for name, samples in sides.items():
                    samples.append(take_sample(starters[name], workload, threads))
            (print_json if options.json else print_table)(row, unit, sides)


main()
