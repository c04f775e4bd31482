//! Every MPI row, with its sides and its targets. A row's name starts with its MPI and its group.

use roving_bench::{Row, Side};

use roving_bench::job::{job, job_of};

/// Where `make bench-mpi-c` puts the `roving` command and, in a folder for each MPI, the programs of bench/c/mpi.
const PREFIX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/mpi-bench");

const PER_MESSAGE: &str = "µs per message";
const PER_ROUND_TRIP: &str = "µs per round trip";
const PER_REDUCTION: &str = "µs per reduction";
const PER_STEP: &str = "µs per block and step";
const ADDED: &str = "time of the call over that of the stock one";

fn compiler() -> &'static str {
    let path = env!("MPICC");
    path.rsplit('/').next().unwrap_or(path)
}

fn row(group: &str, name: &str, unit: &'static str) -> Row {
    let mpi = match compiler() {
        "mpicc.openmpi" => "Open MPI",
        "mpicc.mpich" => "MPICH",
        _ => "MPI",
    };
    Row::new(format!("{mpi} {group}: {name}"), unit)
}

/// The C program that knows nothing of Roving, on the stock MPI.
fn stock(name: &str, arguments: &str) -> Side {
    job_of(format!("{PREFIX}/{}/plain", compiler()), name, 2, arguments)
}

/// A C program, `plain` or `ults`, under `roving run` or `roving exec`.
fn interposed(name: &str, launcher: &str, program: &str, arguments: &str) -> Side {
    let program = format!("{PREFIX}/{}/{program}", compiler());
    job_of(format!("{PREFIX}/bin/roving"), name, 2, launcher)
        .args([program.as_str()])
        .args(arguments.split_whitespace())
}

fn rust(name: &str, arguments: &str) -> Side {
    job(name, 2, arguments)
}

fn c(name: &str, arguments: &str) -> Side {
    interposed(name, "run", "ults", arguments)
}

/// Adds the sides of Rust and C, and their target against the best side whose name starts with `baseline`.
fn ours(row: Row, arguments: &str, target: f64, baseline: &str) -> Row {
    let row = row.side(rust("Rust", arguments)).side(c("C", arguments));
    row.within("Rust", target, baseline).within("C", target, baseline)
}

fn with_forms(row: Row, arguments: &str, forms: &[&str]) -> Row {
    let sides = forms.iter().map(|form| stock(&format!("by hand, {form}"), &format!("{arguments} how={form}")));
    sides.fold(row, Row::side)
}

fn against_hand(name: &str, unit: &'static str, arguments: &str, forms: &[&str], target: f64) -> Row {
    ours(with_forms(row("main", name, unit), arguments, forms), arguments, target, "by hand")
}

fn against_stock(name: &str, unit: &'static str, arguments: &str, target: f64) -> Row {
    ours(row("main", name, unit).side(stock("stock", arguments)), arguments, target, "stock")
}

/// Each language against itself with no blocked ULTs.
fn against_alone(name: &str, unit: &'static str, workload: &str, blocked: usize, transport: &str, target: f64) -> Row {
    let mut row = row("main", name, unit);
    for (language, side) in [("Rust", rust as fn(&str, &str) -> Side), ("C", c)] {
        let alone = format!("alone, {language}");
        row = row
            .side(side(&alone, workload).env("TRANSPORT", transport))
            .side(side(language, &format!("{workload} blocked={blocked}")).env("TRANSPORT", transport))
            .within(language, target, &alone);
    }
    row
}

fn unmodified(name: &str, unit: &'static str, arguments: &str) -> Row {
    row("main", &format!("unmodified, {name}"), unit)
        .side(stock("stock", arguments))
        .side(interposed("C", "run", "plain", arguments))
        .within("C", 0.1, "stock")
}

