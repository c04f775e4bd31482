//! Leaves a ULT in each state, prints "ready", and stays so until its input ends. hung.c has ULTs of the same names.

use std::hint::black_box;
use std::io::{Read, stdin};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use roving::io::Polled;
use roving::sync::wait::{WaitClass, WaitKind, host::Span};
use roving::sync::{Event, Mutex, WaitLabel, WaitSync};
use roving::{Builder, JoinHandle, Runtime};

static MUTEX: Mutex<()> = Mutex::new(());
static GO: Event = Event::new();
static IS_SPINNING: Event = Event::new();

static LABEL: WaitLabel = WaitLabel::new("halo");
static RECEIVE: WaitKind = WaitKind::plain("MPI_Recv", WaitClass::Receive);
static SEND: WaitKind = WaitKind::plain("MPI_Send", WaitClass::Send);
static BARRIER: WaitKind = WaitKind::plain("MPI_Barrier", WaitClass::Collective);

fn start(name: &str, body: impl FnOnce() + 'static) -> JoinHandle<()> {
    Builder::new().name(name).spawn_local(body).unwrap()
}

#[inline(never)]
fn awaits_go() {
    GO.wait();
    black_box(());
}

#[inline(never)]
fn holds() {
    let _guard = MUTEX.lock();
    awaits_go();
}

#[inline(never)]
fn locks() {
    drop(MUTEX.lock());
}

#[inline(never)]
fn joins(target: JoinHandle<()>) {
    target.join().unwrap();
}

#[inline(never)]
fn yields() {
    while !GO.is_set() {
        roving::yield_now();
    }
}

#[inline(never)]
fn spins() {
    IS_SPINNING.set();
    while !GO.is_set() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[inline(never)]
fn reads() {
    start("late", yields);
    println!("ready");
    assert_eq!(stdin().read(&mut [0]).unwrap(), 0);
    GO.set();
}

fn main() {
    #[allow(unsafe_code)]
    // SAFETY: it only lets a debugger attach.
    unsafe {
        libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY)
    };
    let runtime = Runtime::builder().workers(2).start().unwrap();
    Builder::new().name("spinner").spawn_on(1, spins).unwrap();
    IS_SPINNING.wait();

    start("holder", holds);
    roving::yield_now();
    let locker = start("locker", locks);
    roving::yield_now();
    start("joiner", || joins(locker));
    start("a\nb\x1b[2J", locks);
    start("yielder", yields);

    let (near, far) = UnixStream::pair().unwrap();
    start("listener", || assert_eq!(Polled::new(near).unwrap().read(&mut [0]).unwrap(), 0));
    let sync = &*Box::leak(Box::new(WaitSync::new(1)));
    start("labelled", || sync.all().labelled(&LABEL, [3, -1]).wait().unwrap());
    let any = -1_i32 as usize;
    let duplicate = 0x8400_0002_u32 as i32 as usize;
    for reason in [RECEIVE.with([any, 7, 0x4400_0000]), SEND.with([1, 0, 0x101]), BARRIER.with([0, 0, duplicate])] {
        start("mpi", move || {
            let _wait = Span::begin(&reason);
            yields();
        });
    }
    roving::yield_now();

    start("reader", reads);
    awaits_go();
    sync.completers().next().unwrap().complete(0);
    drop((far, runtime));
    println!("finished");
}
