//! `roving info`: the settings and components that a program started here would get.

use std::error::Error;
use std::io::{self, ErrorKind, Write};

use clap::{Arg, ArgAction, ArgMatches, Command};
use roving::component::{Candidate, Outcome, Report};
use roving::settings::{Row, Value};
use roving::{Components, Settings};
use serde_json::{Map, json};

pub fn command() -> Command {
    Command::new("info").about("Show each setting with its source, and each component with why it won or lost").arg(
        Arg::new("json")
            .long("json")
            .action(ArgAction::SetTrue)
            .help("Print JSON, with sizes in bytes and times in seconds"),
    )
}

pub fn run(arguments: &ArgMatches) -> Result<(), Box<dyn Error>> {
    let settings = Settings::from_env()?;
    let (rows, reports) = (settings.rows(), Components::select(&settings)?.reports);
    let text = if arguments.get_flag("json") { as_json(&rows, &reports) } else { as_text(&rows, &reports) };
    match io::stdout().write_all(text.as_bytes()) {
        // As in `roving info | head -1`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

fn as_text(rows: &[Row], reports: &[Report]) -> String {
    let settings = rows
        .iter()
        .map(|row| [row.name.into(), row.value.to_string(), row.source.to_string(), row.about.replace('`', "")]);
    let components = reports.iter().flat_map(|report| {
        report.candidates().iter().map(|Candidate { name, priority, outcome, .. }| {
            [report.setting().into(), name.to_string(), priority.to_string(), outcome.to_string()]
        })
    });
    format!(
        "Roving {}\n\n{}\n{}",
        env!("CARGO_PKG_VERSION"),
        table(["SETTING", "VALUE", "SOURCE", "MEANING"], settings),
        table(["FAMILY", "COMPONENT", "PRIORITY", "OUTCOME"], components),
    )
}

fn table(heading: [&str; 4], body: impl Iterator<Item = [String; 4]>) -> String {
    let lines: Vec<_> = [heading.map(String::from)].into_iter().chain(body).collect();
    let [x, y, z] = [0, 1, 2].map(|column| lines.iter().map(|line| line[column].chars().count()).fold(0, usize::max));
    lines.iter().map(|[a, b, c, last]| format!("{a:x$}  {b:y$}  {c:z$}  {last}\n")).collect()
}

fn as_json(rows: &[Row], reports: &[Report]) -> String {
    let settings: Map<_, _> = rows.iter().map(|row| (row.name.into(), setting_json(row))).collect();
    let components: Map<_, _> = reports.iter().map(|report| (report.setting().into(), family_json(report))).collect();
    format!("{:#}\n", json!({ "version": env!("CARGO_PKG_VERSION"), "settings": settings, "components": components }))
}

fn setting_json(row: &Row) -> serde_json::Value {
    let value = match &row.value {
        Value::Unset => json!(null),
        Value::Count(number) | Value::Bytes(number) => json!(number),
        Value::Time(time) => json!(time.as_secs_f64()),
        Value::Text(text) => json!(text),
    };
    json!({ "value": value, "source": row.source.to_string(), "meaning": row.about, "accepts": row.accepts })
}

fn family_json(report: &Report) -> serde_json::Value {
    let candidates: Vec<_> = report.candidates().iter().map(candidate_json).collect();
    json!({ "chosen": report.winner(), "candidates": candidates })
}

fn candidate_json(Candidate { name, priority, outcome, .. }: &Candidate) -> serde_json::Value {
    json!({ "name": name, "priority": priority, "chosen": *outcome == Outcome::Won, "reason": outcome.to_string() })
}
