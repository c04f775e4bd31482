//! Sends, receives and probes.
#![allow(unsafe_code)]

use std::mem;
use std::ptr::NonNull;

use mpi::datatype::{Buffer, BufferMut, Equivalence};
use mpi::ffi::MPI_Request;
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};

use crate::buffer::{after_receive, count_of};
use crate::engine::matching::{self, Envelope, Place};
use crate::engine::{Outgoing, Trial};
use crate::reason::Reason;
use crate::receive::{Found, Goal, Parcel, Receive};
use crate::{Comm, Error, Request, Result, Select, Status, engine, gate, raw, reason, watch};

/// Every MPI accepts the tags up to this one.
const LEAST_TAG_BOUND: Tag = 32_767;

/// Whether a send waits for its receive to be posted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Standard,
    Synchronous,
}

impl Comm {
    /// Sends `data`: a value, a slice, a `Vec` or any other of rsmpi's buffers.
    #[inline]
    pub fn send<B: Buffer + ?Sized>(&self, data: &B, destination: Rank, tag: Tag) -> Result<()> {
        let call = reason!("MPI_Send", to destination, tag, self.as_raw());
        let (_pass, datatype) = (gate::enter_to_wait(&call)?, data.as_datatype());
        let place = Place(data.pointer().cast_mut(), count_of(data, &call)?, datatype.as_raw());
        // SAFETY: we hold a pass, and the data is borrowed throughout.
        unsafe { self.send_from(Mode::Standard, place, destination, tag, &call) }
    }

    /// Sends `data`, and waits until a receive has matched it.
    pub fn ssend<B: Buffer + ?Sized>(&self, data: &B, destination: Rank, tag: Tag) -> Result<()> {
        let call = reason!("MPI_Ssend", to destination, tag, self.as_raw());
        let (_pass, datatype) = (gate::enter_to_wait(&call)?, data.as_datatype());
        let place = Place(data.pointer().cast_mut(), count_of(data, &call)?, datatype.as_raw());
        // SAFETY: we hold a pass, and the data is borrowed throughout.
        unsafe { self.send_from(Mode::Synchronous, place, destination, tag, &call) }
    }

