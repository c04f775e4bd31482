//! Making communicators out of others.
//!
//! Only duplication has a nonblocking form in MPI. The rest are offloaded.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::{mem, ptr};

use mpi::Rank;
use mpi::ffi::{self, MPI_Comm};
use mpi::raw::AsRaw;

use crate::order::Turn;
use crate::reason::Reason;
use crate::watch::{Occupancy, Origin, note_collective};
use crate::{Comm, Error, Request, Result, engine, gate, offload, raw, reason};

/// Defines both forms of each call, from the function here that has the blocking one's name.
macro_rules! creations {
    ($($(#[$about:meta])* $name:ident / $awaited:ident($($argument:ident: $type:ty),*) -> $made:ty;)*) => {
        impl Comm {$(
            $(#[$about])*
            pub fn $name(&self, $($argument: $type),*) -> Result<$made> {
                let creation = $name(self, $($argument),*)?;
                let _occupancy = creation.occupy();
                creation.run().map(Made::from_new)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), to be awaited.")]
            /// It starts when it is first polled, and needs the thread level `multiple`.
            pub async fn $awaited(&self, $($argument: $type),*) -> Result<$made> {
                let creation = $name(self, $($argument),*)?;
                drop(creation.occupy());
                offload::run_async(creation.call, || creation.run()).await.map(Made::from_new)
            }
        )*}
    };
}

creations! {
    /// The ranks that give the same `colour`, ordered by `key` and then by rank. One that gives `None` gets `None`.
    /// It is collective.
    ///
    /// ```standalone_crate
    /// # let mpi = roving_mpi::Mpi::init()?;
    /// # let world = mpi.world();
    /// let row = world.split(Some(world.rank() / 4), 0)?.expect("it gave a colour");
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok::<(), roving_mpi::Error>(())
    /// ```
    split / split_async(colour: Option<i32>, key: i32) -> Option<Comm>;
    /// The ranks that can share memory with this one, ordered by `key` and then by rank. It is collective.
    split_shared / split_shared_async(key: i32) -> Comm;
    /// These ranks, in this order. Only they call it, and `tag` tells apart calls that are made side by side.
    subset / subset_async(ranks: &[Rank], tag: i32) -> Comm;
    /// The first ranks, as a grid in row-major order. Each dimension has a length, and whether it wraps round. Ranks
    /// that are left over get `None`. It is collective.
    grid / grid_async(dimensions: &[(usize, bool)]) -> Option<Comm>;
    /// The same ranks, of which this one receives from `sources` and sends to `destinations`. It is collective.
    graph / graph_async(sources: &[Rank], destinations: &[Rank]) -> Comm;
}

impl Comm {
    /// A communicator with the same ranks, whose messages and collectives are apart from this one's. It is collective.
    pub fn duplicate(&self) -> Result<Self> {
        let call = reason!("MPI_Comm_dup", all of self.as_raw());
        gate::check_may_wait(&call)?;
        let _occupancy = Occupancy::begin(&call);
        self.start_duplicate()?.wait()?.0.claim()
    }

    /// [`duplicate`](Self::duplicate), to be awaited. It starts when it is first polled.
    pub async fn duplicate_async(&self) -> Result<Self> {
        let mut request = Some(self.start_duplicate()?);
        // The engine makes the `Comm`, so that one which nobody awaits any longer is freed.
        let made = engine::submit(reason!("MPI_Comm_dup", all of self.as_raw()), move || {
            request.take_if(|request| request.test() != Ok(false)).map(|request| request.wait()?.0.claim())
        });
        made.wait().await?
    }

    fn start_duplicate(&self) -> Result<Request<Duplicate>> {
        let call = reason!("MPI_Comm_dup", all of self.as_raw());
        let (parent, turn) = (self.clone(), Arc::new(Turn::take(self)));
        let unborn = Duplicate(raw::comm_null(), Origin::child_of(self.as_raw(), call.kind.name));
        // MPICH's takes its place in the order at once.
        let kept_turn = raw::is_open_mpi().then(|| turn.clone());
        // SAFETY: the request holds the place that MPI writes the handle to, and the parent.
        unsafe {
            let start = move |new: &mut Duplicate, request| {
                (raw::MPI_Comm_idup(parent.as_raw(), &raw mut new.0, request), (parent, kept_turn))
            };
            Request::start_in_turn(call, Some(turn), unborn, start, |_, _| Ok(()))
        }
    }
}

/// Where `MPI_Comm_idup` writes its handle.
struct Duplicate(MPI_Comm, Origin);

// SAFETY: a handle means the same on every thread.
unsafe impl Send for Duplicate {}

impl Duplicate {
    fn claim(self) -> Result<Comm> {
        // SAFETY: the request succeeded, so this is a new communicator that is ours alone.
        unsafe { adopt(self.0, self.1) }
    }
}

/// The handle must be a new intracommunicator, and the caller's alone.
unsafe fn adopt(new: MPI_Comm, origin: Origin) -> Result<Comm> {
    let _pass = gate::enter(&reason!("MPI_Comm_group"))?;
    // SAFETY: the caller's promise, and we hold a pass.
    unsafe {
        origin.assign(new);
        Comm::from_raw(new)
    }
}

/// A call whose arguments have been checked. `make` takes the parent, and the place for the new handle.
struct Creation<F> {
    call: Reason,
    parent: Comm,
    /// None if it is not collective on the parent.
    turn: Option<Turn>,
    origin: Origin,
    make: F,
}

trait Make: FnOnce(MPI_Comm, &mut MPI_Comm) -> i32 + Send + 'static {}
impl<F: FnOnce(MPI_Comm, &mut MPI_Comm) -> i32 + Send + 'static> Make for F {}

fn creation<F: FnOnce(MPI_Comm, &mut MPI_Comm) -> i32>(call: Reason, parent: &Comm, make: F) -> Result<Creation<F>> {
    let (turn, origin) = (Some(Turn::take(parent)), Origin::child_of(parent.as_raw(), call.kind.name));
    Ok(Creation { call, parent: parent.clone(), turn, origin, make })
}

impl<F: Make> Creation<F> {
    fn occupy(&self) -> Option<Occupancy> {
        self.turn.is_some().then(|| Occupancy::begin(&self.call))
    }

    fn run(self) -> Result<Option<Comm>> {
        let Self { call, parent, turn, origin, make } = self;
        let _pass = gate::enter_to_wait(&call)?;
        if let Some(turn) = &turn {
            // SAFETY: we hold a pass.
            unsafe { turn.wait(&call) };
            note_collective(&call);
        }
        let mut new = raw::comm_null();
        // The turn ends on that thread, since this ULT's worker may be held by then.
        let make = || {
            let _turn = turn;
            make(parent.as_raw(), &mut new)
        };
        // SAFETY: `make` is `Send`, and handles mean the same on every thread.
        let code = unsafe { offload::run(&call, make) };
        Error::check(code.map_err(|cause| offload::no_thread(&call, cause))?, &call)?;
        // SAFETY: it is a new intracommunicator, and ours alone.
        (new != raw::comm_null()).then(|| unsafe { adopt(new, origin) }).transpose()
    }
}

/// What a call gives: a communicator, or perhaps none.
trait Made {
    fn from_new(new: Option<Comm>) -> Self;
}

impl Made for Option<Comm> {
    fn from_new(new: Option<Comm>) -> Self {
        new
    }
}

impl Made for Comm {
    fn from_new(new: Option<Comm>) -> Self {
        new.expect("this call leaves no rank out")
    }
}

fn split(parent: &Comm, colour: Option<i32>, key: i32) -> Result<Creation<impl Make + use<>>> {
    let call = reason!("MPI_Comm_split", all of parent.as_raw());
    if let Some(colour) = colour.filter(|&colour| colour < 0) {
        return Err(Error::invalid(call, format!("the colour is {colour}, but must not be negative")));
    }
    // SAFETY: it writes only the handle.
    creation(call, parent, move |parent, new| unsafe {
        raw::MPI_Comm_split(parent, colour.unwrap_or(raw::undefined()), key, new)
    })
}

fn split_shared(parent: &Comm, key: i32) -> Result<Creation<impl Make + use<>>> {
    // SAFETY: it writes only the handle.
    creation(reason!("MPI_Comm_split_type", all of parent.as_raw()), parent, move |parent, new| unsafe {
        raw::MPI_Comm_split_type(parent, raw::comm_type_shared(), key, raw::info_null(), new)
    })
}

fn subset(parent: &Comm, ranks: &[Rank], tag: i32) -> Result<Creation<impl Make + use<>>> {
    let call = reason!("MPI_Comm_create_group", parent.as_raw());
    let ranks = members(parent, ranks, &call)?;
    let mut listed = vec![false; parent.size() as usize];
    if let Some(rank) = ranks.iter().find(|&&rank| mem::replace(&mut listed[rank as usize], true)) {
        return Err(Error::invalid(call, format!("rank {rank} is listed twice")));
    } else if !listed[parent.rank() as usize] {
        return Err(Error::invalid(call, format!("the caller, rank {}, is not among {ranks:?}", parent.rank())));
    }
    // SAFETY: the ranks are distinct members, so both groups are made, and they are ours to free.
    let make = move |parent, new: &mut MPI_Comm| unsafe {
        let (mut all, mut some) = (raw::group_null(), raw::group_null());
        raw::MPI_Comm_group(parent, &mut all);
        raw::MPI_Group_incl(all, ranks.len() as i32, ranks.as_ptr(), &mut some);
        let code = raw::MPI_Comm_create_group(parent, some, tag, new);
        raw::MPI_Group_free(&mut some);
        raw::MPI_Group_free(&mut all);
        code
    };
    let origin = Origin::tagged(call.kind.name, tag);
    Ok(Creation { call, parent: parent.clone(), turn: None, origin, make })
}

fn grid(parent: &Comm, dimensions: &[(usize, bool)]) -> Result<Creation<impl Make + use<>>> {
    let call = reason!("MPI_Cart_create", all of parent.as_raw());
    let places = dimensions.iter().fold(1_usize, |places, &(length, _)| places.saturating_mul(length));
    if !(1..=parent.size() as usize).contains(&places) {
        return Err(Error::invalid(
            call,
            format!("the grid has {places} places, but must have 1 to {}", parent.size()),
        ));
    }
    let (lengths, wraps): (Vec<_>, Vec<_>) =
        dimensions.iter().map(|&(length, wraps)| (length as i32, i32::from(wraps))).unzip();
    // SAFETY: both arrays have the length that is given.
    creation(call, parent, move |parent, new| unsafe {
        raw::MPI_Cart_create(parent, lengths.len() as i32, lengths.as_ptr(), wraps.as_ptr(), 0, new)
    })
}

fn graph(parent: &Comm, sources: &[Rank], destinations: &[Rank]) -> Result<Creation<impl Make + use<>>> {
    let call = reason!("MPI_Dist_graph_create_adjacent", all of parent.as_raw());
    let (sources, destinations) = (members(parent, sources, &call)?, members(parent, destinations, &call)?);
    creation(call, parent, move |parent, new| {
        let array = |ranks: &[Rank]| (ranks.len() as i32, if ranks.is_empty() { ptr::null() } else { ranks.as_ptr() });
        let ((inward, from), (outward, to)) = (array(&sources), array(&destinations));
        // SAFETY: both arrays have the lengths that are given, and the weights are a constant.
        unsafe {
            let (weights, info) = (ffi::RSMPI_UNWEIGHTED(), raw::info_null());
            raw::MPI_Dist_graph_create_adjacent(parent, inward, from, weights, outward, to, weights, info, 0, new)
        }
    })
}

fn members(parent: &Comm, ranks: &[Rank], call: &Reason) -> Result<Vec<Rank>> {
    match ranks.iter().find(|rank| !(0..parent.size()).contains(rank)) {
        Some(rank) => {
            Err(Error::invalid(call, format!("it lists rank {rank}, but the ranks are 0 to {}", parent.size() - 1)))
        }
        None => Ok(ranks.to_vec()),
    }
}