fn main_rows() -> Vec<Row> {
    let request = |name: &str, options: &str, target| {
        let name = format!("request to a random one of {name}");
        against_hand(&name, PER_ROUND_TRIP, &format!("server {options}"), &["waitsome"], target)
    };
    let burst = |order: &str, target| {
        let name = format!("message to each of 5000 in {order} order");
        against_hand(&name, PER_MESSAGE, &format!("burst waiters=5000 order={order}"), &["waitsome"], target)
    };
    let ping_pong = |waiters: usize, forms: &[&str], target| {
        let name = format!("ping-pong of {waiters} in order");
        against_hand(&name, PER_MESSAGE, &format!("pingpong waiters={waiters}"), forms, target)
    };
    let sendrecv = |name: &str, options: &str| {
        let (name, arguments) = (format!("sendrecv from {name}"), format!("sendrecv {options}"));
        against_hand(&name, "µs per exchange", &arguments, &["pipelined"], 5.0)
    };
    let compute = |transport| {
        let name = format!("computation beside 5000 blocked over {transport}");
        against_alone(&name, "µs per slice", "compute", 5000, transport, 1.1)
    };
    let beside_one = row("main", "allreduce beside one blocked", PER_REDUCTION);
    let mut rows = vec![
        request("100", "waiters=100", 1.3),
        request("1000", "waiters=1000", 0.25),
        request("10000", "waiters=10000", 0.033),
        request("1000 beside an unwanted message", "waiters=1000 unwanted=1", 1.5),
        burst("random", 0.2),
        burst("reverse", 1.0),
        ping_pong(1, &["blocking"], 1.2),
        ping_pong(256, &["pipelined", "phased"], 2.0),
        // With more sends under way than the transport holds, working in phases is many times slower.
        ping_pong(4096, &["pipelined"], 5.0),
        against_alone("active pair beside 4095 blocked", PER_MESSAGE, "pingpong", 4095, "shm", 2.0),
        sendrecv("5000", "waiters=5000 rounds=40"),
        sendrecv("20000 to a late peer", "waiters=20000 rounds=1 late=300"),
        against_stock("waitall on 20000", "µs per request", "waitall waiters=20000 order=forward rounds=1", 2.0),
        against_stock("ssend to a rank that waits", "median µs", "ssend gap=200", 3.0),
        against_stock("round trip after 5 ms of silence", "median µs", "silence gap=5000", 3.0),
        ours(beside_one.side(stock("stock", "allreduce how=blocking")), "allreduce blocked=1", 2.5, "stock"),
        against_hand("allreduce from 8", PER_REDUCTION, "allreduce waiters=8", &["pipelined"], 3.0),
        against_hand("stencil of 64 blocks", PER_STEP, "stencil waiters=64", &["pipelined"], 1.15),
        compute("shm"),
        compute("tcp"),
        unmodified("ping-pong of 256 pthreads", PER_MESSAGE, "pingpong waiters=256"),
        row("main", "unmodified, ping-pong of one thread", ADDED)
            .side(interposed("C", "run", "plain", "added-pingpong"))
            .at_most("C", 1.05),
    ];
    if compiler().contains("mpich") {
        rows.push(unmodified("stencil of 64 pthreads", PER_STEP, "stencil waiters=64"));
    }
    rows
}

/// Ten times the waiters should not cost ten times as much a message.
fn neighbours() -> Vec<Row> {
    let scaling = |arguments: &str, transport: &str| {
        let unit = if arguments.starts_with("server") { PER_ROUND_TRIP } else { PER_MESSAGE };
        let mut row = row("neighbours", &format!("{arguments} over {transport}"), unit);
        let languages = [("Rust", rust as fn(&str, &str) -> Side), ("C", c)];
        for (language, side) in languages.into_iter().take(if arguments.contains("async") { 1 } else { 2 }) {
            for waiters in [1000, 10_000] {
                let side = side(&format!("{language}, {waiters} waiters"), &format!("{arguments} waiters={waiters}"));
                row = row.side(side.env("TRANSPORT", transport));
            }
        }
        row
    };
    let variations = [
        "server source=any",
        "server receive=irecv",
        "server receive=probe",
        "server receive=mprobe",
        "server receive=async",
        "server comms=16",
        "server workers=2",
        "server size=16384",
        "server unwanted=1",
        "burst order=forward",
    ];
    let mut rows = Vec::from(variations.map(|arguments| scaling(arguments, "shm")));
    rows.push(scaling("server", "tcp"));
    rows
}

