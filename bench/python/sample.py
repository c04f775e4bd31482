"""Usage: sample.py WORKLOAD THREADS, on two ranks. Checks the workload's results, and prints the µs that a step took.

The stock MPI and Roving can differ a hundredfold, so a thread takes steps for a fixed time, and they are counted.
"""

import hashlib
import sys
import threading
import time
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
WARM_UP_SECONDS = 0.2
SECONDS = 2.0
STOP = -1


def ping_pong(tag: int, end: float) -> int:
    """A thread bounces a counter in a buffer off the same thread of rank 1. A step is a round trip."""
    word, steps = array("q", [0]), 0
    if WORLD.rank == 1:
        while True:
            WORLD.Recv(word, 0, tag)
            if word[0] == STOP:
                return 0
            word[0] += tag + 1
            WORLD.Send(word, 0, tag)
    while time.monotonic() < end:
        WORLD.Send(word, 1, tag)
        WORLD.Recv(word, 1, tag)
        steps += 1
    WORLD.Send(array("q", [STOP]), 1, tag)
    assert word[0] == steps * (tag + 1)
    return steps


def digest(task: int) -> bytes:
    """From 16 to 256 KiB of hashing."""
    return hashlib.sha256(bytes([task]) * (task + 1) * 16384).digest()


TASKS = 16
DIGESTS = [digest(task) for task in range(TASKS)]


def task_farm(tag: int, end: float) -> int:
    """A thread sends pickled tasks to a thread of rank 1, which computes while others wait. A step is a task."""
    steps = 0
    if WORLD.rank == 1:
        while (request := WORLD.recv(source=0, tag=tag)) is not None:
            WORLD.send({"digest": digest(request["task"])}, 0, tag)
        return 0
    while time.monotonic() < end:
        task = (tag + steps) % TASKS
        WORLD.send({"task": task}, 1, tag)
        assert WORLD.recv(source=1, tag=tag) == {"digest": DIGESTS[task]}
        steps += 1
    WORLD.send(None, 1, tag)
    return steps


def seconds_per_step(workload: Callable[[int, float], int], threads: int, seconds: float) -> float:
    """The clock starts when both ranks have all their threads. Only rank 0's result means anything."""
    start = 0.0

    def begin() -> None:
        nonlocal start
        WORLD.Barrier()
        start = time.monotonic()

    ready = threading.Barrier(threads, begin)

    def take_part(tag: int) -> int:
        ready.wait()
        try:
            return workload(tag, start + seconds)
        except AssertionError:
            print(f"thread {tag} has a wrong result", file=sys.stderr, flush=True)
            WORLD.Abort(1)

    if threads == 1:
        steps = take_part(0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            steps = sum(pool.map(take_part, range(threads)))
    return (time.monotonic() - start) / max(steps, 1)


def main() -> None:
    workload, threads = {"ping-pong": ping_pong, "task farm": task_farm}[sys.argv[1]], int(sys.argv[2])
    seconds_per_step(workload, threads, WARM_UP_SECONDS)
    sample = seconds_per_step(workload, threads, SECONDS)
    if WORLD.rank == 0:
        print(sample * 1e6)


main()
