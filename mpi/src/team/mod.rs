//! Teams: subsets of the world that cost no communication to make.
//!
//! | Module | Its job |
//! |---|---|
//! | `map` | The members, as arithmetic |
//! | `collectives` | The checks on a collective, and the choice between MPI's and ours |
//! | `exchange` | Our collectives, as patterns of messages |
//! | `post` | Sending and matching those messages |
//! | `convert` | Giving a team a communicator |

mod collectives;
mod convert;
mod exchange;
mod map;
mod post;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use mpi::Rank;
use roving_pthread::lock;

pub(crate) use map::Map;
use post::Post;

use crate::reason::Reason;
use crate::{Comm, Error, Mpi, Result, reason};

/// What a new team can do. Every member must give the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TeamConfig {
    collectives: bool,
    contexts: u32,
}

impl TeamConfig {
    /// A team with collectives, and any number of contexts.
    pub const fn new() -> Self {
        Self { collectives: true, contexts: u32::MAX }
    }

    /// Makes the team a map of ranks alone, with no collectives and no windows. Its children may have both.
    pub const fn without_collectives(self) -> Self {
        Self { collectives: false, ..self }
    }

    /// Lets each member hold at most so many of the team's contexts at once.
    pub const fn with_contexts(self, contexts: u32) -> Self {
        Self { contexts, ..self }
    }

    /// Whether the team has collectives.
    pub const fn has_collectives(self) -> bool {
        self.collectives
    }

    /// The most contexts that each member may hold.
    pub const fn contexts(self) -> u32 {
        self.contexts
    }
}

impl Default for TeamConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// An ordered subset of the world's ranks, of which this process is one.
///
/// Clones are the same team. Every member must start a team's collectives in the same order, but those of different
/// teams may run side by side, in any order. Splitting and dropping send nothing, and a child outlives its parent.
///
/// ```standalone_crate
/// # use roving_mpi::{Mpi, SystemOperation, Team, TeamConfig};
/// # let mpi = Mpi::init()?;
/// let world = Team::world(&mpi)?;
/// let (row, _column) = world.split_2d(4, TeamConfig::new(), TeamConfig::new())?;
/// let mut sum = [world.rank()];
/// row.all_reduce(&mut sum, SystemOperation::sum())?;
/// # Ok::<(), roving_mpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Team(Arc<Inner>);

struct Inner {
    map: Map,
    rank: Rank,
    config: TeamConfig,
    /// The parent's id, the [`Split`], and how often the parent had been split that way. It is the same on all
    /// members, and no other team of any member has it.
    id: Box<[u8]>,
    splits: Mutex<BTreeMap<SplitId, u64>>,
    /// How many of our own collectives have been started.
    exchanges: AtomicU64,
    contexts: AtomicU32,
    /// Set in the course of a collective, so all members turn to MPI's collectives at the same call.
    comm: OnceLock<Comm>,
    post: Arc<Post>,
}

/// The arguments of a split.
struct Split(Shape, [Rank; 3], TeamConfig);

type SplitId = [u32; 5];

impl Split {
    fn id(&self) -> SplitId {
        let &Self(shape, numbers, config) = self;
        let [first, second, third] = numbers.map(Rank::cast_unsigned);
        [(shape as u32) << 1 | u32::from(config.collectives), first, second, third, config.contexts]
    }
}

#[derive(Clone, Copy)]
enum Shape {
    Strided,
    Row,
    Column,
    Shared,
    Twin,
}

/// The world's team and the shared one.
static ROOTS: OnceLock<(Team, Team)> = OnceLock::new();

impl Team {
    /// Every rank, in the world's order.
    ///
    /// A process's first call of this or of [`shared`](Self::shared) is a collective on `MPI_COMM_WORLD`. Later ones
    /// are local, and give the same team.
    pub fn world(mpi: &Mpi) -> Result<Self> {
        Ok(roots(mpi)?.0.clone())
    }

    /// The ranks that can share memory with this one, in the world's order. See [`world`](Self::world).
    pub fn shared(mpi: &Mpi) -> Result<Self> {
        Ok(roots(mpi)?.1.clone())
    }

    /// This process's rank in the team.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.0.rank
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> Rank {
        self.0.map.size()
    }

    /// What the team was made with.
    pub fn config(&self) -> TeamConfig {
        self.0.config
    }

    /// The rank in `other` of this team's member `rank`, or `None` if it is not a member there.
    pub fn translate(&self, rank: Rank, other: &Team) -> Result<Option<Rank>> {
        Ok(other.map().member(self.world_rank(rank, &reason!("Team::translate"))?))
    }

