//! Sends, receives and probes.
#![allow(unsafe_code)]

use mpi::datatype::{Buffer, BufferMut, Equivalence};
use mpi::ffi::MPI_Request;
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};

use crate::blocking::run;
use crate::reason::Reason;
use crate::receive::{self, Envelope, Matched, Place, Receive};
use crate::{Comm, Error, Request, Result, Select, Status, engine, gate, raw, reason};

/// Whether a send waits for its receive to be posted.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Standard,
    Synchronous,
}

impl Comm {
    /// Sends `data`: a value, a slice, a `Vec` or any other of rsmpi's buffers.
    #[inline]
    pub fn send<B: Buffer + ?Sized>(&self, data: &B, destination: Rank, tag: Tag) -> Result<()> {
        let call = reason!("MPI_Send", destination, tag, self.as_raw());
        let (_pass, mut request) = (gate::enter_to_wait(&call)?, raw::request_null());
        // SAFETY: we hold a pass, and the data is borrowed until the request is done.
        unsafe {
            let turn = engine::pace_send(&call, data.count(), data.as_datatype().as_raw(), destination, self.as_raw());
            let start = || self.start_send(Mode::Standard, data, destination, tag, &mut request);
            Error::check(gate::exclusive(start), &call)?;
            let test = |done: &mut i32| raw::MPI_Test(&mut request, done, raw::status_ignore());
            Error::check(engine::poll(&call, turn, test), &call)
        }
    }

    /// Sends `data`, and waits until a receive has matched it.
    pub fn ssend<B: Buffer + ?Sized>(&self, data: &B, destination: Rank, tag: Tag) -> Result<()> {
        let call = reason!("MPI_Ssend", destination, tag, self.as_raw());
        // SAFETY: the data is borrowed until the request is done.
        unsafe { run(&call, |request| self.start_send(Mode::Synchronous, data, destination, tag, request)) }
    }

