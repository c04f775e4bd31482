//! Finds the MPI of a Python program.
//!
//! No file says which that is: a wheel of mpi4py chooses an MPI when it is imported. So the program's own Python imports
//! mpi4py in another process, without initialising MPI, and tells what it has loaded.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// How much of a script the kernel reads to find its interpreter.
const FIRST_LINE_LIMIT: u64 = 256;

/// A Python, as the program starts it.
pub struct Python {
    /// Links are not resolved, since a virtualenv's Python is a link that finds its packages by its own path.
    interpreter: OsString,
    options: Vec<OsString>,
    script: Option<PathBuf>,
}

impl Python {
    /// Returns `None` unless the program is a Python, or a script whose first line names a Python.
    pub fn of(program: &Path, arguments: &[&OsString]) -> Option<Self> {
        if is_python(program) || program.canonicalize().is_ok_and(|real| is_python(&real)) {
            Some(Self::from_arguments(program, arguments))
        } else {
            Self::from_first_line(program)
        }
    }

    /// Keeps only the options that decide where modules are found.
    fn from_arguments(interpreter: &Path, arguments: &[&OsString]) -> Self {
        let mut python = Self { interpreter: interpreter.into(), options: Vec::new(), script: None };
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            let Some(letters) = argument.as_bytes().strip_prefix(b"-") else {
                python.script = Some(argument.into());
                break;
            };
            for (index, &letter) in letters.iter().enumerate() {
                match letter {
                    b'E' | b'I' | b'P' | b'S' | b's' => python.options.push(OsStr::from_bytes(&[b'-', letter]).into()),
                    b'c' | b'm' => return python,
                    b'W' | b'X' if index + 1 == letters.len() => _ = arguments.next(),
                    b'W' | b'X' | b'-' => break,
                    _ => {}
                }
            }
        }
        python
    }

    /// Like the kernel, this takes all that follows the interpreter for one argument.
    fn from_first_line(script: &Path) -> Option<Self> {
        let mut start = Vec::new();
        File::open(script).ok()?.take(FIRST_LINE_LIMIT).read_to_end(&mut start).ok()?;
        let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?.trim_ascii();
        if !line.split(u8::is_ascii_whitespace).any(|word| is_python(Path::new(OsStr::from_bytes(word)))) {
            return None;
        }
        let mut parts = line.splitn(2, u8::is_ascii_whitespace).map(|part| OsStr::from_bytes(part.trim_ascii()).into());
        Some(Self { interpreter: parts.next()?, options: parts.collect(), script: Some(script.into()) })
    }

    /// The real paths of the files that are loaded once mpi4py is. An error says why it could not be imported.
    pub fn loaded_by_mpi4py(&self) -> Result<Vec<PathBuf>, String> {
        let script = self.script.as_ref().and_then(|script| script.canonicalize().ok());
        let output = Command::new(&self.interpreter)
            .args(&self.options)
            .args(["-c", include_str!("loaded_by_mpi4py.py")])
            .arg(script.as_deref().and_then(Path::parent).unwrap_or(Path::new("")))
            .env("MPI4PY_RC_INITIALIZE", "false")
            .output()
            .map_err(|error| format!("cannot run {}: {error}", self.interpreter.display()))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(output.stderr.trim_ascii());
            let cause = if said.is_empty() { output.status.to_string() } else { said.into_owned() };
            return Err(format!(
                "cannot tell which MPI this Python uses, since it cannot import mpi4py.MPI: {cause}\n\
                 Install mpi4py and an MPI for it (`{} -m pip install mpi4py`). If the program reaches MPI without \
                 mpi4py, name a program that is linked to that MPI with --for",
                self.words().display()
            ));
        }
        Ok(output.stdout.split(|&byte| byte == b'\n').map(|line| OsStr::from_bytes(line).into()).collect())
    }

    fn words(&self) -> OsString {
        [std::slice::from_ref(&self.interpreter), &self.options].concat().join(OsStr::new(" "))
    }
}

/// Whether the file has a name such as `python`, `python3.13t` or `pypy3`.
fn is_python(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let version = name.strip_prefix("python").or(name.strip_prefix("pypy"));
    version.is_some_and(|version| version.chars().next().is_none_or(|first| first.is_ascii_digit()))
}
