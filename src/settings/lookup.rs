//! Finds the text of each setting, and spots names that are not settings.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, Write};
use std::sync::Once;

use super::syntax::Syntax;
use super::{NAMES, Setting, Source};
use crate::{Error, ErrorKind};

const PREFIX: &str = "ROVING_";

/// The builder's overrides, in front of the environment.
#[derive(Default)]
pub(super) struct Lookup {
    overrides: BTreeMap<&'static str, String>,
}

impl Lookup {
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let known = NAMES.iter().find(|&&known| known == name);
        let known = known.ok_or_else(|| Error::new(ErrorKind::BadSetting, not_a_setting(name)))?;
        self.overrides.insert(known, text.to_owned());
        Ok(())
    }

    pub fn read<T>(&self, name: &str, syntax: &Syntax<T>, default: fn() -> T) -> Result<Setting<T>, Error> {
        let refuse = |text: &str, source| {
            let message = format!("{name} cannot be {text:?} (from the {source}): it accepts {}", syntax.accepts);
            Error::new(ErrorKind::BadSetting, message)
        };
        let (text, source) = match (self.overrides.get(name), env::var(name)) {
            (Some(text), _) => (text.clone(), Source::Builder),
            // `NAME= program` is how a shell user takes a variable away.
            (None, Ok(text)) if !text.trim().is_empty() => (text, Source::Environment),
            (None, Err(env::VarError::NotUnicode(text))) => {
                return Err(refuse(&text.to_string_lossy(), Source::Environment));
            }
            (None, _) => return Ok(Setting { value: default(), source: Source::Default }),
        };
        let value = (syntax.parse)(text.trim()).ok_or_else(|| refuse(&text, source))?;
        Ok(Setting { value, source })
    }
}

pub(super) fn warn_of_unknown_variables() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        for (name, _) in env::vars_os() {
            let name = name.to_string_lossy();
            if name.to_ascii_uppercase().starts_with(PREFIX) && !NAMES.contains(&&*name) {
                // One write, so that the lines of several ranks do not mix. A closed standard error is no fault of ours.
                let _ = io::stderr().write_all(format!("roving: warning: {}\n", not_a_setting(&name)).as_bytes());
            }
        }
    });
}

fn not_a_setting(name: &str) -> String {
    let typed = name.to_ascii_uppercase();
    let typed = typed.strip_prefix(PREFIX).unwrap_or(&typed);
    // By its letters, OpenMP's name for the count is nearest to the choice between ULTs and pthreads.
    let typed =
        if typed.contains("THREAD") && ["NUM", "COUNT", "NTHREAD", "MAX"].iter().any(|word| typed.contains(word)) {
            "WORKERS"
        } else {
            typed
        };
    let likeness =
        |known: &str| strsim::sorensen_dice(typed, known) + strsim::normalized_damerau_levenshtein(typed, known);
    let nearest = NAMES.iter().max_by(|a, b| likeness(&a[PREFIX.len()..]).total_cmp(&likeness(&b[PREFIX.len()..])));
    format!("{} is not a setting; the nearest is {}", name.escape_debug(), nearest.expect("there are settings"))
}