    /// Receives a message into `buffer`. The source and the tag may each be [`Any`](crate::Any).
    #[inline]
    pub fn recv<B>(&self, buffer: &mut B, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status>
    where
        B: BufferMut + ?Sized,
    {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Recv", wanted.source, wanted.tag, self.as_raw());
        let (_pass, count, datatype) = (gate::enter_to_wait(&call)?, count_of(buffer, &call)?, buffer.as_datatype());
        // SAFETY: we hold a pass, and the buffer is borrowed throughout.
        unsafe { self.receive(Place(buffer.pointer_mut(), count, datatype.as_raw()), wanted, &call, || ()) }
    }

    /// Receives a message of any length. Unlike a probe and then a receive, no other caller can take it in between.
    pub fn recv_vec<T>(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<(Vec<T>, Status)>
    where
        T: Equivalence + Clone + Default,
    {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Mprobe", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter_to_wait(&call)?;
        // SAFETY: we hold a pass, and the vector outlives the receive.
        unsafe {
            let (mut data, message) = room_for::<T>(Receive::start(self, call, wanted, Goal::Parcel, None)?.wait()?);
            let (call, datatype) =
                (reason!("MPI_Mrecv", wanted.source, wanted.tag, self.as_raw()), T::equivalent_datatype());
            let mut place = Place(data.as_mut_ptr().cast(), data.len() as i32, datatype.as_raw());
            let receive = Receive::start(self, call, wanted, Goal::Borrowed(NonNull::from(&mut place)), message)?;
            Ok((data, receive.wait()?.status()))
        }
    }

    /// [`recv_vec`](Self::recv_vec), to be awaited. Dropping it loses no message.
    pub async fn recv_vec_async<T>(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<(Vec<T>, Status)>
    where
        T: Equivalence + Clone + Default + Send + 'static,
    {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Mprobe", wanted.source, wanted.tag, self.as_raw());
        // SAFETY: we hold a pass, and the goal has no room.
        let mut claim =
            gate::enter(&call).and_then(|_pass| unsafe { Receive::start(self, call, wanted, Goal::Parcel, None) })?;
        let found = claim.wait_async().await??;
        // SAFETY: we hold a pass.
        let (data, message) = gate::enter(&call).map(|_pass| unsafe { room_for::<T>(found) })?;
        Request::receive(self, reason!("MPI_Mrecv", wanted.source, wanted.tag, self.as_raw()), data, wanted, message)?
            .await
    }

    /// Sends one message while it receives another, so that a ring or a pair of such calls cannot deadlock.
    pub fn sendrecv<S, R>(
        &self,
        data: &S,
        destination: Rank,
        send_tag: Tag,
        buffer: &mut R,
        source: impl Into<Select>,
        receive_tag: impl Into<Select>,
    ) -> Result<Status>
    where
        S: Buffer + ?Sized,
        R: BufferMut + ?Sized,
    {
        let wanted = Envelope::new(source, receive_tag);
        let sending = reason!("MPI_Sendrecv to", to destination, send_tag, self.as_raw());
        let receiving = reason!("MPI_Sendrecv from", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter_to_wait(&receiving)?;
        let (send_type, datatype, mut sent) = (data.as_datatype(), buffer.as_datatype(), Ok(()));
        let out = Place(data.pointer().cast_mut(), count_of(data, &sending)?, send_type.as_raw());
        let back = Place(buffer.pointer_mut(), count_of(buffer, &receiving)?, datatype.as_raw());
        // SAFETY: we hold a pass, and both buffers are borrowed until both halves are done.
        unsafe {
            // Nothing can be undone once the receive has started, so whatever could refuse the send is tried first.
            self.check_send(out, destination, send_tag, &sending)?;
            let send = || sent = self.send_from(Mode::Standard, out, destination, send_tag, &sending);
            self.receive(back, wanted, &receiving, send).and_then(|status| sent.map(|()| status))
        }
    }

    /// [`sendrecv`](Self::sendrecv), to be awaited. It owns the data and the buffer, and gives both back.
    pub async fn sendrecv_async<S, R>(
        &self,
        data: S,
        destination: Rank,
        send_tag: Tag,
        buffer: R,
        source: impl Into<Select>,
        receive_tag: impl Into<Select>,
    ) -> Result<(S, R, Status)>
    where
        S: Buffer + Send + 'static,
        R: BufferMut + Send + 'static,
    {
        let wanted = Envelope::new(source, receive_tag);
        let call = reason!("MPI_Sendrecv from", wanted.source, wanted.tag, self.as_raw());
        gate::enter(&call).and_then(|_pass| self.check_envelope(wanted, &call))?;
        count_of(&buffer, &call)?;
        let sending = self.isend(data, destination, send_tag)?;
        let receiving = Request::receive(
            self,
            reason!("MPI_Irecv", wanted.source, wanted.tag, self.as_raw()),
            buffer,
            wanted,
            None,
        )?;
        // In this order, so that the message is never in the hands of a future that can still be dropped.
        let (data, _) = sending.await?;
        receiving.await.map(|(buffer, status)| (data, buffer, status))
    }

    /// Waits until there is a message that a receive with these arguments would get, and leaves it there.
    pub fn probe(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status> {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Probe", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter_to_wait(&call)?;
        // SAFETY: we hold a pass, and the goal has no room.
        Ok(unsafe { Receive::start(self, call, wanted, Goal::Status, None)?.wait() }?.status())
    }

    /// [`probe`](Self::probe), to be awaited.
    pub async fn probe_async(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status> {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Probe", wanted.source, wanted.tag, self.as_raw());
        // SAFETY: we hold a pass, and the goal has no room.
        let mut probe =
            gate::enter(&call).and_then(|_pass| unsafe { Receive::start(self, call, wanted, Goal::Status, None) })?;
        Ok(probe.wait_async().await??.status())
    }

    /// Like [`probe`](Self::probe), but with no such message it lets other ULTs run once, and gives `None`.
    pub fn try_probe(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Option<Status>> {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Iprobe", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter(&call)?;
        // SAFETY: we hold a pass.
        unsafe {
            engine::before_probe(&call);
            let in_mpi = || matching::probe(self.as_raw(), wanted, None).map_err(|code| Error::from_code(code, &call));
            let found = self.ledger().probe(wanted, || Ok(in_mpi()?.map(Status)))?;
            if found.is_none() {
                engine::yield_after_miss(&call);
            }
            Ok(found)
        }
    }

    /// Refuses a source or a tag that MPI would. The caller must hold a pass.
    #[inline]
    pub(crate) fn check_envelope(&self, wanted: Envelope, call: &Reason) -> Result<()> {
        Error::check(self.refusal_of(wanted).unwrap_or(0), call)
    }

    /// Unusual envelopes are put to MPI itself, in a receive that is never started.
    #[inline]
    fn refusal_of(&self, wanted @ Envelope { source, tag }: Envelope) -> Option<i32> {
        let is_usual = ((0..self.size()).contains(&source) || source == raw::any_source())
            && ((0..=LEAST_TAG_BOUND).contains(&tag) || tag == raw::any_tag());
        // SAFETY: the communicator is live, and each caller holds a pass.
        if is_usual { None } else { unsafe { Trial::of_receive(Place::nothing(), wanted, self.as_raw()) }.err() }
    }

    /// # Safety
    ///
    /// The caller must hold a pass.
    #[inline]
    unsafe fn check_send(&self, Place(at, count, of): Place, destination: Rank, tag: Tag, call: &Reason) -> Result<()> {
        if count >= 0 && (0..self.size()).contains(&destination) && (0..=LEAST_TAG_BOUND).contains(&tag) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let trial = unsafe {
            Trial::new(|request| raw::MPI_Send_init(at, count, of, destination, tag, self.as_raw(), request))
        };
        Error::check(trial.err().unwrap_or(0), call)
    }

    /// Calls `meanwhile` once the receive has begun, unless it is refused.
    ///
    /// # Safety
    ///
    /// The caller must hold a pass, and lend the place until this returns. `meanwhile` must not unwind.
    #[inline(always)]
    unsafe fn receive(
        &self,
        place: Place,
        wanted: Envelope,
        call: &Reason,
        meanwhile: impl FnOnce(),
    ) -> Result<Status> {
        // SAFETY: the caller's promise.
        unsafe {
            if wanted.source == raw::proc_null() || self.ledger().concerns(wanted) {
                return self.receive_by_ledger(place, wanted, call, meanwhile);
            }
            let meanwhile = || {
                meanwhile();
                true
            };
            let incoming = engine::receive(
                call,
                place,
                wanted,
                self.as_raw(),
                || self.refusal_of(wanted).map_or(Ok(true), Err),
                meanwhile,
            );
            let (mut incoming, mut status) =
                (incoming.map_err(|code| Error::from_code(code, call))?, raw::empty_status());
            if incoming.request == raw::request_null() {
                return Err(Error::cut_short(call));
            }
            let (mut test, mut is_cancelled) = (raw::transfer_test(), 0);
            let test = |request, done: &mut _| {
                if engine::are_receives_ended() && mem::replace(&mut is_cancelled, 1) == 0 {
                    engine::without_service_thread(|| raw::MPI_Cancel(request));
                }
                test(request, done, &mut status)
            };
            let code = engine::wait_for_request(call, &mut incoming.request, test, None).code(&mut status);
            if is_cancelled != 0 {
                gate::exclusive(|| raw::MPI_Test_cancelled(&status, &mut is_cancelled));
            }
            let outcome = if is_cancelled == 0 { Error::check(code, call) } else { Err(Error::cut_short(call)) };
            after_receive(place, outcome.map(|()| Status(status)), call)
        }
    }

    #[inline(never)]
    unsafe fn receive_by_ledger(
        &self,
        mut place: Place,
        wanted: Envelope,
        call: &Reason,
        meanwhile: impl FnOnce(),
    ) -> Result<Status> {
        // SAFETY: the caller's promise.
        unsafe {
            let receive = Receive::start(self, *call, wanted, Goal::Borrowed(NonNull::from(&mut place)), None)?;
            meanwhile();
            Ok(receive.wait()?.status())
        }
    }

    /// # Safety
    ///
    /// The caller must hold a pass, and keep the data unchanged until this returns.
    #[inline(always)]
    unsafe fn send_from(&self, mode: Mode, data: Place, peer: Rank, tag: Tag, call: &Reason) -> Result<()> {
        let (Place(_, count, datatype), is_synchronous) = (data, mode == Mode::Synchronous);
        let outgoing = Outgoing { count: count.into(), datatype, peer, comm: self.as_raw(), is_synchronous };
        // SAFETY: the caller's promise.
        unsafe {
            let mut test = raw::transfer_test();
            let start = |request| self.start_send(mode, data, peer, tag, request);
            let ended = engine::send(call, outgoing, start, |request, done| test(request, done, raw::status_ignore()));
            Error::check(ended.map_or_else(|refused| refused, |ended| ended.code(raw::status_ignore())), call)
        }
    }

    /// # Safety
    ///
    /// The caller must hold a pass, and keep the data unchanged until the request is done.
    #[inline]
    pub(crate) unsafe fn start_send(
        &self,
        mode: Mode,
        data: Place,
        peer: Rank,
        tag: Tag,
        request: *mut MPI_Request,
    ) -> i32 {
        let start = match mode {
            Mode::Standard => raw::MPI_Isend,
            Mode::Synchronous => raw::MPI_Issend,
        };
        watch::note_send(reason::details(peer, tag, self.as_raw()));
        // SAFETY: the caller's promise.
        unsafe { start(data.0, data.1, data.2, peer, tag, self.as_raw(), request) }
    }
}

/// A vector for a message, and that message. The caller must hold a pass.
unsafe fn room_for<T: Equivalence + Clone + Default>(found: Found) -> (Vec<T>, Option<Parcel>) {
    // A message that is no whole number of elements must still be received, which reports it as truncated.
    // SAFETY: the caller's promise.
    (vec![T::default(); unsafe { found.status().count_unchecked::<T>() }.unwrap_or(0)], found.into_parcel())
}
