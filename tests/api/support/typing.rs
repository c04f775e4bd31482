//! Text as people type it.

use proptest::prelude::*;
use proptest::string::string_regex;

/// The words in any letter case, with any space around each.
pub fn sloppy(words: &[&str]) -> impl Strategy<Value = String> + use<> {
    let either_case = |letter: u8| format!(r"[\x{letter:02x}\x{:02x}]", letter.to_ascii_uppercase());
    let letters = |word: &&str| String::from_iter(word.bytes().map(either_case));
    let words = Vec::from_iter(words.iter().map(letters));
    string_regex(&format!("[ \t]{{0,2}}{}[ \t]{{0,2}}", words.join("[ \t]{0,2}"))).unwrap()
}
