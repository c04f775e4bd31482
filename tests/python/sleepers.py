"""Rank 0's threads wait in several kinds of call, and rank 1 answers them only once all but a few sleep.

Unless the threads share the poller, too few sleep, and the job meets its deadline. The argument `collectives` adds
those to the calls.
"""

import os
import sys
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
# The stock MPICH spins in all of these, but the stock Open MPI only in the wait for a window.
KINDS = ["Recv", "Wait", "recv", "ssend", "Win.Wait"] + (["Bcast"] if "collectives" in sys.argv else [])
# One thread for each CPU may stay awake, so each kind has more than that.
CPUS = len(os.sched_getaffinity(0))
LANES = len(KINDS) * (CPUS + 2)

comms = [WORLD.Dup() for _ in range(LANES)]
windows = {lane: MPI.Win.Allocate(4, comm=WORLD) for lane in range(LANES) if KINDS[lane % len(KINDS)] == "Win.Wait"}
peer = WORLD.group.Incl([1 - WORLD.rank])
thread_ids: list[int] = []


def take_part(lane: int) -> None:
    comm, kind = comms[lane], KINDS[lane % len(KINDS)]
    sender = 0 if kind == "ssend" else 1
    word = array("i", [lane if comm.rank == sender else -1])
    thread_ids.append(threading.get_native_id())
    if kind == "Bcast":
        comm.Bcast(word, sender)
    elif kind == "Win.Wait":
        window = windows[lane]
        if comm.rank == sender:
            window.Start(peer)
            window.Put(word, 1 - sender)
            window.Complete()
        else:
            window.Post(peer)
            window.Wait()
            word = array("i", window.tomemory().tobytes())
    elif kind in ("recv", "ssend"):
        if comm.rank == sender:
            comm.ssend(word, 1 - sender)
        else:
            word = comm.recv(source=sender)
    elif comm.rank == sender:
        comm.Ssend(word, 1 - sender)
    elif kind == "Wait":
        comm.Irecv(word, sender).Wait()
    else:
        comm.Recv(word, sender)
    assert word[0] == lane


def sleepers() -> set[tuple[int, str]]:
    """The threads that sleep now, each with how often it has gone to sleep."""
    found = set()
    for thread in list(thread_ids):
        lines = Path(f"/proc/self/task/{thread}/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        if status["State"].split()[0] == "S":
            found.add((thread, status["voluntary_ctxt_switches"]))
    return found


def await_sleepers(least: int) -> None:
    """Returns once so many threads have slept through the same 30 ms of polling.

    That is CPU time, since threads that fight for a lock also sleep while a busy machine keeps its holder waiting.
    """
    before: set[tuple[int, str]] = set()
    while len(before & (now := sleepers())) < least:
        before, end = now, time.process_time() + 0.03
        while time.process_time() < end:
            time.sleep(0.02)


if WORLD.rank == 0:
    with ThreadPoolExecutor(LANES) as pool:
        results = pool.map(take_part, range(LANES))
        await_sleepers(LANES - CPUS)
        WORLD.send("go", 1)
        list(results)
else:
    WORLD.recv(source=0)
    for lane in reversed(range(LANES)):
        take_part(lane)
for window in windows.values():
    window.Free()
