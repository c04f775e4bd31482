//! Runs a random program as one kind of waiter.

use std::future::poll_fn;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use roving_sync::channel::{Receiver, Sender, bounded};
use roving_sync::{Barrier, Condvar, Event, Mutex};

use super::program::{Lock, Meeting, Op, Patience};
use super::world::World;
use crate::cast::{Kind, catching, poll_once, ults};

/// The payload of the panics that a program asks for.
struct Planned;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

#[derive(Clone, Copy)]
pub struct Actor {
    pub kind: Kind,
    pub world: &'static World,
}

impl Actor {
    /// Runs the program to its end or its planned panic.
    pub async fn live(self, program: &'static [Op]) {
        if let Some(panic) = catching(self.run(program)).await.err().filter(|panic| !panic.is::<Planned>()) {
            resume_unwind(panic);
        }
    }

    pub async fn drain(self, channel: usize) {
        while self.receive(channel, Patience::Forever).await {}
    }

    fn run(self, program: &'static [Op]) -> Boxed<()> {
        Box::pin(async move {
            for op in program {
                match *op {
                    Op::Hold(lock, patience, ref inner) => {
                        if let Some(_guard) = self.lock(lock, patience).await {
                            let _inside = self.world.enter(lock);
                            self.run(inner).await;
                        }
                    }
                    Op::Reenter(depth) if self.kind != Kind::Task => self.reenter(0, depth),
                    Op::Send(channel, patience) => self.send(channel, patience).await,
                    Op::Receive(channel, patience) => _ = self.receive(channel, patience).await,
                    Op::Spawn(kind, ref child, meeting, patience) => self.spawn(kind, child, meeting, patience).await,
                    Op::Yield | Op::Reenter(_) => self.kind.yield_now().await,
                    Op::Panic => resume_unwind(Box::new(Planned)),
                }
            }
        })
    }

    /// Uses whichever of an operation's three forms suits this kind and the patience.
    async fn attempt<T>(
        self,
        patience: Patience,
        at_once: impl FnOnce() -> Option<T>,
        timed: impl FnOnce(Duration) -> Option<T>,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        match (self.kind, patience) {
            (_, Patience::None) => at_once(),
            (Kind::Task, Patience::Forever) => Some(future.await),
            (Kind::Task, Patience::Brief(time) | Patience::Rude(time)) => {
                let mut future = Box::pin(future);
                for _ in 0..=time.as_micros() % 4 {
                    if let Poll::Ready(output) = poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await {
                        return Some(output);
                    }
                    self.kind.yield_now().await;
                }
                if matches!(patience, Patience::Rude(_)) {
                    self.world.abandoned_futures.lock().unwrap().push(Box::new(future));
                }
                None
            }
            (_, Patience::Forever) => Some(timed(Duration::MAX).expect("a wait with no deadline gave up")),
            (_, Patience::Brief(time)) => timed(time),
            (_, Patience::Rude(time)) => {
                let _ban = roving_ult::no_suspend();
                timed(time)
            }
        }
    }

    async fn lock(self, lock: Lock, patience: Patience) -> Option<Box<dyn Send>> {
        let World { mutexes, rwlock, semaphore, .. } = self.world;
        Some(match lock {
            Lock::Mutex(index) => {
                let mutex = &mutexes[index];
                let timed = |time| mutex.try_lock_for(time);
                Box::new(self.attempt(patience, || mutex.try_lock(), timed, mutex.lock_async()).await?)
            }
            Lock::Read => {
                let timed = |time| rwlock.try_read_for(time);
                Box::new(self.attempt(patience, || rwlock.try_read(), timed, rwlock.read_async()).await?)
            }
            Lock::Write => {
                let timed = |time| rwlock.try_write_for(time);
                Box::new(self.attempt(patience, || rwlock.try_write(), timed, rwlock.write_async()).await?)
            }
            Lock::Permits(count) => {
                let at_once = || semaphore.try_acquire_many(count);
                let timed = |time| semaphore.try_acquire_many_for(count, time);
                Box::new(self.attempt(patience, at_once, timed, semaphore.acquire_many_async(count)).await?)
            }
        })
    }

    fn reenter(self, level: usize, depth: usize) {
        let held = self.world.reentrant.lock();
        assert_eq!(held.replace(level + 1), level, "the recursive mutex did not exclude");
        roving_ult::yield_now();
        if level + 1 < depth {
            self.reenter(level + 1, depth);
        }
        held.set(level);
    }

