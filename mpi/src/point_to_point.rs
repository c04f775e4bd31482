//! Sends, receives and probes.
#![allow(unsafe_code)]

use mpi::datatype::{Buffer, BufferMut, Equivalence};
use mpi::ffi::{MPI_Message, MPI_Request, MPI_Status};
use mpi::raw::AsRaw;
use mpi::{Rank, Tag};

use crate::comm::run;
use crate::reason::Reason;
use crate::request::OnDrop;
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
        let (_pass, mut request) = (gate::enter(&call)?, raw::request_null());
        // SAFETY: we hold a pass, and the data is borrowed until the request is done.
        unsafe {
            let _turn = engine::pace_send(&call, data.count(), data.as_datatype().as_raw(), destination, self.as_raw());
            Error::check(
                gate::exclusive(|| self.start_send(Mode::Standard, data, destination, tag, &mut request)),
                &call,
            )?;
            Error::check(engine::wait(&call, &mut request, raw::status_ignore()), &call)
        }
    }

    /// Sends `data`, and waits until a receive has matched it.
    pub fn ssend<B: Buffer + ?Sized>(&self, data: &B, destination: Rank, tag: Tag) -> Result<()> {
        let call = reason!("MPI_Ssend", destination, tag, self.as_raw());
        // SAFETY: the data is borrowed until the request is done.
        unsafe { run(&call, |request| self.start_send(Mode::Synchronous, data, destination, tag, request)) }.map(drop)
    }

    /// Receives a message into `buffer`. The source and the tag may each be [`Any`](crate::Any).
    #[inline]
    pub fn recv<B>(&self, buffer: &mut B, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status>
    where
        B: BufferMut + ?Sized,
    {
        let (source, tag) = (source.into().source(), tag.into().tag());
        let call = reason!("MPI_Recv", source, tag, self.as_raw());
        // SAFETY: the buffer is borrowed until the request is done.
        unsafe { run(&call, |request| self.start_recv(buffer, source, tag, request)) }.map(Status)
    }

    /// Receives a message of any length. Unlike a probe and then a receive, no other caller can take it in between.
    pub fn recv_vec<T>(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<(Vec<T>, Status)>
    where
        T: Equivalence + Clone + Default,
    {
        let (source, tag) = (source.into().source(), tag.into().tag());
        let call = reason!("MPI_Mprobe", source, tag, self.as_raw());
        let _pass = gate::enter(&call)?;
        let (mut message, mut status) = (raw::message_null(), raw::empty_status());
        // SAFETY: the call is plain MPI on locals, which any thread that the level admits may make.
        let code = unsafe {
            engine::poll(&call, |found| raw::MPI_Improbe(source, tag, self.as_raw(), found, &mut message, &mut status))
        };
        Error::check(code, &call)?;
        let (call, mut request) = (reason!("MPI_Mrecv", source, tag, self.as_raw()), raw::request_null());
        let mut data = room_for(&status);
        // SAFETY: the vector outlives the request, and the message is ours.
        unsafe {
            Error::check(gate::exclusive(|| start_matched(&mut data, message, &mut request)), &call)?;
            Error::check(engine::wait(&call, &mut request, &mut status), &call)?;
        }
        Ok((data, Status(status)))
    }

    /// [`recv_vec`](Self::recv_vec), to be awaited. Dropping it loses a message only if it has begun to read one.
    pub async fn recv_vec_async<T>(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<(Vec<T>, Status)>
    where
        T: Equivalence + Clone + Default + Send + 'static,
    {
        let (source, tag) = (source.into(), tag.into());
        loop {
            match self.try_receive_vec(source.source(), tag.tag())? {
                Some(request) => return request.await,
                None => self.probe_async(source, tag).await.map(drop)?,
            }
        }
    }

    fn try_receive_vec<T>(&self, source: Rank, tag: Tag) -> Result<Option<Request<Vec<T>>>>
    where
        T: Equivalence + Clone + Default + Send + 'static,
    {
        let call = reason!("MPI_Mrecv", source, tag, self.as_raw());
        let _pass = gate::enter(&call)?;
        let (mut found, mut message, mut status) = (0, raw::message_null(), raw::empty_status());
        // SAFETY: the call is plain MPI on locals.
        let probe = || unsafe { raw::MPI_Improbe(source, tag, self.as_raw(), &mut found, &mut message, &mut status) };
        Error::check(gate::exclusive(probe), &call)?;
        // SAFETY: the request holds the vector, and the message is ours.
        let start = || unsafe {
            Request::start(call, room_for(&status), OnDrop::Finish, |data, request| {
                start_matched(data, message, request)
            })
        };
        (found != 0).then(start).transpose()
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
        let (source, receive_tag) = (source.into().source(), receive_tag.into().tag());
        let sending = reason!("MPI_Sendrecv to", destination, send_tag, self.as_raw());
        let receiving = reason!("MPI_Sendrecv from", source, receive_tag, self.as_raw());
        let _pass = gate::enter(&receiving)?;
        // Nothing can be undone once it has started, so whatever could refuse the second half is tried first.
        let (count, datatype, pointer) = (buffer.count(), buffer.as_datatype(), buffer.pointer_mut());
        self.check_envelope(source, receive_tag, &receiving)?;
        let (mut send, mut receive, mut status) = (raw::request_null(), raw::request_null(), raw::empty_status());
        // SAFETY: both buffers are borrowed until the requests that were started are done.
        unsafe {
            let started = gate::exclusive(|| self.start_send(Mode::Standard, data, destination, send_tag, &mut send));
            Error::check(started, &sending)?;
            let received = match gate::exclusive(|| {
                raw::MPI_Irecv(pointer, count, datatype.as_raw(), source, receive_tag, self.as_raw(), &mut receive)
            }) {
                0 => engine::wait(&receiving, &mut receive, &mut status),
                failed => failed,
            };
            let sent = engine::wait(&sending, &mut send, raw::status_ignore());
            Error::check(received, &receiving).and(Error::check(sent, &sending))?;
        }
        Ok(Status(status))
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
        let (source, tag) = (source.into(), receive_tag.into());
        let call = reason!("MPI_Sendrecv from", source.source(), tag.tag(), self.as_raw());
        gate::enter(&call).and_then(|_pass| self.check_envelope(source.source(), tag.tag(), &call))?;
        let sending = self.isend(data, destination, send_tag)?;
        let (buffer, status) = self.irecv(buffer, source, tag)?.await?;
        Ok((sending.await?.0, buffer, status))
    }

    /// Waits until there is a message that a receive with these arguments would get, and leaves it there.
    pub fn probe(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status> {
        let (source, tag) = (source.into().source(), tag.into().tag());
        let (call, mut status) = (reason!("MPI_Probe", source, tag, self.as_raw()), raw::empty_status());
        let _pass = gate::enter(&call)?;
        // SAFETY: the call is plain MPI on locals, which any thread that the level admits may make.
        let code = unsafe { engine::poll(&call, |found| self.iprobe(source, tag, found, &mut status)) };
        Error::check(code, &call).map(|()| Status(status))
    }

    /// [`probe`](Self::probe), to be awaited.
    pub async fn probe_async(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Status> {
        let (comm, source, tag) = (self.clone(), source.into().source(), tag.into().tag());
        let call = reason!("MPI_Probe", source, tag, self.as_raw());
        let found = engine::submit(call, move |abandoned| {
            if abandoned {
                return Some(None);
            }
            let (mut found, mut status) = (0, raw::empty_status());
            let code = gate::exclusive(|| comm.iprobe(source, tag, &mut found, &mut status));
            (found != 0 || code != 0).then(|| Some(Error::check(code, &call).map(|()| Status(status))))
        });
        found.await?.expect("a probe that is awaited has not been abandoned")
    }

    /// Like [`probe`](Self::probe), but with no such message it lets other ULTs run once, and gives `None`.
    pub fn try_probe(&self, source: impl Into<Select>, tag: impl Into<Select>) -> Result<Option<Status>> {
        let (source, tag) = (source.into().source(), tag.into().tag());
        let call = reason!("MPI_Iprobe", source, tag, self.as_raw());
        let _pass = gate::enter(&call)?;
        let (mut found, mut status) = (0, raw::empty_status());
        Error::check(gate::exclusive(|| self.iprobe(source, tag, &mut found, &mut status)), &call)?;
        if found == 0 {
            engine::yield_after_miss(&call);
        }
        Ok((found != 0).then_some(Status(status)))
    }

    fn iprobe(&self, source: Rank, tag: Tag, found: &mut i32, status: &mut MPI_Status) -> i32 {
        // SAFETY: the communicator is live, and each caller holds a pass.
        unsafe { raw::MPI_Iprobe(source, tag, self.as_raw(), found, status) }
    }

    /// Refuses a source or a tag that MPI would. Unusual ones, such as `MPI_PROC_NULL`, are put to MPI itself.
    #[inline]
    fn check_envelope(&self, source: Rank, tag: Tag, call: &Reason) -> Result<()> {
        /// Every MPI accepts the tags up to this one.
        const LEAST_TAG_BOUND: Tag = 32_767;

        if (0..self.size()).contains(&source) && (0..=LEAST_TAG_BOUND).contains(&tag) {
            return Ok(());
        }
        Error::check(gate::exclusive(|| self.iprobe(source, tag, &mut 0, &mut raw::empty_status())), call)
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

    /// # Safety
    ///
    /// The caller must hold a pass, and leave `buffer` alone until the request is done.
    #[inline]
    pub(crate) unsafe fn start_recv<B: BufferMut + ?Sized>(
        &self,
        buffer: &mut B,
        source: Rank,
        tag: Tag,
        request: *mut MPI_Request,
    ) -> i32 {
        let (count, datatype) = (buffer.count(), buffer.as_datatype());
        // SAFETY: a `BufferMut` describes memory that it owns.
        unsafe { raw::MPI_Irecv(buffer.pointer_mut(), count, datatype.as_raw(), source, tag, self.as_raw(), request) }
    }
}

/// A vector for the message that a probe gave `status` for. The caller must hold a pass.
fn room_for<T: Equivalence + Clone + Default>(status: &MPI_Status) -> Vec<T> {
    let (datatype, mut count) = (T::equivalent_datatype(), 0);
    // SAFETY: MPI filled the status, and the datatype is live.
    gate::exclusive(|| unsafe { raw::MPI_Get_count(status, datatype.as_raw(), &mut count) });
    // A message that is no whole number of elements must still be received, which reports it as truncated.
    vec![T::default(); count.try_into().unwrap_or(0)]
}

/// # Safety
///
/// The message must be the caller's, who must hold a pass, and leave `room` alone until the request is done.
unsafe fn start_matched<T: Equivalence>(room: &mut [T], mut message: MPI_Message, request: *mut MPI_Request) -> i32 {
    let (pointer, count, datatype) = (room.as_mut_ptr().cast(), room.len() as i32, T::equivalent_datatype());
    // SAFETY: the slice has `count` elements.
    unsafe { raw::MPI_Imrecv(pointer, count, datatype.as_raw(), &mut message, request) }
}
