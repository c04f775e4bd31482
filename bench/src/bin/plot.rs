//! Draws the benchmarks' JSON, from standard input, as an SVG picture on standard output.
//!
//! Its one argument, `WORD,WORD`, picks rows. Each row has its own logarithmic scale, so a ratio is a length.

use std::io;

use serde_json::Value;

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 460;
const LABEL_WIDTH: usize = 170;
const LONGEST_BAR: f64 = 220.0;
const LINE: usize = 16;

fn escape(text: &Value) -> String {
    text.as_str().unwrap_or_default().replace('&', "&amp;").replace('<', "&lt;")
}

/// One row's picture, and its height.
fn panel(row: &Value) -> (String, usize) {
    let sides = row["sides"].as_array().into_iter().flatten();
    let sides: Vec<_> = sides.filter_map(|side| Some((escape(&side["name"]), side["median"].as_f64()?))).collect();
    let medians = || sides.iter().map(|side| side.1).filter(|&median| median > 0.0);
    let floor = medians().fold(f64::INFINITY, f64::min) / 2.0;
    let span = (medians().fold(0.0, f64::max) / floor).ln().max(16_f64.ln());
    let mut svg =
        format!(r#"<text y="{LINE}" font-weight="bold">{} ({})</text>"#, escape(&row["row"]), escape(&row["unit"]));
    for (index, (name, median)) in sides.iter().enumerate() {
        let (y, width) = ((index + 2) * LINE, ((median / floor).ln() / span).max(0.0) * LONGEST_BAR);
        let is_ours = name.to_lowercase().contains("roving") || name == "Rust" || name == "C";
        let colour = if is_ours { "#1b6ca8" } else { "#b4b4b4" };
        svg += &format!(
            r#"<text y="{y}">{name}</text><rect x="{LABEL_WIDTH}" y="{}" width="{width:.0}" height="11" fill="{colour}"/>"#,
            y - 10
        );
        svg += &format!(
            r#"<text x="{:.0}" y="{y}">{}</text>"#,
            LABEL_WIDTH as f64 + width + 4.0,
            roving_bench::figure(*median)
        );
    }
    (svg, (sides.len() + 2) * LINE)
}

fn main() -> io::Result<()> {
    let words = std::env::args().nth(1).unwrap_or_default();
    let mut rows: Vec<Value> =
        serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter().collect::<Result<_, _>>()?;
    rows.retain(|row| roving_bench::matches(&words, row["row"].as_str().unwrap_or_default()));
    let (mut body, mut heights) = (String::new(), [0; COLUMNS]);
    for (svg, height) in rows.iter().map(panel) {
        let column = (0..COLUMNS).min_by_key(|&column| heights[column]).unwrap_or_default();
        body += &format!("<g transform=\"translate({},{})\">{svg}</g>\n", 8 + column * PANEL_WIDTH, heights[column]);
        heights[column] += height;
    }
    let (width, height) = (COLUMNS * PANEL_WIDTH, heights.into_iter().max().unwrap_or_default());
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="11">"#
    );
    println!("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>");
    Ok(())
}
