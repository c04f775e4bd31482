//! Finds the orderings and fences in a source file, and puts each behind the switch.

/// One ordering or fence in the source.
pub struct Site {
    pub path: String,
    pub line: usize,
    /// The function's name, and `#2` onwards for later sites of the same ordering in functions of that name.
    place: String,
    function: String,
    written: &'static str,
    is_fence: bool,
}

impl Site {
    /// Each ordering that is one step weaker. loom treats a `SeqCst` access as `AcqRel`, so that goes all the way.
    pub fn weakenings(&self) -> &'static [&'static str] {
        match self.written {
            "AcqRel" => &["Acquire", "Release"],
            "SeqCst" if self.is_fence => &["AcqRel", "Relaxed"],
            _ => &["Relaxed"],
        }
    }

    /// Names a mutant in a way that outlasts edits elsewhere in the file.
    pub fn name(&self, weaker: &str) -> String {
        let Self { path, place, written, .. } = self;
        match (self.is_fence, weaker) {
            (true, "Relaxed") => format!("{path} {place} fence({written})->nothing"),
            (true, _) => format!("{path} {place} fence({written})->{weaker}"),
            (false, _) => format!("{path} {place} {written}->{weaker}"),
        }
    }
}

/// Returns the new text, with the same line numbers, and appends its sites. It relies on `rustfmt`'s layout.
pub fn rewrite(path: &str, source: &str, sites: &mut Vec<Site>) -> String {
    let (mut text, mut function, mut in_import, mut in_enum) = (String::new(), "", false, false);
    for (index, line) in source.lines().enumerate() {
        let (code, comment) = line.split_at(line.find("//").unwrap_or(line.len()));
        in_import |= code.split_whitespace().take(2).any(|word| word == "use");
        // A variant may have an ordering's name. Its uses are qualified, and so are not taken for one.
        in_enum = (in_enum || code.split_whitespace().take(2).any(|word| word == "enum")) && !code.ends_with('}');
        let mut copied = 0;
        let mut previous = "";
        for word in code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').filter(|word| !word.is_empty()) {
            let start = word.as_ptr().addr() - code.as_ptr().addr();
            let before = std::mem::replace(&mut previous, word);
            if before == "fn" {
                function = word;
            }
            let Some(written) = ordering(word).filter(|_| !in_import && !in_enum) else { continue };
            let is_fence = before.ends_with("fence") && code[..start].ends_with("fence(");
            let site = sites.len();
            if is_fence {
                text += &code[copied..start - before.len() - 1];
                text += &format!("::roving_pthread::switch::fence({site}, {before}, {word}");
            } else {
                text += &code[copied..start];
                text += &format!("::roving_pthread::switch::ordering({site}, {word})");
            }
            copied = start + word.len();
            let alike = |site: &&Site| site.path == path && site.function == function && site.written == written;
            let place = match sites.iter().filter(alike).count() {
                0 => function.to_owned(),
                earlier => format!("{function}#{}", earlier + 1),
            };
            sites.push(Site {
                path: path.into(),
                line: index + 1,
                place,
                function: function.into(),
                written,
                is_fence,
            });
        }
        in_import &= !code.contains(';');
        text.extend([&code[copied..], comment, "\n"]);
    }
    text
}

/// The ordering stronger than relaxed that `word` names, bare or through `Ordering::`.
fn ordering(word: &str) -> Option<&'static str> {
    let bare = word.rsplit_once("Ordering::").map_or(word, |(_, bare)| bare);
    ["Acquire", "Release", "AcqRel", "SeqCst"].into_iter().find(|&name| name == bare)
}
