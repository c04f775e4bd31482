//! ULTs and tokio's tasks, waiting for each other.

use std::sync::Arc;
use std::time::Instant;

use roving::sync::{Event, Mutex, channel};
use roving::tokio::{block_on, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::support::*;

/// With one thread, so that a task that blocked it would be a hang.
fn start_tokio() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

#[test]
fn ults_wait_for_tokios_timers_sockets_and_channels() {
    in_runtime(BACKENDS, || {
        let tokio = start_tokio();
        let listener = block_on(tokio.handle(), tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let client = |number| {
            let sender = sender.clone();
            async move {
                let start = Instant::now();
                tokio::time::sleep(5 * MILLISECOND).await;
                assert!(start.elapsed() >= 5 * MILLISECOND);
                let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
                stream.write_u32(number).await.unwrap();
                sender.send(stream.read_u32().await.unwrap()).await.unwrap();
            }
        };
        let serve = async || {
            let (mut stream, _) = listener.accept().await.unwrap();
            let number = stream.read_u32().await.unwrap();
            stream.write_u32(2 * number).await.unwrap();
        };
        roving::scope(|scope| {
            for client in (0..20).map(client) {
                scope.spawn(|| block_on(tokio.handle(), client));
                scope.spawn(|| block_on(tokio.handle(), serve()));
            }
            assert_eq!((0..20).map(|_| block_on(tokio.handle(), receiver.recv()).unwrap()).sum::<u32>(), 380);
        });
    });
}

#[test]
fn a_suspended_ult_leaves_no_tokio_context_on_its_worker() {
    in_runtime(ONE_WORKER, || {
        let (tokio, go) = (start_tokio(), Event::new());
        roving::scope(|scope| {
            scope.spawn(|| (Handle::try_current().unwrap_err(), go.set()));
            block_on(tokio.handle(), async { (go.wait_async().await, Handle::current()) });
        });
    });
}

#[test]
fn a_loop_over_ready_futures_inside_one_wait_starves_nobody() {
    in_runtime(ONE_WORKER, || {
        let (tokio, neighbour) = (start_tokio(), roving::spawn(|| ()));
        let always_free = tokio::sync::Mutex::new(());
        block_on(tokio.handle(), async {
            while !neighbour.is_finished() {
                drop(always_free.lock().await);
            }
        });
    });
}

#[test]
fn a_task_awaits_ults_primitives_descriptors_and_offloaded_calls() {
    in_runtime(BACKENDS, || {
        let (tokio, total, (sender, receiver)) = (start_tokio(), Arc::new(Mutex::new(0)), channel::bounded(0));
        let listener = roving::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, held) = (listener.local_addr().unwrap(), total.lock());
        let shared = total.clone();
        let waiting = tokio.spawn(async move {
            let ult = roving::spawn(move || receiver.recv().unwrap());
            let (stream, _) = listener.accept_async().await.unwrap();
            let mut byte = [0];
            stream.read_async(&mut byte).await.unwrap();
            let offloaded = roving::blocking_async(|| 100);
            let sum = byte[0] + ult.await.unwrap() + roving::first().or(offloaded, Result::unwrap).await;
            *shared.lock_async().await += sum;
        });
        // It shares tokio's one thread with the task that waits for it.
        let feeding = tokio.spawn(async move {
            tokio::net::TcpStream::connect(address).await.unwrap().write_u8(1).await.unwrap();
            sender.send_async(10).await.unwrap();
        });
        roving::block_on(feeding).unwrap();
        drop(held);
        roving::block_on(waiting).unwrap();
        assert_eq!(*total.lock(), 111);
    });
}

#[test]
fn a_current_thread_runtime_on_a_service_thread_serves_ults() {
    in_runtime(ONE_WORKER, || {
        static STOP: Event = Event::new();
        let tokio = Builder::new_current_thread().enable_time().build().unwrap();
        let handle = tokio.handle().clone();
        let driver = roving::spawn_service("tokio", move || tokio.block_on(STOP.wait_async())).unwrap();
        let timer = |length| within(&handle, within(&handle, async move { tokio::time::sleep(length).await }));
        assert_eq!(roving::first().or(timer(NEVER), |()| "long").or(timer(MILLISECOND), |()| "short").wait(), "short");
        STOP.set();
        driver.join().unwrap();
    });
}

#[test]
fn a_task_that_would_block_is_refused_but_tokios_blocking_threads_are_not() {
    in_runtime(BACKENDS, || {
        static GO: Event = Event::new();
        let tokio = start_tokio();
        let calls: [fn(); 4] = [
            || GO.wait(),
            || roving::spawn(|| GO.wait()).join().unwrap(),
            || block_on(&Handle::current(), GO.wait_async()),
            || roving::blocking(|| ()),
        ];
        for call in calls {
            let panic = roving::block_on(tokio.spawn(async move { call() })).unwrap_err().into_panic();
            assert_mentions(message_of(panic), &["inside an async poll", ".await"]);
        }
        GO.set();

        let nap = || roving::sleep(MILLISECOND);
        roving::block_on(tokio.spawn_blocking(nap)).unwrap();
        roving::block_on(tokio.spawn(async move { tokio::task::block_in_place(nap) })).unwrap();
    });
}

#[test]
fn a_runtime_does_not_start_inside_tokios_main() {
    isolated(DEFAULTS, || {
        let error = start_tokio().block_on(async { roving::Runtime::new().unwrap_err() });
        assert_mentions(error, &["inside an async poll", "start it before"]);
    });
}