    async fn send(self, channel: usize, patience: Patience) {
        let (sender, number) = (&self.world.channels[channel].0, self.world.new_message());
        let at_once = || Some(sender.try_send(Some(number)).is_ok());
        let timed = |time| Some(sender.send_timeout(Some(number), time).is_ok());
        let sent = self.attempt(patience, at_once, timed, async move { sender.send_async(Some(number)).await.is_ok() });
        let sent = sent.await;
        self.world.fates.lock().unwrap()[number].sent = sent;
    }

    /// Returns whether there was a numbered message.
    async fn receive(self, channel: usize, patience: Patience) -> bool {
        let receiver = &self.world.channels[channel].1;
        let (at_once, timed) = (|| receiver.try_recv().ok(), |time| receiver.recv_timeout(time).ok());
        let number = self.attempt(patience, at_once, timed, async { receiver.recv_async().await.unwrap() }).await;
        number.flatten().inspect(|&number| self.world.fates.lock().unwrap()[number].times_received += 1).is_some()
    }

    async fn spawn(self, kind: Kind, program: &'static [Op], meeting: Meeting, patience: Patience) {
        if matches!(meeting, Meeting::Join) {
            return self.spawn_and_join(program).await;
        }
        let (child, place) = (Actor { kind, ..self }, self.world.keep(MeetingPlace::new()));
        let running = kind.spawn(async move {
            let lived = catching(child.live(program)).await;
            place.done.store(true, Relaxed);
            child.announce(place, meeting).await;
            lived.unwrap_or_else(|panic| resume_unwind(panic));
        });
        self.world.children.lock().unwrap().push(running);
        let patience = match (self.kind, meeting, patience) {
            // A future that is given up may have been the arrival or the notification that the second try waits for.
            (Kind::Task, Meeting::Barrier, _) | (Kind::Task, Meeting::Condvar, Patience::Rude(_)) => Patience::Forever,
            _ => patience,
        };
        assert!(self.meet(place, meeting, patience).await || self.meet(place, meeting, Patience::Forever).await);
        assert!(place.done.load(Relaxed), "the {meeting:?} let the parent through early");
    }

    async fn spawn_and_join(self, program: &'static [Op]) {
        let returned = self.world.keep(AtomicBool::new(false));
        let body = move || {
            assert!(poll_once(Actor { kind: Kind::Ult, ..self }.run(program).as_mut()).is_ready());
            returned.store(true, Relaxed);
        };
        let child = ults().spawn(body).unwrap();
        let result = if self.kind == Kind::Task { child.await } else { child.join() };
        assert_eq!(result.is_ok(), returned.load(Relaxed));
        assert!(result.err().is_none_or(|panic| panic.is::<Planned>()), "a joined ULT failed");
    }

    async fn announce(self, place: &'static MeetingPlace, meeting: Meeting) {
        match meeting {
            Meeting::Event => assert!(place.event.set()),
            Meeting::Barrier => assert!(self.meet(place, meeting, Patience::Forever).await),
            Meeting::Channel => {
                let sender = &place.channel.0;
                self.kind.wait(|| sender.send(()), sender.send_async(())).await.unwrap();
            }
            Meeting::Condvar | Meeting::Join => {
                *self.kind.wait(|| place.flag.lock(), place.flag.lock_async()).await = true;
                place.changed.notify_one();
            }
        }
    }

    async fn meet(self, place: &'static MeetingPlace, meeting: Meeting, patience: Patience) -> bool {
        let MeetingPlace { event, barrier, flag, changed, channel: (_, receiver), .. } = place;
        let timed = move |time| match meeting {
            Meeting::Event => event.wait_for(time),
            Meeting::Barrier => barrier.wait_for(time).is_some(),
            Meeting::Channel => receiver.recv_timeout(time).is_ok(),
            Meeting::Condvar | Meeting::Join => {
                !changed.wait_while_for(&mut flag.lock(), |set| !*set, time).timed_out()
            }
        };
        let future = async move {
            match meeting {
                Meeting::Event => event.wait_async().await,
                Meeting::Barrier => _ = barrier.wait_async().await,
                Meeting::Channel => receiver.recv_async().await.unwrap(),
                Meeting::Condvar | Meeting::Join => {
                    let set = flag.lock_async().await;
                    assert!(*set || *changed.wait_async(set).await, "a condvar woke a waiter for nothing");
                }
            }
        };
        self.attempt(patience, || None, |time| timed(time).then_some(()), future).await.is_some()
    }
}

struct MeetingPlace {
    done: AtomicBool,
    event: Event,
    barrier: Barrier,
    flag: Mutex<bool>,
    changed: Condvar,
    channel: (Sender<()>, Receiver<()>),
}

impl MeetingPlace {
    fn new() -> Self {
        let (done, event, flag, changed) = Default::default();
        Self { done, event, barrier: Barrier::new(2), flag, changed, channel: bounded(0) }
    }
}