    /// Receives a message into `buffer`. The source and the tag may each be [`Any`](crate::Any).
    #[inline]
    pub fn recv<B>(&self, buffer: &mut B, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status>
    where
        B: BufferMut + ?Sized,
    {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Recv", wanted.source, wanted.tag, self.as_raw());
        let (_pass, count, datatype) = (gate::enter_to_wait(&call)?, buffer.count(), buffer.as_datatype());
        // SAFETY: we hold a pass, and the buffer is borrowed throughout.
        unsafe { self.receive(Place(buffer.pointer_mut(), count, datatype.as_raw()), wanted, &call) }
    }

    /// Receives a message of any length. Unlike a probe and then a receive, no other caller can take it in between.
    pub fn recv_vec<T>(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<(Vec<T>, Status)>
    where
        T: Equivalence + Clone + Default,
    {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Mprobe", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter_to_wait(&call)?;
        // SAFETY: we hold a pass, nothing in the test is tied to a thread, and the vector outlives the receive.
        unsafe {
            let message = engine::wait_until(&call, || Matched::find(self, wanted, &call))?;
            let call = reason!("MPI_Mrecv", wanted.source, wanted.tag, self.as_raw());
            let (mut data, datatype) = (room_for::<T>(&message), T::equivalent_datatype());
            let mut place = Place(data.as_mut_ptr().cast(), data.len() as i32, datatype.as_raw());
            let mut receive = Receive::new(wanted, 0);
            let outcome = receive.start_on(message, &mut place, &call);
            outcome.unwrap_or_else(|| receive.finish(self, place, &call)).map(|status| (data, status))
        }
    }

    /// [`recv_vec`](Self::recv_vec), to be awaited. Dropping it loses no message.
    pub async fn recv_vec_async<T>(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<(Vec<T>, Status)>
    where
        T: Equivalence + Clone + Default + Send + 'static,
    {
        let wanted = Envelope::new(source, tag);
        loop {
            match self.try_receive_vec(wanted)? {
                Some(request) => return request.await,
                None => self.probe_async(wanted.source, wanted.tag).await.map(drop)?,
            }
        }
    }

    fn try_receive_vec<T>(&self, wanted: Envelope) -> Result<Option<Request<Vec<T>>>>
    where
        T: Equivalence + Clone + Default + Send + 'static,
    {
        let call = reason!("MPI_Mrecv", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter(&call)?;
        // SAFETY: we hold a pass.
        unsafe {
            let Some(message) = Matched::find(self, wanted, &call).transpose()? else { return Ok(None) };
            Request::receive(self, call, room_for(&message), wanted, Some(message)).map(Some)
        }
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
        let sending = reason!("MPI_Sendrecv to", destination, send_tag, self.as_raw());
        let receiving = reason!("MPI_Sendrecv from", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter_to_wait(&receiving)?;
        // Nothing can be undone once it has started, so whatever could refuse the second half is tried first.
        let (count, datatype, pointer) = (buffer.count(), buffer.as_datatype(), buffer.pointer_mut());
        self.check_envelope(wanted, &receiving)?;
        let mut send = raw::request_null();
        // SAFETY: we hold a pass, and both buffers are borrowed until both halves are done.
        unsafe {
            let started = gate::exclusive(|| self.start_send(Mode::Standard, data, destination, send_tag, &mut send));
            Error::check(started, &sending)?;
            let received = self.receive(Place(pointer, count, datatype.as_raw()), wanted, &receiving);
            let sent = Error::check(engine::wait(&sending, &mut send), &sending);
            received.and_then(|status| sent.map(|()| status))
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
        let sending = self.isend(data, destination, send_tag)?;
        let receiving = self.irecv(buffer, wanted.source, wanted.tag)?;
        // In this order, so that the message is never in the hands of a future that can still be dropped.
        let (data, _) = sending.await?;
        receiving.await.map(|(buffer, status)| (data, buffer, status))
    }

    /// Waits until there is a message that a receive with these arguments would get, and leaves it there.
    pub fn probe(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status> {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Probe", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter_to_wait(&call)?;
        // SAFETY: we hold a pass, and nothing in the test is tied to a thread.
        unsafe { engine::wait_until(&call, || receive::probe(self, wanted, &call)) }
    }

    /// [`probe`](Self::probe), to be awaited.
    pub async fn probe_async(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status> {
        let (comm, wanted) = (self.clone(), Envelope::new(source, tag));
        let call = reason!("MPI_Probe", wanted.source, wanted.tag, self.as_raw());
        let found = engine::submit(call, move |abandoned| {
            // SAFETY: the engine tests where MPI may be called.
            if abandoned { Some(None) } else { unsafe { receive::probe(&comm, wanted, &call) }.map(Some) }
        });
        found.await?.expect("a probe that is awaited has not been abandoned")
    }

    /// Like [`probe`](Self::probe), but with no such message it lets other ULTs run once, and gives `None`.
    pub fn try_probe(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Option<Status>> {
        let wanted = Envelope::new(source, tag);
        let call = reason!("MPI_Iprobe", wanted.source, wanted.tag, self.as_raw());
        let _pass = gate::enter(&call)?;
        // SAFETY: we hold a pass.
        let found = unsafe { receive::probe(self, wanted, &call) };
        if found.is_none() {
            engine::yield_after_miss(&call);
        }
        found.transpose()
    }

    /// Refuses a source or a tag that MPI would. Unusual ones, such as `MPI_PROC_NULL`, are put to MPI itself.
    #[inline]
    fn check_envelope(&self, Envelope { source, tag }: Envelope, call: &Reason) -> Result<()> {
        /// Every MPI accepts the tags up to this one.
        const LEAST_TAG_BOUND: Tag = 32_767;

        if (0..self.size()).contains(&source) && (0..=LEAST_TAG_BOUND).contains(&tag) {
            return Ok(());
        }
        // SAFETY: the communicator is live, and each caller holds a pass.
        let probe = || unsafe { raw::MPI_Iprobe(source, tag, self.as_raw(), &mut 0, &mut raw::empty_status()) };
        Error::check(gate::exclusive(probe), call)
    }

    /// # Safety
    ///
    /// The caller must hold a pass, and lend the place until this returns.
    #[inline(always)]
    unsafe fn receive(&self, mut place: Place, wanted: Envelope, call: &Reason) -> Result<Status> {
        let mut receive = Receive::new(wanted, 0);
        // SAFETY: the caller's promise.
        unsafe { receive.start(self, &mut place, call).unwrap_or_else(|| receive.finish(self, place, call)) }
    }

    /// # Safety
    ///
    /// The caller must hold a pass, and keep `data` unchanged until the request is done.
    #[inline]
    pub(crate) unsafe fn start_send<B: Buffer + ?Sized>(
        &self,
        mode: Mode,
        data: &B,
        destination: Rank,
        tag: Tag,
        request: *mut MPI_Request,
    ) -> i32 {
        let start = match mode {
            Mode::Standard => raw::MPI_Isend,
            Mode::Synchronous => raw::MPI_Issend,
        };
        // SAFETY: a `Buffer` describes memory that it owns.
        unsafe {
            start(data.pointer(), data.count(), data.as_datatype().as_raw(), destination, tag, self.as_raw(), request)
        }
    }
}

/// A vector for a message. The caller must hold a pass.
unsafe fn room_for<T: Equivalence + Clone + Default>(message: &Matched) -> Vec<T> {
    // A message that is no whole number of elements must still be received, which reports it as truncated.
    // SAFETY: the caller's promise.
    vec![T::default(); unsafe { message.status().count_unchecked::<T>() }.unwrap_or(0)]
}
