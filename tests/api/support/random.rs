//! Repeatable random numbers.

/// A linear congruential generator, of which only the high bits are used.
pub struct Random(u64);

impl Random {
    /// Starts from `TEST_SEED`, or else 1. A failing test shows the seed.
    pub fn seeded() -> Self {
        let seed = std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().expect("TEST_SEED is a number"));
        println!("TEST_SEED={seed}");
        Self(seed)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|index| items.swap(index, self.below(index + 1)));
    }

    /// The words in random letter case, with random space around each.
    pub fn sloppy(&mut self, words: &[&str]) -> String {
        const SPACES: &[&str] = &["", "", " ", "  ", "\t"];
        let mut text = self.pick(SPACES).to_owned();
        for word in words {
            text.extend(word.chars().map(|letter| self.pick(&[letter, letter.to_ascii_uppercase()])));
            text += self.pick(SPACES);
        }
        text
    }

    /// Up to six of the pieces, run together.
    pub fn jumble(&mut self, pieces: &[&str]) -> String {
        (0..self.below(7)).map(|_| self.pick(pieces)).collect()
    }
}
