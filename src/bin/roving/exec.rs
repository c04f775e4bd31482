//! `roving run` and `roving exec`: start a program with the interposer for its MPI preloaded.
//!
//! Each interposer is installed as `lib/roving/NAME/libroving_pmpi.so`, where NAME is the real name of the MPI library
//! that it was built on, such as `libmpi.so.40.30.4`.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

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
    let mut words = arguments.get_many::<OsString>("COMMAND").into_iter().flatten();
    let program = words.next().expect("clap requires a program");
    let subject = locate(arguments.get_one("for").unwrap_or(program))?;
    let own_path = env::current_exe()?;
    let prefix = own_path.ancestors().nth(2).unwrap_or(Path::new("/"));
    let libraries = libraries_of(&subject)?;
    let interposer = interposer_for(&subject, &libraries, prefix)?;
    if arguments.get_flag("print") {
        println!("{}", interposer.display());
        return Ok(());
    } else if interposer.to_string_lossy().contains([' ', ':']) {
        return Err(format!(
            "LD_PRELOAD cannot name {}: install Roving in a path with no space or colon",
            interposer.display()
        )
        .into());
    }

    let mut command = process::Command::new(program);
    // What was preloaded already stays first: a sanitizer insists on it, and a profiler would see no calls otherwise.
    command.args(words).env("LD_PRELOAD", appended("LD_PRELOAD", &interposer));
    if ranks == Ranks::Every {
        command.env("ROVING_EVERY_RANK", "yes");
    }
    if libraries.iter().any(|library| library.name.starts_with("libabt.so") && library.file.is_none()) {
        command.env("LD_LIBRARY_PATH", appended("LD_LIBRARY_PATH", &prefix.join("lib")));
    }
    Err(format!("cannot run {}: {}", program.display(), command.exec()).into())
}

fn appended(variable: &str, path: &Path) -> OsString {
    let earlier = env::var_os(variable).filter(|value| !value.is_empty());
    Vec::from_iter(earlier.into_iter().chain([path.into()])).join(OsStr::new(":"))
}

/// Finds a program as the shell would.
fn locate(program: &OsString) -> Result<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let found = match program.as_encoded_bytes().contains(&b'/') {
        true => Some(program.into()).filter(is_program),
        false => env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|at| at.join(program)).find(is_program),
    };
    // Its real path is what `$ORIGIN` stands for.
    Ok(found.ok_or_else(|| format!("cannot run {}: there is no such program", program.display()))?.canonicalize()?)
}

/// A shared library that a program needs, directly or not.
struct Library {
    /// What it is asked for as, such as `libmpi.so.40`.
    name: String,
    /// The real name of the file that was found.
    file: Option<String>,
}

/// A script or a static program has none.
fn libraries_of(program: &Path) -> Result<Vec<Library>> {
    let listing = process::Command::new("ldd").arg(program).output();
    let listing = listing.map_err(|error| format!("cannot run ldd, to find the program's MPI: {error}"))?.stdout;
    let library = |line: &str| {
        let (name, place) = line.trim().split_once(" => ")?;
        let path = place.rsplit_once(" (").and_then(|(path, _)| fs::canonicalize(path).ok());
        let file = path.and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        Some(Library { name: name.to_owned(), file })
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(library).collect())
}

fn interposer_for(program: &Path, libraries: &[Library], prefix: &Path) -> Result<PathBuf> {
    let folder = prefix.join("lib/roving");
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.path().join(INTERPOSER).exists());
    let mut installed: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    installed.sort_by_key(|name| version(name));
    if let Some(best) = installed.iter().rfind(|built_on| libraries.iter().any(|library| library.suits(built_on))) {
        return Ok(folder.join(best).join(INTERPOSER));
    }
    let program = program.display();
    // The libraries of an MPI's other languages have longer names.
    let mpis = libraries.iter().filter(|library| library.name.starts_with("libmpi"));
    Err(match mpis.min_by_key(|library| library.name.len()) {
        None => format!(
            "{program} is not linked to a shared MPI library; if it starts a program that is, name that one with --for"
        ),
        Some(Library { name, file: None }) => format!("{program} needs {name}, which the dynamic linker cannot find"),
        Some(Library { file: Some(file), .. }) => format!(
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
    /// Whether an interposer that was built on that file works here: it is this one, or an earlier one of the same ABI.
    fn suits(&self, built_on: &str) -> bool {
        let has_same_abi = built_on.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('.'));
        self.file.as_ref().is_some_and(|file| file == built_on || (has_same_abi && version(built_on) <= version(file)))
    }
}

fn version(file: &str) -> Vec<u32> {
    file.split('.').filter_map(|part| part.parse().ok()).collect()
}
