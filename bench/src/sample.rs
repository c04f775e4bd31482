//! One sample, from one fresh process.

use std::process::{Command, Stdio};

/// Seconds after which a sample counts as hung.
const DEADLINE: &str = "120";

/// Runs `command`, and reads the number on the last line of its output.
pub fn take(command: &Command) -> Result<f64, String> {
    let mut bounded = Command::new("timeout");
    bounded.args(["--kill-after=5", DEADLINE]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => bounded.env(name, value),
            None => bounded.env_remove(name),
        };
    }
    let output = bounded.stdin(Stdio::null()).output().map_err(|error| format!("cannot run `timeout`: {error}"))?;
    match output.status.code() {
        Some(0) => {
            let text = String::from_utf8_lossy(&output.stdout);
            let last = text.lines().last().unwrap_or_default();
            last.trim().parse().map_err(|_| format!("its last line, {last:?}, is not a number"))
        }
        Some(124) => Err(format!("no result in {DEADLINE} s")),
        _ => Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim())),
    }
}
