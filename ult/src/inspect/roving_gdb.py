"""Roving's extension for gdb: `roving ults`, `roving bt`, and a `gcore` that keeps the ULTs' stacks.

It only reads the process, by the table of debugger.rs. That file also embeds this one in three single quotes.
"""

from __future__ import annotations

import bisect
import contextlib
import fnmatch
import functools
import itertools
import math
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import gdb
import gdb.unwinder

VERSION = 1
# Up to this many ULTs each get a backtrace. More are folded, into at most so many for each kind of wait.
MOST_UNFOLDED = 16
MOST_FOLDS = 32
# A ULT that is asked for alone shows all its frames.
MOST_FRAMES = 256
PAGE = 4096
RED_ZONE = 128
# What the words of a saved context are: on x86-64 under the jump switch, and under corosensei by processor.
JUMP_REGISTERS = ("rsp", "rip", "rbp", "rbx")
PORTABLE_REGISTERS = {"i386:x86-64": ("rsp", "rip", "rbp"), "aarch64": ("sp", "pc", "x29", "x30")}
# The handles of MPICH and of the standard ABI, and the symbols of Open MPI.
COMMUNICATORS: dict[int | str, str] = {
    **dict.fromkeys((0x44000000, 0x101, "ompi_mpi_comm_world"), "MPI_COMM_WORLD"),
    **dict.fromkeys((0x44000001, 0x102, "ompi_mpi_comm_self"), "MPI_COMM_SELF"),
}
LOST_STACK = """\
This core lacks the ULT's stack. gdb's own gcore drops the rest of a mapping at the first guard region in it.
Take the core with `gcore` in a gdb that has this extension loaded, or run the program with ROVING_GUARD=mprotect."""


# ---- Reading the process ----


def read(address: int, length: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, length))


def words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}Q", read(address, 8 * count))


