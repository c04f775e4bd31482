//! Ranks and waits, in words.

use super::reports::{Kind, Rank, Report, Runs, State, Wait};

/// The most runs of numbers that are spelt out.
const MAX_RUNS: usize = 6;

/// Such as "rank 3", or "ranks 0-3, 7".
pub fn ranks(ranks: impl IntoIterator<Item = Rank>) -> String {
    let mut ranks = Vec::from_iter(ranks);
    ranks.sort_unstable();
    ranks.dedup();
    let runs = Runs(ranks.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1], 1]).collect());
    let total = (runs.0.len() > MAX_RUNS).then(|| format!(" ({} in all)", ranks.len()));
    numbers("rank", &runs) + &total.unwrap_or_default()
}

fn numbers(noun: &str, Runs(runs): &Runs) -> String {
    let run = |&[first, last, step]: &[u32; 3]| match step {
        _ if first == last => first.to_string(),
        1 => format!("{first}-{last}"),
        _ if first.checked_add(step) == Some(last) => format!("{first}, {last}"),
        _ => format!("{first}-{last} in steps of {step}"),
    };
    let shown = runs.iter().take(MAX_RUNS).map(run).chain((runs.len() > MAX_RUNS).then(|| "...".to_owned()));
    let plural = if matches!(runs[..], [[first, last, _]] if first == last) { "" } else { "s" };
    format!("{noun}{plural} {}", Vec::from_iter(shown).join(", "))
}

/// Such as `rank 1, ULT "listener", waits for tag 8 from rank 0 on MPI_COMM_WORLD`.
pub fn waiter(report: &Report, wait: &Wait) -> String {
    format!("rank {}, {}, {}", report.rank, wait.who, waits(report, wait))
}

pub fn waits(report: &Report, wait: &Wait) -> String {
    let tags = wait.tags.as_ref().map_or("any tag".to_owned(), |tags| numbers("tag", tags));
    let (peer, comm) = (wait.peer.map_or("any rank".to_owned(), |peer| ranks([peer])), report.name_of(&wait.comm));
    match wait.kind {
        Kind::Receive => format!("waits for {tags} from {peer} on {comm}"),
        Kind::Send => format!("waits to send {tags} to {peer} on {comm}"),
        Kind::Collective => {
            // A wait for a nonblocking one has another name.
            let latest = report.communicator(&wait.comm).and_then(|comm| comm.latest.last());
            let call = latest.filter(|_| wait.call.starts_with("MPI_Wait")).unwrap_or(&wait.call);
            format!("waits in {call} on {comm}")
        }
        Kind::Join | Kind::Other => format!("waits for {}", wait.reason),
    }
}

pub fn state(report: &Report) -> &'static str {
    match report.state {
        State::Running => "not stalled",
        State::Stalled => "stalled",
        State::Finalizing => "in MPI_Finalize",
        State::Finalized => "ended, after MPI_Finalize",
        State::Exited => "ended, without MPI_Finalize",
        State::Failed => "failed",
    }
}
