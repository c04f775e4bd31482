//! Which ranks of the world a team's members are.

use std::sync::Arc;

use mpi::Rank;

/// An arithmetic progression of places in a sorted list of world ranks.
///
/// A progression within a progression is another, so splits of any depth share the list and add nothing to it.
#[derive(Clone, Debug)]
pub(crate) struct Map {
    /// `None` stands for the whole world.
    list: Option<Arc<[Rank]>>,
    start: Rank,
    /// Never zero.
    stride: Rank,
    size: Rank,
}

impl Map {
    pub fn world(size: Rank) -> Self {
        Self { list: None, start: 0, stride: 1, size }
    }

    /// These world ranks, which must ascend.
    pub fn listed(ranks: Vec<Rank>) -> Self {
        Self { start: 0, stride: 1, size: ranks.len() as Rank, list: Some(ranks.into()) }
    }

    #[inline]
    pub fn size(&self) -> Rank {
        self.size
    }

    /// Whether world ranks grow with the members' ranks. Otherwise they fall.
    pub fn ascends(&self) -> bool {
        self.stride > 0
    }

    /// The world rank of a member.
    #[inline]
    pub fn to_world(&self, member: Rank) -> Option<Rank> {
        let place = (0..self.size).contains(&member).then(|| self.start + member * self.stride)?;
        Some(self.list.as_ref().map_or(place, |list| list[place as usize]))
    }

    /// The member that a world rank is.
    #[inline]
    pub fn member(&self, world_rank: Rank) -> Option<Rank> {
        let place = match &self.list {
            Some(list) => list.binary_search(&world_rank).ok()? as Rank,
            None => world_rank,
        };
        let offset = place - self.start;
        Some(offset / self.stride).filter(|member| offset % self.stride == 0 && (0..self.size).contains(member))
    }

    /// The members' world ranks, in their order.
    pub fn world_ranks(&self) -> impl Iterator<Item = Rank> {
        (0..self.size).filter_map(|member| self.to_world(member))
    }

    /// `size` members, `stride` apart from `start` on, or why there are none such.
    pub fn strided(&self, start: Rank, stride: Rank, size: Rank) -> Result<Self, String> {
        if size < 1 {
            return Err(format!("the size is {size}, but a team needs a member"));
        }
        if stride == 0 && size > 1 {
            return Err(format!("a stride of 0 would list rank {start} {size} times"));
        }
        let last = i64::from(start) + i64::from(stride) * i64::from(size - 1);
        for (which, rank) in [("first", start.into()), ("last", last)] {
            if !(0..self.size.into()).contains(&rank) {
                let highest = self.size - 1;
                return Err(format!("the {which} member would be rank {rank}, but the parent's are 0 to {highest}"));
            }
        }
        let stride = if size == 1 { 1 } else { stride * self.stride };
        Ok(Self { list: self.list.clone(), start: self.start + start * self.stride, stride, size })
    }

    /// The row and the column of `member`, when the members are laid out in rows of `width`.
    pub fn row_and_column(&self, member: Rank, width: Rank) -> Result<(Self, Self), String> {
        if width < 1 {
            return Err(format!("the width is {width}, but a row needs a member"));
        }
        let (column, row_start) = (member % width, member - member % width);
        let row = self.strided(row_start, 1, width.min(self.size - row_start))?;
        Ok((row, self.strided(column, width, (self.size - 1 - column) / width + 1)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A job on one machine has no irregular shared team, so those are checked here.
    #[test]
    fn nested_splits_of_an_irregular_team_agree_with_a_list() {
        let list = vec![1, 2, 5, 6, 7, 12, 20];
        let mut teams = vec![(Map::listed(list.clone()), list, 0)];
        while let Some((map, list, depth)) = teams.pop() {
            assert_eq!(map.world_ranks().collect::<Vec<_>>(), list);
            assert!(list.is_sorted_by(|a, b| (a < b) == map.ascends()));
            for rank in 0..22 {
                assert_eq!(map.member(rank), list.iter().position(|&listed| listed == rank).map(|at| at as Rank));
            }
            for (start, stride) in (0..map.size()).flat_map(|start| [-3, -2, -1, 1, 2].map(|stride| (start, stride))) {
                let members = (0..).map_while(|step| list.get((start + step * stride) as usize).copied());
                let members: Vec<_> = members.collect();
                let size = members.len() as Rank;
                assert!(map.strided(start, stride, size + 1).is_err());
                teams.extend((depth < 3).then(|| (map.strided(start, stride, size).unwrap(), members, depth + 1)));
            }
        }
    }

    #[test]
    fn the_largest_world_does_not_overflow() {
        let world = Map::world(Rank::MAX);
        let ends = world.strided(Rank::MAX - 1, 1 - Rank::MAX, 2).unwrap();
        assert_eq!((ends.member(0), ends.to_world(0), ends.to_world(Rank::MAX)), (Some(1), Some(Rank::MAX - 1), None));
        assert_eq!(ends.strided(1, Rank::MIN, 1).unwrap().to_world(0), Some(0));
        assert!(world.strided(1, Rank::MAX, Rank::MAX).is_err());
        let (row, column) = world.row_and_column(Rank::MAX - 1, Rank::MAX - 1).unwrap();
        assert_eq!((row.size(), column.size()), (1, 2));
    }
}