fn others() -> Vec<Row> {
    let ping_pong = |waiters: usize, forms: &[&str]| {
        let arguments = format!("pingpong waiters={waiters}");
        let row =
            with_forms(row("others", &format!("ping-pong of {waiters} in order"), PER_MESSAGE), &arguments, forms);
        row.side(rust("Rust", &arguments)).side(c("C", &arguments))
    };
    let large = |transport| {
        row("others", &format!("large message over {transport}"), "ms per 256 MiB")
            .side(rust("by hand", "large-by-hand").env("TRANSPORT", transport))
            .side(rust("Rust", "large").env("TRANSPORT", transport))
    };
    vec![
        ping_pong(16, &["pipelined", "phased"]).within("Rust", 1.5, "by hand").within("C", 1.5, "by hand"),
        ping_pong(65_536, &["pipelined"]),
        row("others", "fairness to one of 4095 blocked behind an active pair", "µs until it is served")
            .side(rust("median", "fairness-median waiters=4095"))
            .side(rust("99th percentile", "fairness-99 waiters=4095")),
        row("others", "heat solver of 1024 tiles", "ms per step")
            .side(rust("by hand", "heat-by-hand"))
            .side(rust("Rust", "heat"))
            .within("Rust", 1.1, "by hand"),
        large("shm"),
        large("tcp"),
    ]
}

fn interposer() -> [Row; 4] {
    let added_to = |call| {
        row("interposer", &format!("added cost of {call}"), ADDED)
            .side(interposed("no ULTs", "exec", "plain", &format!("added-{call} level=single")))
            .side(interposed("1 ULT", "exec", "ults", &format!("added-{call}")))
            .at_most("no ULTs", 1.05)
            .at_most("1 ULT", 1.3)
    };
    let collectives = |waiters: usize| {
        let arguments = format!("allreduce waiters={waiters}");
        let side = |name| interposed(name, "exec", "ults", &arguments).env("ROVING_COLLECTIVES", name);
        let row = row("interposer", &format!("allreduce from {waiters}"), PER_REDUCTION);
        row.side(side("nonblocking")).side(side("offload"))
    };
    [added_to("pingpong"), added_to("allreduce"), collectives(4), collectives(32)]
}

/// Who drives progress. With `spare`, ranks are not bound and some core is free.
fn designs(name: &str, unit: &'static str, arguments: &str, ranks: usize, spare: bool) -> Row {
    let (cores, bind) = if spare { ("a spare core", "none") } else { ("shared cores", "core") };
    let side = |name, receive| job(name, ranks, &format!("{arguments} receive={receive}")).env("BIND", bind);
    row("progress", &format!("{name} on {cores}"), unit)
        .side(side("waiters", "recv"))
        .side(side("OS thread", "async"))
        .side(side("ROVING_PROGRESS=thread", "recv").env("ROVING_PROGRESS", "thread"))
}

fn progress() -> Vec<Row> {
    let mut rows = Vec::new();
    // Two busy ranks leave no core to spare on a small machine, so those rows play within one rank.
    for (ranks, spare) in [(2, false), (1, true)] {
        let play = |name, workload, pairs: usize| {
            designs(name, PER_MESSAGE, &format!("{workload} waiters={}", 2 * pairs / ranks), ranks, spare)
        };
        rows.extend([
            play("latency", "pingpong", 1),
            play("rate", "pingpong", 256),
            play("beside a computing ULT", "beside", 1),
            designs("overlap", "% of a transfer left after computing", "overlap", 2, spare),
        ]);
    }
    rows.push(designs("CPU while waiting", "% of a core", "cpu", 2, false));
    rows
}

/// What it costs to leave the watchdog on, and the reports too.
fn diagnosis() -> [Row; 4] {
    let watched = |name: &str, unit, program, arguments| {
        let side = |name| interposed(name, "run", program, arguments);
        let with_watchdog = |name| side(name).env("ROVING_STALL_TIMEOUT", "60");
        let with_reports = with_watchdog("reports").env("ROVING_REPORT_DIR", &format!("{PREFIX}/reports"));
        row("diagnosis", name, unit).side(side("off")).side(with_watchdog("watchdog")).side(with_reports)
    };
    [
        watched("ping-pong of 1", PER_MESSAGE, "ults", "pingpong waiters=1"),
        watched("ping-pong of 256", PER_MESSAGE, "ults", "pingpong waiters=256"),
        watched("allreduce from 8", PER_REDUCTION, "ults", "allreduce waiters=8"),
        watched("ping-pong with no ULTs", PER_MESSAGE, "plain", "pingpong waiters=1 how=blocking"),
    ]
}

pub fn all() -> impl Iterator<Item = Row> {
    main_rows().into_iter().chain(neighbours()).chain(others()).chain(interposer()).chain(progress()).chain(diagnosis())
}
