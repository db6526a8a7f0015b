# SPDX-License-Identifier: BSD-2-Clause
"""What the benchmarks of this folder share: their arguments, and how they get what they need."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[3]
TWO_HOSTS = TOP / "prov/comp/test/beds/two-hosts"
UNSHAPED = "none"
# Only to choose how much to send and to compute, and where the unshaped link goes on a plot.
UNSHAPED_GBIT = 60
CHUNK_MAX = 1 << 18
SIZE_MAX = 1 << 28


def gigabits(rate: str) -> float:
    if rate == UNSHAPED:
        return UNSHAPED_GBIT
    return float(rate[:-4]) / (1000 if rate.endswith("mbit") else 1)


def rate_argument(text: str) -> str:
    rate = text.strip().lower()
    if not re.fullmatch(rf"{UNSHAPED}|\d+(\.\d+)?[mg]bit", rate) or not gigabits(rate):
        raise argparse.ArgumentTypeError(f"'{text}' is not a rate such as 10gbit, or {UNSHAPED}")
    return rate


def size_argument(text: str) -> int:
    match = re.fullmatch(r"(\d+) ?([km]?)(i?b)?", text.strip().lower())
    size = int(match[1]) << {"": 0, "k": 10, "m": 20}[match[2]] if match else 0
    if not 0 < size <= SIZE_MAX:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size from 1 to 256M, such as 64k")
    return size


def file_argument(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_file() or not path.stat().st_size:
        raise argparse.ArgumentTypeError(f"'{text}' is not a file with something in it")
    return path


def payloads_for(parser: argparse.ArgumentParser, files: list[Path], size: int) -> list[Path]:
    """Return the given files or, with none, the default payloads."""
    files = files or [Path(line) for line in output_of(HERE / "payloads").splitlines()]
    # A file is repeated to fill the messages, and a codec would find repeats within one chunk.
    least = min(size, CHUNK_MAX)
    for file in files:
        if file.stat().st_size < least:
            parser.error(f"'{file}' is too short; it needs {least} bytes, or a smaller --size")
    return files


def two_cpus(parser: argparse.ArgumentParser) -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        parser.error("two cores are needed")
    return cpus


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    """Run a command that explains its own failure, and end the script if it fails."""
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{Path(command[0]).name} failed")
    return done.stdout


def install(script: str) -> str:
    """Run shell commands with the functions that the suites install by, and return the output."""
    return output_of("bash", "-ec", f'. "$0"; {script}', TOP / "util/lib/install.sh").strip()
