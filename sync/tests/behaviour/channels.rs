//! Channels.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use roving_sync::channel::{RecvError, RecvTimeoutError, SendError, SendTimeoutError, TryRecvError, TrySendError};
use roving_sync::channel::{bounded, unbounded};
use roving_ult::{spawn_local, yield_now};

use roving_test_support::cast::{BRIEF, Kind, assert_times_out, join_all, on_one_worker, pending, poll_once, share};

#[test]
fn every_message_arrives_once_and_in_its_senders_order() {
    for capacity in [Some(0), Some(1), Some(16), None] {
        let (sender, receiver) = capacity.map_or_else(unbounded, bounded);
        let receive = |kind: Kind| {
            let receiver = receiver.clone();
            kind.spawn(async move {
                let mut received = Vec::new();
                while let Ok(message) = kind.wait(|| receiver.recv(), receiver.recv_async()).await {
                    assert!(receiver.len() <= capacity.unwrap_or(usize::MAX));
                    received.push(message);
                }
                received
            })
        };
        let receivers: Vec<_> = Kind::mix(2).map(receive).collect();
        join_all(Kind::mix(2).enumerate().map(|(from, kind)| {
            let sender = sender.clone();
            kind.spawn(async move {
                for number in 0..200 {
                    kind.wait(|| sender.send((from, number)), sender.send_async((from, number))).await.unwrap();
                }
            })
        }));
        drop(sender);
        let received = join_all(receivers);
        for (messages, from) in received.iter().flat_map(|messages| (0..6).map(move |from| (messages, from))) {
            assert!(messages.iter().filter(|message| message.0 == from).is_sorted());
        }
        let mut all = received.concat();
        all.sort();
        assert!(all.into_iter().eq((0..6).flat_map(|from| (0..200).map(move |number| (from, number)))));
    }
}

#[test]
fn with_no_capacity_a_message_passes_only_when_the_two_sides_meet() {
    on_one_worker(|| {
        let (sender, receiver) = share(bounded(0));
        assert_eq!((sender.try_send(1), receiver.try_recv()), (Err(TrySendError::Full(1)), Err(TryRecvError::Empty)));

        let sending = spawn_local(|| sender.send(2));
        yield_now();
        assert!(!sending.is_finished() && receiver.is_empty());
        assert_eq!((receiver.try_recv(), sending.join().unwrap()), (Ok(2), Ok(())));

        let receiving = spawn_local(|| receiver.recv());
        yield_now();
        assert_eq!((sender.try_send(3), sender.try_send(4)), (Ok(()), Err(TrySendError::Full(4))));
        assert_eq!(receiving.join().unwrap(), Ok(3));
    });
}

#[test]
fn a_message_for_a_future_that_is_dropped_stays_in_the_channel() {
    for (sender, receiver) in [bounded(0), bounded(1), unbounded()] {
        let future = pending(receiver.recv_async());
        sender.try_send(1).unwrap();
        drop(future);
        assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [1]);
    }
}

#[test]
fn waiting_sends_go_in_order_unpolled_and_a_dropped_one_is_withdrawn() {
    let (sender, receiver) = bounded(1);
    sender.try_send(0).unwrap();
    let [mut first, second, _third] = [1, 2, 3].map(|number| pending(sender.send_async(number)));
    drop(second);
    assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [0, 1, 3]);
    assert_eq!(poll_once(first.as_mut()), Poll::Ready(Ok(())));
}

#[test]
fn receivers_get_what_is_left_and_then_the_end() {
    on_one_worker(|| {
        let (sender, receiver) = unbounded();
        let second = receiver.clone();
        let draining = spawn_local(move || second.into_iter().collect::<Vec<_>>());
        yield_now();
        (1..=3).for_each(|number| sender.clone().send(number).unwrap());
        drop(sender);
        assert_eq!(draining.join().unwrap(), [1, 2, 3]);
        assert_eq!((receiver.recv(), receiver.try_recv()), (Err(RecvError), Err(TryRecvError::Disconnected)));
        assert_eq!(receiver.recv_timeout(BRIEF), Err(RecvTimeoutError::Disconnected));
    });
}

#[test]
fn the_last_receiver_drops_what_is_left_and_senders_get_their_messages_back() {
    on_one_worker(|| {
        let ((sender, receiver), left) = (bounded(1), Arc::new(1));
        let sender = share(sender);
        sender.send(left.clone()).unwrap();
        let waiting = spawn_local(|| sender.send(Arc::new(2)));
        yield_now();
        drop(receiver);
        assert_eq!(Arc::strong_count(&left), 1);
        assert_eq!(waiting.join().unwrap(), Err(SendError(Arc::new(2))));
        assert_eq!(sender.try_send(Arc::new(3)), Err(TrySendError::Disconnected(Arc::new(3))));
        assert_eq!(sender.send_timeout(Arc::new(4), BRIEF), Err(SendTimeoutError::Disconnected(Arc::new(4))));
    });
}

#[test]
fn a_message_may_hold_a_sender_of_its_own_channel() {
    struct Reply(#[expect(dead_code, reason = "it is only dropped")] roving_sync::channel::Sender<Reply>);
    on_one_worker(|| {
        let (sender, receiver) = unbounded();
        sender.send(Reply(sender.clone())).unwrap();
        drop(receiver);
        assert!(sender.send(Reply(sender.clone())).is_err());
    });
}

#[test]
fn timed_calls_give_up_at_their_deadline_and_leave_no_trace() {
    let (sender, receiver) = share(bounded(0));
    let soon = || Instant::now() + BRIEF;
    assert_times_out(move || sender.send_timeout(1, BRIEF) == Err(SendTimeoutError::Timeout(1)));
    assert_times_out(move || sender.send_deadline(2, soon()) == Err(SendTimeoutError::Timeout(2)));
    assert_times_out(move || receiver.recv_timeout(BRIEF) == Err(RecvTimeoutError::Timeout));
    assert_times_out(move || receiver.recv_deadline(soon()) == Err(RecvTimeoutError::Timeout));
    assert_eq!(sender.try_send(3), Err(TrySendError::Full(3)));
}