    /// The team of `size` members that are `stride` apart from `start` on, or `None` if the caller is not among them.
    ///
    /// The stride may be negative, and for one member zero. The call is local, and only the new members need make it.
    /// Splits of one team with the very same arguments are told apart by their order, and no others need one.
    pub fn split_strided(&self, start: Rank, stride: Rank, size: Rank, config: TeamConfig) -> Result<Option<Team>> {
        let map = self.0.map.strided(start, stride, size);
        let map = map.map_err(|cause| Error::invalid("Team::split_strided", cause))?;
        Ok(self.child(map, Split(Shape::Strided, [start, stride, size], config)))
    }

    /// Lays the members out in rows of `width`, of which the last may be short, and gives the caller's row and column.
    ///
    /// It is local, like [`split_strided`](Self::split_strided). For three dimensions, split the row or column again.
    pub fn split_2d(&self, width: Rank, row: TeamConfig, column: TeamConfig) -> Result<(Team, Team)> {
        let maps = self.0.map.row_and_column(self.rank(), width);
        let maps = maps.map_err(|cause| Error::invalid("Team::split_2d", cause))?;
        // Other rows' members may give other configurations, so neither id depends on the other team's.
        let row = self.own_child(maps.0, Split(Shape::Row, [width, 0, 0], row));
        Ok((row, self.own_child(maps.1, Split(Shape::Column, [width, 0, 0], column))))
    }

    /// The same members, with an order of collectives of their own. Its place among this team's collectives names it.
    pub(crate) fn twin(&self) -> Team {
        self.own_child(self.0.map.clone(), Split(Shape::Twin, [0; 3], TeamConfig::new()))
    }

    fn own_child(&self, map: Map, split: Split) -> Team {
        self.child(map, split).expect("the map was made round the caller")
    }

    fn child(&self, map: Map, split: Split) -> Option<Team> {
        let rank = map.member(self.0.post.rank())?;
        let uses = *lock(&self.0.splits).entry(split.id()).and_modify(|uses| *uses += 1).or_default();
        let id = [&*self.0.id, split.id().map(u32::to_le_bytes).as_flattened(), &uses.to_le_bytes()].concat();
        Some(Self::new(map, rank, split.2, id.into(), self.0.post.clone()))
    }

    fn new(map: Map, rank: Rank, config: TeamConfig, id: Box<[u8]>, post: Arc<Post>) -> Self {
        let (splits, exchanges, contexts, comm) = Default::default();
        Self(Arc::new(Inner { map, rank, config, id, splits, exchanges, contexts, comm, post }))
    }

    #[inline]
    pub(crate) fn map(&self) -> &Map {
        &self.0.map
    }

    /// How many of the team's contexts this process holds. They are counted only if there is a limit.
    pub(crate) fn live_contexts(&self) -> Option<&AtomicU32> {
        (self.0.config.contexts < u32::MAX).then_some(&self.0.contexts)
    }

    #[inline]
    pub(crate) fn world_rank(&self, rank: Rank, call: &Reason) -> Result<Rank> {
        self.0.map.to_world(rank).ok_or_else(|| {
            Error::invalid(
                call,
                format_args!("rank {rank} is outside the team, whose ranks are 0 to {}", self.size() - 1),
            )
        })
    }

    /// Whether all members can share memory. They all give the same answer.
    pub(crate) fn shares_memory(&self) -> bool {
        self.members_on_this_machine() == self.size() as usize
    }

    pub(crate) fn members_on_this_machine(&self) -> usize {
        let (_, shared) = ROOTS.get().expect("every team descends from the roots");
        shared.map().world_ranks().filter(|&rank| self.0.map.member(rank).is_some()).count()
    }
}

fn roots(mpi: &Mpi) -> Result<&'static (Team, Team)> {
    static FOUNDING: roving_sync::Mutex<()> = roving_sync::Mutex::new(());

    let _founding = FOUNDING.lock();
    if let Some(roots) = ROOTS.get() {
        return Ok(roots);
    }
    let comm = mpi.world().duplicate()?;
    let post = Arc::new(Post::new(comm.duplicate()?));
    let node = comm.split_shared(comm.rank())?;
    let mut neighbours = vec![0; node.size() as usize];
    node.all_gather(&comm.rank(), &mut neighbours)?;

    let world = Team::new(Map::world(comm.size()), comm.rank(), TeamConfig::new(), Box::default(), post);
    let shared = world.own_child(Map::listed(neighbours), Split(Shape::Shared, [0; 3], TeamConfig::new()));
    world.0.comm.get_or_init(|| comm);
    shared.0.comm.get_or_init(|| node);
    Ok(ROOTS.get_or_init(|| (world, shared)))
}

impl fmt::Debug for Team {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Team");
        out.field("rank", &self.rank()).field("size", &self.size()).field("config", &self.config()).finish()
    }
}
