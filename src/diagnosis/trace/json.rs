//! Writes records in the Trace Event format, which Perfetto reads.
//!
//! A rank is a process and a worker is a thread, with a slice for each run of a ULT. Waits and requests overlap, so
//! they are asynchronous slices. One whose start has been forgotten is left out, and one that has not ended says so.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::io::{self, Write};

use miniserde::json::to_string as quote;

use super::{Mark, Record, clock};
use crate::diagnosis::output::rank;

/// Nanoseconds, shown as the format's microseconds.
struct Time(u64);

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Timeline<W> {
    out: W,
    process: u32,
    spans: u64,
}

/// `records` are in the order of their times.
pub(super) fn write(out: impl Write, records: &[Record], end: u64, forgotten: u64) -> io::Result<()> {
    let mut timeline = Timeline { out, process: std::process::id(), spans: 0 };
    timeline.begin(records, forgotten)?;
    let (mut runs, mut waits, mut requests) = (BTreeMap::<_, &Record>::new(), HashMap::new(), HashMap::new());
    for record in records {
        let ended = match record.mark {
            Mark::Wait(_) => waits.insert(record.subject, record).and(None),
            Mark::Request(_) => requests.insert(record.subject, record).and(None),
            Mark::Completion => requests.remove(&record.subject),
            Mark::Wake | Mark::Run => waits.remove(&record.subject),
            Mark::Stop => None,
        };
        if let Some(start) = ended {
            timeline.span(start, record.nanoseconds, true)?;
        }
        if matches!(record.mark, Mark::Run | Mark::Stop | Mark::Wait(_)) {
            if let Some(start) = runs.remove(&record.worker) {
                // A ULT may name itself as it runs.
                timeline.run(
                    start,
                    if record.subject == start.subject { record } else { start },
                    record.nanoseconds,
                )?;
            }
            runs.extend(matches!(record.mark, Mark::Run).then_some((record.worker, record)));
        }
    }
    runs.values().try_for_each(|start| timeline.run(start, start, end))?;
    waits.values().chain(requests.values()).try_for_each(|start| timeline.span(start, end, false))?;
    timeline.out.write_all(b"\n]}\n")?;
    timeline.out.flush()
}

impl<W: Write> Timeline<W> {
    fn begin(&mut self, records: &[Record], forgotten: u64) -> io::Result<()> {
        let (process, name) = (self.process, rank().map_or("roving".to_owned(), |rank| format!("rank {rank}")));
        let notes = format_args!(r#""forgottenEvents":{forgotten},"originUnixSeconds":{}"#, clock::origin());
        writeln!(self.out, r#"{{"displayTimeUnit":"ns","otherData":{{{notes}}},"traceEvents":["#)?;
        write!(self.out, r#"{{"ph":"M","pid":{process},"name":"process_name","args":{{"name":"{name}"}}}}"#)?;
        for worker in records.iter().filter_map(|record| record.worker).collect::<BTreeSet<_>>() {
            let fields = format_args!(r#""name":"thread_name","args":{{"name":"worker {worker}"}}"#);
            self.event('M', Some(worker), records[0].nanoseconds, fields)?;
        }
        Ok(())
    }

    fn event(&mut self, phase: char, worker: Option<u32>, time: u64, fields: fmt::Arguments<'_>) -> io::Result<()> {
        let (process, thread, time) = (self.process, worker.map_or(0, |worker| worker + 1), Time(time));
        write!(self.out, ",\n{{\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{thread},\"ts\":{time},{fields}}}")
    }

    fn run(&mut self, start: &Record, named: &Record, end: u64) -> io::Result<()> {
        let (name, id) = (quote(named.name.as_deref().unwrap_or("ULT")), start.subject);
        let length = Time(end.saturating_sub(start.nanoseconds));
        let fields = format_args!(r#""dur":{length},"cat":"ult","name":{name},"args":{{"id":"{id:#x}"}}"#);
        self.event('X', start.worker, start.nanoseconds, fields)
    }

    fn span(&mut self, start: &Record, end: u64, has_ended: bool) -> io::Result<()> {
        let (category, reason) = match start.mark {
            Mark::Wait(reason) => ("wait", reason),
            Mark::Request(reason) => ("mpi", reason),
            _ => return Ok(()),
        };
        self.spans += 1;
        let (id, name, details) = (self.spans, quote(reason.kind.name), format!("{reason:#}"));
        let (details, ult) = (quote(&details), quote(start.name.as_deref().unwrap_or("")));
        // A plain `id` would put the slice on a track that belongs to no rank.
        let common = format_args!(r#""cat":"{category}","id2":{{"local":"{id:#x}"}},"name":{name}"#);
        let arguments = format_args!(r#""args":{{"for":{details},"ult":{ult},"ended":{has_ended}}}"#);
        self.event('b', start.worker, start.nanoseconds, format_args!("{common},{arguments}"))?;
        self.event('e', start.worker, end.max(start.nanoseconds), common)
    }
}
