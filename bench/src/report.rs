//! A measured row, as a table or as JSON.

use serde_json::json;

use crate::{Goal, Row};

/// What became of one side.
pub enum Measured {
    Samples(Vec<f64>),
    Absent,
    Failed(String),
}

impl Measured {
    /// The lowest, the median and the highest.
    fn summary(&self) -> Option<[f64; 3]> {
        let Self::Samples(samples) = self else { return None };
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        Some([sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]])
    }

    fn median(&self) -> Option<f64> {
        self.summary().map(|[_, median, _]| median)
    }
}

/// A target in words, the figure reached, and whether that meets it. Targets with a side missing are left out.
fn verdicts(row: &Row, results: &[Measured]) -> Vec<(String, f64, bool)> {
    let best = |wanted: &dyn Fn(&str) -> bool| {
        let sides = row.sides.iter().zip(results).filter(|(side, _)| wanted(&side.name));
        sides.filter_map(|(_, result)| result.median()).reduce(f64::min)
    };
    let judge = |(name, goal): &(String, Goal)| {
        let ours = best(&|side| side == name)?;
        let theirs = |peer: &str| best(&|side| side != name && side.starts_with(peer));
        Some(match goal {
            Goal::Faster { peer, factor } => {
                let reached = theirs(peer)? / ours;
                (format!("{name}: {factor}x faster than {peer}"), reached, reached >= *factor)
            }
            Goal::Within { peer, factor } => {
                let reached = ours / theirs(peer)?;
                (format!("{name}: within {factor} of {peer}"), reached, reached <= *factor)
            }
            Goal::AtMost(limit) => (format!("{name}: at most {limit}"), ours, ours <= *limit),
        })
    };
    row.targets.iter().filter_map(judge).collect()
}

/// A value with at least three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

pub fn table(row: &Row, results: &[Measured]) -> String {
    let first = results.first().and_then(Measured::median).filter(|&first| first > 0.0);
    let mut lines = vec![format!("{} ({})", row.name, row.unit)];
    lines.extend(row.sides.iter().zip(results).map(|(side, result)| {
        let text = match (result, result.summary()) {
            (_, Some([low, median, high])) => {
                let ratio = first.map_or(String::new(), |first| format!("{}x", figure(median / first)));
                format!("{:>9} {:>20} {ratio:>9}", figure(median), format!("({} to {})", figure(low), figure(high)))
            }
            (Measured::Failed(cause), _) => format!("FAILED: {cause}"),
            _ => format!("{:>9}", "absent"),
        };
        format!("  {:<28} {text}", side.name)
    }));
    lines.extend(verdicts(row, results).into_iter().map(|(target, reached, met)| {
        format!("  {} {target}: {}", if met { "met   " } else { "MISSED" }, figure(reached))
    }));
    lines.join("\n") + "\n"
}

pub fn json(row: &Row, results: &[Measured]) -> String {
    let sides = row.sides.iter().zip(results).map(|(side, result)| match result {
        Measured::Samples(samples) => json!({ "name": side.name, "median": result.median(), "samples": samples }),
        Measured::Absent => json!({ "name": side.name, "absent": true }),
        Measured::Failed(cause) => json!({ "name": side.name, "failed": cause }),
    });
    let targets = verdicts(row, results).into_iter();
    let targets = targets.map(|(target, reached, met)| json!({ "target": target, "reached": reached, "met": met }));
    json!({ "row": row.name, "unit": row.unit, "sides": Vec::from_iter(sides), "targets": Vec::from_iter(targets) })
        .to_string()
}
