//! `roving run` and `roving exec`: start a program with the interposer for its MPI preloaded.
//!
//! Each interposer is installed as `lib/roving/NAME/libroving_pmpi.so`, where NAME is the real name of the MPI library
//! that it was built on, such as `libmpi.so.40.30.4`. One for the standard ABI suits any library that is asked for as NAME.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::python::Python;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const INTERPOSER: &str = "libroving_pmpi.so";

/// Which of the job's ranks the user says are started this way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ranks {
    Every,
    Some,
}

pub fn command(name: &'static str) -> Command {
    let text = |name| Arg::new(name).value_parser(value_parser!(OsString));
    let for_help = "Use this program's MPI, where the command is a script or a debugger that starts it";
    Command::new(name)
        .arg(text("for").long("for").value_name("PROGRAM").help(for_help))
        .arg(Arg::new("print").long("print").action(ArgAction::SetTrue).help("Only print the interposer's path"))
        .arg(text("COMMAND").required(true).num_args(1..).trailing_var_arg(true).help("The program and its arguments"))
}

pub fn run(arguments: &ArgMatches, ranks: Ranks) -> Result<()> {
    let words = Vec::from_iter(arguments.get_many::<OsString>("COMMAND").into_iter().flatten());
    let (program, words) = words.split_first().expect("clap requires a program");
    let (subject, its_words) = match arguments.get_one("for") {
        Some(named) => (locate(named)?, &[][..]),
        None => (locate(program)?, words),
    };
    let own_path = env::current_exe()?;
    let prefix = own_path.ancestors().nth(2).unwrap_or(Path::new("/"));
    let python = Python::of(&subject, its_words);
    let libraries = match &python {
        Some(python) => python.loaded_by_mpi4py()?.into_iter().filter_map(Library::loaded_from).collect(),
        None => libraries_of(&subject)?,
    };
    let (interposer, mpi) = interposer_for(&subject, &libraries, prefix)?;
    if arguments.get_flag("print") {
        println!("{}", interposer.display());
        return Ok(());
    }

    let mut preloads = vec![interposer.as_path()];
    // mpi4py looks where the dynamic linker does not, which could give the interposer another MPI of the same name.
    if python.is_some() {
        preloads.extend(mpi.path.as_deref());
    }
    if let Some(path) = preloads.iter().find(|path| path.to_string_lossy().contains([' ', ':'])) {
        let path = path.display();
        return Err(format!("LD_PRELOAD cannot name {path}: install it in a path with no space or colon").into());
    }

    let mut command = process::Command::new(program);
    // What was preloaded already stays first: a sanitizer insists on it.
    command.args(words).env("LD_PRELOAD", appended("LD_PRELOAD", &preloads));
    if ranks == Ranks::Every {
        command.env("ROVING_EVERY_RANK", "yes");
    }
    if libraries.iter().any(|library| library.name.starts_with("libabt.so") && library.path.is_none()) {
        command.env("LD_LIBRARY_PATH", appended("LD_LIBRARY_PATH", &[&prefix.join("lib")]));
    }
    Err(format!("cannot run {}: {}", program.display(), command.exec()).into())
}

fn appended(variable: &str, paths: &[&Path]) -> OsString {
    let earlier = env::var_os(variable).filter(|value| !value.is_empty());
    Vec::from_iter(earlier.into_iter().chain(paths.iter().map(OsString::from))).join(OsStr::new(":"))
}

/// Finds a program as the shell would.
fn locate(program: &OsString) -> Result<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let found = match program.as_encoded_bytes().contains(&b'/') {
        true => Some(program.into()).filter(is_program),
        false => env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|at| at.join(program)).find(is_program),
    };
    Ok(found.ok_or_else(|| format!("cannot run {}: there is no such program", program.display()))?)
}

/// A shared library that a program needs, directly or not.
struct Library {
    /// What it is asked for as, such as `libmpi.so.40`.
    name: String,
    /// The real path of the file that was found.
    path: Option<PathBuf>,
}

/// A script or a static program has none.
fn libraries_of(program: &Path) -> Result<Vec<Library>> {
    // Its real path is what `$ORIGIN` stands for.
    let listing = process::Command::new("ldd").arg(program.canonicalize()?).output();
    let listing = listing.map_err(|error| format!("cannot run ldd, to find the program's MPI: {error}"))?.stdout;
    let library = |line: &str| {
        let (name, place) = line.trim().split_once(" => ")?;
        let path = place.rsplit_once(" (").and_then(|(path, _)| fs::canonicalize(path).ok());
        Some(Library { name: name.to_owned(), path })
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(library).collect())
}

/// The interposer, and the library that it suits.
fn interposer_for<'a>(program: &Path, libraries: &'a [Library], prefix: &Path) -> Result<(PathBuf, &'a Library)> {
    let folder = prefix.join("lib/roving");
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.path().join(INTERPOSER).exists());
    let mut installed: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    installed.sort_by_key(|name| version(name));
    for built_on in installed.iter().rev() {
        if let Some(mpi) = libraries.iter().find(|library| library.suits(built_on)) {
            return Ok((folder.join(built_on).join(INTERPOSER), mpi));
        }
    }
    let program = program.display();
    // The libraries of an MPI's other languages have longer names.
    let mpis = libraries.iter().filter(|library| library.name.starts_with("libmpi"));
    Err(match mpis.min_by_key(|library| library.name.len()).map(|mpi| (&mpi.name, mpi.file())) {
        None => format!(
            "{program} is not linked to a shared MPI library; if it starts a program that is, name that one with --for"
        ),
        Some((name, None)) => format!("{program} needs {name}, which the dynamic linker cannot find"),
        Some((_, Some(file))) => format!(
            "{program} uses {file}, for which {} has no interposer{}; build one in Roving's sources, with \
             `make install PREFIX={} MPICC=<that MPI's mpicc>`",
            folder.display(),
            if installed.is_empty() { String::new() } else { format!(" (only for {})", installed.join(", ")) },
            prefix.display(),
        ),
    }
    .into())
}

impl Library {
    /// Takes its name from the file's, since `libmpi.so.40.30.4` is asked for as `libmpi.so.40`.
    fn loaded_from(path: PathBuf) -> Option<Self> {
        let (stem, version) = path.file_name()?.to_str()?.split_once(".so")?;
        let major = Vec::from_iter(version.split('.').take(2)).join(".");
        Some(Self { name: format!("{stem}.so{major}"), path: Some(path) })
    }

    fn file(&self) -> Option<&str> {
        self.path.as_ref()?.file_name()?.to_str()
    }

    /// Whether an interposer that was built on that file works here: it is this one, or an earlier one of the same ABI.
    fn suits(&self, built_on: &str) -> bool {
        let has_same_abi = built_on.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('.'));
        self.file().is_some_and(|file| {
            [file, &self.name].contains(&built_on) || (has_same_abi && version(built_on) <= version(file))
        })
    }
}

fn version(file: &str) -> Vec<u32> {
    file.split('.').filter_map(|part| part.parse().ok()).collect()
}
