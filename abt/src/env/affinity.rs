//! The lists in `ABT_SET_AFFINITY`, which give each stream its CPUs.
//!
//! ```text
//! lists  = series(list)
//! list   = id | "{" series(id) "}"
//! series(x) = x [":" count [":" stride]], ...
//! ```
//!
//! `x:count:stride` stands for `count` copies of `x`, each shifted by `stride` from the one before.

use std::str::FromStr;

use super::take_integer;

/// The most ids that a setting may expand to.
const MAX_IDS: usize = 1 << 20;

type List = Vec<i64>;

/// Which CPUs each stream runs on. By default stream `n` has the `n`th CPU to itself.
#[derive(Clone, Debug, Default)]
pub struct Affinity(Vec<List>);

impl Affinity {
    /// The CPUs of the stream with this rank, ascending. An id is an index into `allowed`; ranks and ids wrap round.
    pub fn cpus_of(&self, rank: usize, allowed: &[usize]) -> Vec<usize> {
        let own = [rank as i64];
        let ids = rank.checked_rem(self.0.len()).map_or(&own[..], |index| &self.0[index]);
        let cpu = |id: &i64| Some(allowed[id.checked_rem_euclid(allowed.len() as i64)? as usize]);
        let mut cpus: Vec<_> = ids.iter().filter_map(cpu).collect();
        cpus.sort_unstable();
        cpus.dedup();
        cpus
    }
}

impl FromStr for Affinity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser(text);
        let lists = parser.series(Parser::list)?;
        if parser.0.trim().is_empty() { Ok(Self(lists)) } else { Err(parser.expected("a comma")) }
    }
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn series(&mut self, item: fn(&mut Self) -> Result<List, String>) -> Result<Vec<List>, String> {
        let (mut lists, mut ids) = (Vec::new(), 0usize);
        loop {
            let first = item(self)?;
            let count = if self.accept(':') { self.integer()? } else { 1 };
            let stride = if self.accept(':') { self.integer()? } else { 1 };
            ids = ids.saturating_add(first.len().saturating_mul(count as usize));
            if count < 1 || ids > MAX_IDS {
                return Err(format!("counts must be positive, and come to at most {MAX_IDS} ids"));
            }
            let shifted = |copy: i64| first.iter().map(|id| id.wrapping_add(copy.wrapping_mul(stride))).collect();
            lists.extend((0..count).map(shifted));
            if !self.accept(',') {
                return Ok(lists);
            }
        }
    }

    fn list(&mut self) -> Result<List, String> {
        if !self.accept('{') {
            return self.id();
        }
        let ids = self.series(Self::id)?.concat();
        if self.accept('}') { Ok(ids) } else { Err(self.expected("a closing brace")) }
    }

    fn id(&mut self) -> Result<List, String> {
        Ok(vec![self.integer()?])
    }

    fn integer(&mut self) -> Result<i64, String> {
        take_integer(&mut self.0).ok_or_else(|| self.expected("a number"))
    }

    fn accept(&mut self, symbol: char) -> bool {
        let Some(rest) = self.0.trim_start().strip_prefix(symbol) else { return false };
        self.0 = rest;
        true
    }

    fn expected(&self, what: &str) -> String {
        format!("expected {what} at {:?}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_three_streams(text: &str) -> [Vec<usize>; 3] {
        let affinity: Affinity = text.parse().unwrap();
        [0, 1, 2].map(|rank| affinity.cpus_of(rank, &[10, 11, 12, 13, 14, 15, 16, 17]))
    }

    #[test]
    fn counts_and_strides_expand_at_both_levels() {
        assert_eq!(first_three_streams("3, {5} ,1"), [[13], [15], [11]]);
        assert_eq!(first_three_streams("6:3:-2"), [[16], [14], [12]]);
        assert_eq!(first_three_streams("{0:2:4}:3"), [[10, 14], [11, 15], [12, 16]]);
    }

    #[test]
    fn ranks_and_ids_wrap_round() {
        assert_eq!(first_three_streams("{-1,7},9"), [[17], [11], [17]]);
    }

    #[test]
    fn a_malformed_or_huge_list_is_refused() {
        for text in ["", "{}", "{1", "1,", "1 2", "1:0", "1:-2", "1:2:", "1:2:3:4", "{{1}}", "{0:9999}:9999"] {
            assert!(text.parse::<Affinity>().is_err(), "{text:?}");
        }
    }
}