def word(address: int) -> int:
    return words(address, 1)[0]


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def run(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def links(chain: int) -> Iterator[int]:
    seen = set()
    while (chain := word(chain)) and chain not in seen:
        seen.add(chain)
        yield chain


def escape(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Layout(dict[str, int]):
    """The table of one copy of the runtime."""

    def __init__(self, start: int, end: int) -> None:
        for name, value in struct.iter_unpack("<24sQ", read(start, end - start)):
            self[name.rstrip(b"\0").decode()] = value
        if self["version"] != VERSION:
            raise gdb.GdbError("This extension is from another release of Roving than the program is.")

    def text(self, address: int) -> str:
        pair, length = words(address, 2), self["length_word"]
        return read(pair[1 - length], min(pair[length], 4096)).decode(errors="replace") if pair[length] else ""


class Worker:
    def __init__(self, layout: Layout, entry: int) -> None:
        worker = word(entry + layout["entry.worker"])
        self.number = word(entry + layout["entry.number"])
        self.lwp = int.from_bytes(read(entry + layout["entry.thread"], 4), "little")
        self.os_stack = word(entry + layout["entry.os_stack"])
        self.running = word(worker + layout["worker.running"])
        self.runner = word(worker + layout["worker.runner"])
        self.scheduler = word(worker + layout["worker.scheduler"])

    def select(self) -> bool:
        """Switches to its thread, if gdb knows that."""
        for thread in gdb.selected_inferior().threads():
            if thread.ptid[1] == self.lwp:
                thread.switch()
                return True
        return False


class Ult:
    def __init__(self, layout: Layout, address: int, descriptor: bytes) -> None:
        def field(name: str, form: str = "Q") -> tuple[int, ...]:
            return struct.unpack_from(form, descriptor, layout[name])

        self.layout, self.id = layout, address
        self.context, self.details = field("ult.context", "4Q"), field("ult.wait_details", "3Q")
        (self.label,), (worker,) = field("ult.name"), field("ult.worker", "I")
        self.worker = None if worker == layout["no_worker"] else worker
        # A ULT that has been woken keeps its record until it runs.
        is_waiting = descriptor[layout["ult.is_blocked"]] or descriptor[layout["ult.is_inside_wait"]]
        self.wait = field("ult.wait_kind")[0] if is_waiting else 0
        stack_kind = descriptor[layout["ult.stack_kind"]]
        self.is_stackless = stack_kind == layout["stackless"]
        has_stack = self.worker is not None and stack_kind != layout["os_stack"] and not self.is_stackless
        (bottom,), (size,) = field("ult.stack_bottom"), field("ult.stack_size")
        # Empty on an OS thread's own stack.
        self.stack = range(bottom, bottom + size) if has_stack else range(0)

    @functools.cached_property
    def name(self) -> str:
        return self.layout.text(self.label + self.layout["name.text"]) if self.label else ""

    def __str__(self) -> str:
        return f'ULT "{escape(self.name)}"' if self.name else f"ULT {self.id:#x}"

    def saved_registers(self) -> dict[str, int]:
        """Where it resumes. The stack pointer comes first, and then the instruction pointer."""
        if self.context[2] != self.layout["registers_on_stack"]:
            return dict(zip(JUMP_REGISTERS, self.context, strict=True))
        names = PORTABLE_REGISTERS[gdb.selected_inferior().architecture().name()]
        return dict(zip(names, words(self.context[3], len(names)), strict=True))


class Census:
    """The workers and ULTs of every copy of the runtime. Beside the interposer, libabt's copy has none."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.units: dict[int, Ult] = {}
        tables = set(re.findall(r"(0x\w+) - (0x\w+) is roving_layout\b", run("info files")))
        self.has_runtime = bool(tables)
        for start, end in tables:
            self.add(Layout(int(start, 16), int(end, 16)))
        self.running = {worker.running: worker for worker in self.workers}
        self.runners = {worker.runner: worker for worker in self.workers}
        schedulers = {worker.scheduler for worker in self.workers}
        self.ults = [self.units[address] for address in sorted(self.units.keys() - schedulers)]
        self.kinds: dict[int, tuple[str, int, bool]] = {}

    def add(self, layout: Layout) -> None:
        self.workers += [Worker(layout, entry) for entry in links(layout["workers"])]
        size = layout["ult_size"]
        for link in links(layout["slabs"]):
            base = word(link + layout["slab.first_ult"])
            slab = read(base, size * layout["slab_slots"])
            for start in range(0, len(slab), size):
                if not struct.unpack_from("Q", slab, start + layout["ult.state"])[0] & layout["done"]:
                    self.units[base + start] = Ult(layout, base + start, slab[start : start + size])

    def choose(self, pattern: str) -> list[Ult]:
        """The ULTs with that name or id, or else those whose names fit it as a shell's pattern."""
        if pattern in ("", "all"):
            return self.ults
        if len(pattern) > 1 and pattern[0] == pattern[-1] == '"':
            pattern = pattern[1:-1]
        chosen = [ult for ult in self.ults if pattern in (escape(ult.name), hex(ult.id))]
        chosen = chosen or [ult for ult in self.ults if fnmatch.fnmatchcase(escape(ult.name), pattern)]
        if not chosen:
            raise gdb.GdbError(f"No ULT has the name or id {pattern}. `roving ults` lists them.")
        return chosen

    def worker_of(self, ult: Ult) -> int | None:
        return self.running[ult.id].number if ult.id in self.running else ult.worker

    def state(self, ult: Ult) -> str:
        if ult.wait:
            return f"{'polling' if ult.id in self.running else 'waiting'} for {self.explain(ult)}"
        if ult.id in self.running:
            return "running"
        if not self.workers:
            return "on an OS thread of its own"
        if ult.worker is None:
            return "not started"
        if ult.id in self.runners:
            return f"running {self.units.get(self.runners[ult.id].running, 'another ULT')}"
        return "ready"

    def kind(self, ult: Ult) -> tuple[str, int, bool]:
        """The name and class of its wait, and whether that is a label of the program's."""
        layout, kind = ult.layout, ult.wait
        if kind not in self.kinds:
            describe = layout["kind.describe"]
            is_label = word(kind + describe) == word(layout["labelled_kind"] + describe)
            name = escape(layout.text(kind + layout["kind.name"]))
            self.kinds[kind] = name, read(kind + layout["kind.class"], 1)[0], is_label
        return self.kinds[kind]

    def explain(self, ult: Ult) -> str:
        (name, wait_class, is_label), layout, (first, second, third) = self.kind(ult), ult.layout, ult.details
        if wait_class == layout["join"]:
            return f"the end of {self.units.get(first, f'ULT {first:#x}')}"
        if wait_class in (layout["mutex"], layout["rwlock"]):
            # The lock may have been freed, if its waiter is just leaving.
            with contextlib.suppress(gdb.MemoryError):
                if wait_class == layout["rwlock"] or read(third, 1)[0] & 1:
                    holder = self.units.get(word(second) & layout["holder_mask"])
                    return f"{name} {first:#x}" + (f", held by {holder}" if holder else "")
            return f"{name} {first:#x}"
        if wait_class in (layout["send"], layout["receive"]):
            envelope = signed(first, 32), signed(second, 32)
            peer, tag = ("any" if part < 0 and wait_class == layout["receive"] else part for part in envelope)
            return f"{name} peer {peer}, tag {tag}, on {communicator(third)}"
        if wait_class == layout["collective"] or (name.startswith("MPI_") and third and not first and not second):
            return f"{name} on {communicator(third)}"
        if name == "descriptor" and not is_label:
            return f"{name} {first}, to " + " or ".join(["read"] * bool(second) + ["write"] * bool(third))
        if is_label:
            return f"{name} ({', '.join(str(signed(n, 64)) for n in ult.details[1 : 1 + first])})" if first else name
        if second or third:
            return f"{name} ({first:#x}, {second:#x}, {third:#x})"
        return f"{name} {first:#x}" if first else name

    def heading(self, ult: Ult) -> str:
        worker = self.worker_of(ult)
        identity, place = f" ({ult.id:#x})" if ult.name else "", "" if worker is None else f" on worker {worker}"
        return f"{ult}{identity}{place}: {self.state(ult)}"


@functools.cache
def communicator(handle: int) -> str:
    # An integer handle may be negative, and its sign says nothing.
    handle = handle & 0xFFFFFFFF if handle >> 63 else handle
    symbol = run(f"info symbol {handle:#x}").split(" in section")[0]
    return COMMUNICATORS.get(handle) or COMMUNICATORS.get(symbol) or f"communicator {handle:#x}"


# ---- Backtraces ----


class Frame(NamedTuple):
    sp: int
    pc: int
    # Whether `pc` is a return address that the stack holds.
    is_on_stack: bool


def frames(most: float = MOST_FRAMES) -> Iterator[Frame]:
    """Those of the selected thread, as `backtrace` numbers them."""
    frame: gdb.Frame | None = gdb.newest_frame()
    with contextlib.suppress(gdb.error):
        while frame is not None and frame.level() < most:
            yield Frame(int(frame.read_register("sp")), frame.pc(), frame.type() == gdb.NORMAL_FRAME)
            frame = frame.older()


@contextlib.contextmanager
def selection_kept() -> Iterator[None]:
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        yield
    finally:
        thread.switch()
        run(f"select-frame level {level}")


class Graft(gdb.unwinder.Unwinder):
    """Tells gdb that a suspended ULT called the selected thread's innermost function. So no register is written."""

    class Id(NamedTuple):
        sp: gdb.Value
        pc: gdb.Value

    def __init__(self) -> None:
        super().__init__("roving")
        self.enabled = False
        self.registers: dict[str, int] = {}
        self.level = 0

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if pending_frame.level() > self.level:
            return None
        values = {
            name: gdb.Value(value.to_bytes(8, "little"), pending_frame.read_register(name).type)
            for name, value in self.registers.items()
        }
        # gdb takes a caller that lies below its callee for a sign of a corrupt stack.
        identity: Any = self.Id(next(iter(values.values())) - 16, pending_frame.read_register("pc"))
        caller = pending_frame.create_unwind_info(identity)
        # On aarch64, gdb needs the thread's masks to strip the signatures from return addresses.
        for register in pending_frame.architecture().registers():
            if register.name.startswith("pauth_"):
                values[register.name] = pending_frame.read_register(register.name)
        for name, value in values.items():
            caller.add_saved_register(name, value)
        return caller

    @contextlib.contextmanager
    def of(self, registers: dict[str, int]) -> Iterator[int]:
        """Gives the number of the ULT's first frame."""
        frame = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older() or frame
        # gdb looks for no caller of `main`, unless it is told to.
        is_in_main = frame.older() is None and not gdb.parameter("backtrace past-main")
        self.registers, self.level, self.enabled = registers, frame.level(), True
        try:
            if is_in_main:
                run("set backtrace past-main on")
            gdb.invalidate_cached_frames()
            yield self.level + 1
        finally:
            self.enabled = False
            if is_in_main:
                run("set backtrace past-main off")
            gdb.invalidate_cached_frames()


class Fold:
    """ULTs whose stacks hold the same return addresses in the same places. That is quicker to see than to unwind."""

    def __init__(self, members: list[Ult], text: str, trace: list[Frame]) -> None:
        self.members, self.text, self.pc = members, text, trace[0].pc if trace else 0
        self.marks: dict[int, bytes] = {}
        self.length = trace[-1].sp - trace[0].sp if trace else 0
        stack = read(trace[0].sp, self.length) if self.length else b""
        for frame in trace:
            # The top bytes may be a signature.
            mark = frame.pc.to_bytes(8, "little")[:6]
            if frame.is_on_stack and (place := stack.rfind(mark, 0, frame.sp - trace[0].sp)) >= 0:
                self.marks[place] = mark

    def fits(self, sp: int, pc: int, top: int) -> bool:
        if pc != self.pc or sp + self.length > top:
            return False
        stack = read(sp, self.length) if self.length else b""
        return all(stack.startswith(mark, place) for place, mark in self.marks.items())


class Stacks:
    """Where each ULT stands. It selects other threads, so its user must keep the selection."""

    def __init__(self, census: Census, is_full: bool = False, most_frames: float = MOST_FRAMES) -> None:
        self.census, self.is_full, self.most_frames = census, is_full, most_frames
        self.is_core = getattr(gdb.selected_inferior().connection, "type", "") == "core"
        owners = sorted((ult for ult in census.units.values() if ult.stack), key=lambda ult: ult.stack.start)
        bottoms = [ult.stack.start for ult in owners]
        # In the middle of a switch, the ULT that a worker calls running is not the one whose stack it is on.
        self.on_thread: dict[int, tuple[Worker, int]] = {}
        for worker in filter(Worker.select, census.workers):
            nearest = ((owners[bisect.bisect(bottoms, frame.sp) - 1], frame.sp) for frame in frames() if owners)
            owner, sp = next(((ult.id, sp) for ult, sp in nearest if sp in ult.stack), (worker.os_stack, 0))
            self.on_thread[owner] = worker, sp
            if worker.running in census.units and census.units[worker.running].is_stackless:
                self.on_thread[worker.running] = worker, sp

    def pointer_of(self, ult: Ult) -> int:
        """The stack pointer of a ULT that has a stack of its own, or zero if that is not known."""
        with contextlib.suppress(gdb.MemoryError):
            sp = self.on_thread[ult.id][1] if ult.id in self.on_thread else next(iter(ult.saved_registers().values()))
            return sp if sp in ult.stack else 0
        return 0

    def is_lost(self, ult: Ult) -> bool:
        """A stack's first frames lie within a page of its top."""
        with contextlib.suppress(gdb.MemoryError):
            return self.is_core and bool(ult.stack) and read(ult.stack.stop - PAGE, PAGE) == bytes(PAGE)
        return True

    def take(self, ult: Ult) -> tuple[str, list[Frame]]:
        """Its backtrace, with the frames if it is suspended."""
        if not self.census.workers:
            return "`thread apply all bt` shows its thread.", []
        if self.is_lost(ult):
            return LOST_STACK, []
        if ult.id in self.on_thread:
            worker = self.on_thread[ult.id][0]
            worker.select()
            return self.render(self.census.units[worker.runner].stack if ult.is_stackless else ult.stack, 0)[0], []
        if ult.worker is None:
            return "It has no stack yet.", []
        if ult.stack and not self.pointer_of(ult):
            return "It is just starting, or gdb cannot see its thread.", []
        with GRAFT.of(ult.saved_registers()) as first:
            return self.render(ult.stack, first)

    def render(self, stack: range, first: int) -> tuple[str, list[Frame]]:
        trace: list[Frame] = []
        for frame in itertools.islice(frames(self.most_frames), first, None):
            # Beyond a stack's first frame lies a null address, or the stack that once resumed it.
            if not frame.pc or (trace and trace[-1].sp in stack and frame.sp not in stack):
                break
            trace.append(frame)
        text = run(f"backtrace -no-filters {'-full' if self.is_full else ''} {first + len(trace)}")
        entries = re.split(r"^#\d+ +", re.sub(r"\(More stack frames follow.*", "", text), flags=re.MULTILINE)
        text = "".join(f"#{number:<2} {entry}" for number, entry in enumerate(entries[1 + first :])).rstrip()
        # corosensei's first frame poses as a signal's.
        text = re.sub(r"\n#\d+ +<signal handler called>(\nNo .*)?\Z", "", text)
        if first + len(trace) == self.most_frames:
            text += "\n(More frames follow. Ask for this ULT alone to see them.)"
        return text, trace

    def fold(self, ults: list[Ult]) -> list[Fold]:
        """Groups ULTs by kind of wait and backtrace, the rarest first."""
        by_stack: dict[int, list[Fold]] = {}
        by_text: dict[tuple[int, int, str], Fold] = {}
        for ult in ults:
            if ult.id in self.on_thread or self.is_lost(ult) or not self.pointer_of(ult):
                text = self.take(ult)[0]
            else:
                sp, pc, *_ = ult.saved_registers().values()
                alike = by_stack.setdefault(ult.wait, [])
                if fold := next((fold for fold in alike if fold.fits(sp, pc, ult.stack.stop)), None):
                    fold.members.append(ult)
                    continue
                if len(alike) < MOST_FOLDS:
                    alike.append(Fold([ult], *self.take(ult)))
                    continue
                text = "These have too many different backtraces to show. Choose among them by name or id."
            key = ult.wait, ult.id if ult.id in self.on_thread else 0, text
            by_text.setdefault(key, Fold([], text, [])).members.append(ult)
        return sorted(itertools.chain(by_text.values(), *by_stack.values()), key=lambda fold: len(fold.members))


# ---- Cores ----


def segments_of(core: int) -> list[tuple[int, int, int]]:
    """The address, length and place in the file of each piece of memory in an ELF core."""
    programs, sections, size, count = struct.unpack("<32xQQ6xHH", os.pread(core, 58, 0))
    if count == 0xFFFF:
        # The true count is then in the first section header.
        (count,) = struct.unpack("<I", os.pread(core, 4, sections + 44))
    headers = os.pread(core, size * count, programs)
    fields = (struct.unpack_from("<I4xQQ8xQ", headers, size * index) for index in range(count))
    return sorted((address, length, place) for kind, place, address, length in fields if kind == 1 and length)


def add_stacks(path: str, census: Census) -> list[range]:
    """Writes the used part of each stack into the hole that gdb has left for it. Returns the segments with stacks."""
    stacks, mended = Stacks(census), set()
    with open(path, "r+b") as core:
        segments = segments_of(core.fileno())
        starts = [segment[0] for segment in segments]
        for ult in filter(lambda ult: ult.stack, census.units.values()):
            address, length, place = segments[bisect.bisect(starts, ult.stack.stop - 1) - 1]
            mended.add(range(address, address + length))
            start = max(address, ult.stack.start, stacks.pointer_of(ult) - RED_ZONE)
            for page in range(start & -PAGE, min(ult.stack.stop, address + length), PAGE):
                with contextlib.suppress(gdb.MemoryError):
                    if (content := read(page, PAGE)) != bytes(PAGE):
                        os.pwrite(core.fileno(), content, place + page - address)
    return list(mended)


# ---- Commands ----


def take_census() -> Census:
    if gdb.selected_thread() is None:
        raise gdb.GdbError("There is no process. Run the program, attach to it, or open a core.")
    communicator.cache_clear()
    census = Census()
    if not census.has_runtime:
        raise gdb.GdbError("The process has not loaded Roving, or gdb cannot find the file that has it.")
    return census


class Ults(gdb.Command):
    """List the ULTs, each with its id, worker, name and wait.
    Usage: roving ults [NAME | ID | PATTERN]
    A pattern has the shell's wildcards, as in `roving ults cell *`."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        census = take_census()
        ults = census.choose(argument.strip())
        names = [escape(ult.name) or "-" for ult in ults]
        width = min(max(map(len, ["Name", *names])), 32)
        gdb.write(f"{'Id':<16}Worker  {'Name':<{width}}  State\n")
        for ult, name in zip(ults, names, strict=True):
            worker = census.worker_of(ult)
            gdb.write(f"{ult.id:<#15x} {'-' if worker is None else worker:<8}{name:<{width}}  {census.state(ult)}\n")
        gdb.write(f"ULTs: {len(ults)} of {len(census.ults)}. Workers: {len(census.workers)}.\n")


class Backtrace(gdb.Command):
    """Print the backtraces of ULTs, whether they are running or not.
    Usage: roving bt [full] [NAME | ID | PATTERN | all]
    `full` adds the local variables. Among more than 16 ULTs, those with the same backtrace share one entry.
    Put a name in double quotes if it is `all`, or has `full` as its first or last word."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        pattern, is_full = re.subn(r"^-?full(\s+|$)|\s+-?full$", "", argument.strip(), count=1)
        census = take_census()
        ults = census.choose(pattern)
        with selection_kept():
            stacks = Stacks(census, bool(is_full), MOST_FRAMES if len(ults) > 1 else math.inf)
            is_crowd = len(ults) > MOST_UNFOLDED
            folds = stacks.fold(ults) if is_crowd else [Fold([ult], stacks.take(ult)[0], []) for ult in ults]
        for fold in folds:
            many = f"{len(fold.members)} like " if len(fold.members) > 1 else ""
            gdb.write(f"{many}{census.heading(fold.members[0])}\n{fold.text}\n\n")


class Gcore(gdb.Command):
    """Save a core file, with the stacks of Roving's ULTs.
    Usage: gcore [FILENAME]
    This runs `generate-core-file`, and then adds the stacks that it has lost under guard regions."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        try:
            said = run(f"generate-core-file {argument}")
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        mended: list[range] = []
        try:
            if (census := Census()).workers:
                with selection_kept():
                    mended = add_stacks(os.path.expanduser(argument) or f"core.{gdb.selected_inferior().pid}", census)
        except (gdb.error, gdb.GdbError, OSError) as error:
            said += f"The core may lack the ULTs' stacks: {error}"
        for line in said.splitlines():
            warning = re.search(r"Memory read failed .* at (0x\w+)", line)
            if line and not (warning and any(int(warning[1], 16) in segment for segment in mended)):
                gdb.write(f"{line}\n")


GRAFT = Graft()
gdb.unwinder.register_unwinder(None, GRAFT, replace=True)


class Prefix(gdb.Command):
    """Look at the user-level threads (ULTs) of a program that uses Roving."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        gdb.execute("help roving")


Prefix("roving", gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)
Ults("roving ults", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)
Backtrace("roving bt", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)
Gcore("gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)
