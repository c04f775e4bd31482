//! Channels. Each message is plain memory, written before it is sent.

use roving_loom_tests::{Kind, Plain, Polled, deadline, model, model_each, model_each_with, race_deadlines};
use roving_sync::channel::{Receiver, SendTimeoutError, Sender, bounded, unbounded};

fn message(number: u32) -> Plain {
    let message = Plain::default();
    message.set(number);
    message
}

/// Returns whether it was sent.
fn send(kind: Kind, sender: &Sender<Plain>, number: u32) -> bool {
    kind.wait(|| sender.send(message(number)), async { sender.send_async(message(number)).await }).is_ok()
}

fn recv(kind: Kind, receiver: &Receiver<Plain>) -> Option<u32> {
    kind.wait(|| receiver.recv(), receiver.recv_async()).ok().map(|message| message.get())
}

fn recv_all(kind: Kind, receiver: &Receiver<Plain>) -> Vec<u32> {
    std::iter::from_fn(|| recv(kind, receiver)).collect()
}

#[test]
fn messages_arrive_in_order_and_then_the_end() {
    for (capacity, preemptions, kinds) in
        [(Some(0), 1, Kind::ALL), (Some(0), 2, Kind::POLLERS), (Some(1), 2, Kind::POLLERS), (None, 2, Kind::ALL)]
    {
        model_each_with(preemptions, [kinds, kinds], move |[sending, receiving]| {
            let (sender, receiver) = capacity.map_or_else(unbounded, bounded);
            let other = sending.spawn(move || assert!(send(sending, &sender, 1) && send(sending, &sender, 2)));
            assert_eq!(receiving.run(move || recv_all(receiving, &receiver)), [1, 2]);
            other.join();
        });
    }
}

#[test]
fn two_receivers_get_a_message_each() {
    for capacity in [0, 1] {
        model_each_with(1, [Kind::ALL, Kind::POLLERS], move |kinds| {
            let (sender, receiver) = bounded(capacity);
            let receivers = kinds.map(|kind| {
                let receiver = receiver.clone();
                kind.spawn_to_wait(move || recv(kind, &receiver).unwrap())
            });
            assert!(send(Kind::Thread, &sender, 1) && send(Kind::Thread, &sender, 2));
            assert_eq!(receivers.map(|receiver| receiver.join()).iter().sum::<u32>(), 3);
        });
    }
}

#[test]
fn waiting_senders_are_served_in_order() {
    model_each_with(1, [Kind::ALL, Kind::POLLERS], |[first, second]| {
        let (sender, receiver) = bounded(1);
        assert!(send(Kind::Thread, &sender, 1));
        let senders = [(first, 2, sender.clone()), (second, 3, sender)]
            .map(|(kind, number, sender)| kind.spawn_to_wait(move || send(kind, &sender, number)));
        assert_eq!(recv_all(Kind::Thread, &receiver), [1, 2, 3]);
        assert!(senders.into_iter().all(|sender| sender.join()));
    });
}

#[test]
fn the_last_receiver_releases_a_waiting_sender() {
    model_each([Kind::ALL], |[kind]| {
        let (sender, receiver) = bounded(0);
        let sender = kind.spawn(move || send(kind, &sender, 1));
        drop(receiver);
        assert!(!sender.join());
    });
}

#[test]
fn a_timed_send_delivers_its_message_or_returns_it() {
    model_each([Kind::POLLERS], |[receiving]| {
        let ((sender, receiver), deadline) = (bounded(0), deadline());
        let sender = Kind::Thread.spawn(move || match sender.send_deadline(message(1), deadline) {
            Err(SendTimeoutError::Timeout(message)) => Some(message.get()),
            sent => sent.map(|()| None).unwrap(),
        });
        let clock = race_deadlines();
        assert_eq!(recv(receiving, &receiver).xor(sender.join()), Some(1));
        clock.join();
    });
}

#[test]
fn a_timed_receive_loses_no_message() {
    model_each([Kind::BLOCKING], |[kind]| {
        let ((sender, receiver), deadline) = (bounded::<Plain>(0), deadline());
        let receiver = kind.spawn(move || receiver.recv_deadline(deadline).or_else(|_| receiver.recv()).unwrap().get());
        let clock = race_deadlines();
        assert!(send(Kind::Thread, &sender, 1));
        assert_eq!(receiver.join(), 1);
        clock.join();
    });
}

#[test]
fn a_receive_that_is_dropped_or_never_polled_again_takes_no_message() {
    for (capacity, dropped) in [(0, false), (0, true), (1, false), (1, true)] {
        model_each([Kind::POLLERS], move |[kind]| {
            let (sender, receiver) = bounded(capacity);
            let second = receiver.clone();
            let mut future = Some(Polled::pending(receiver.recv_async()));
            let second = kind.spawn_to_wait(move || recv(kind, &second));
            let sender = Kind::Thread.spawn(move || send(Kind::Thread, &sender, 1));
            future.take_if(|_| dropped);
            assert_eq!((second.join(), sender.join()), (Some(1), true));
        });
    }
}

#[test]
fn a_dropped_send_is_delivered_or_dropped_but_not_both() {
    model(|| {
        let (sender, receiver) = bounded(0);
        let message = std::sync::Arc::new(());
        let future = Polled::pending(sender.send_async(message.clone()));
        let receiver = Kind::Thread.spawn(move || receiver.try_recv());
        drop(future);
        let received = receiver.join();
        assert_eq!(std::sync::Arc::strong_count(&message), 1 + usize::from(received.is_ok()));
    });
}
