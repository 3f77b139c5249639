//! The Markdown table and the chart.

use std::fmt::Write;

/// What a figure is held against.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

pub fn header() {
    println!("| Measure | Of | Result | Figure | Target | Met |");
    println!("|---|---|---|---|---|---|");
}

/// Prints a row whose `figure`, in `unit`, is held against the target.
pub fn row(measure: &str, of: &str, result: &str, figure: f64, unit: &str, target: Target) {
    let answer = |met| if met { "yes" } else { "**no**" };
    let (target, met) = match target {
        Target::None => (String::new(), ""),
        Target::AtMost(limit) => (format!("{limit} or less"), answer(figure <= limit)),
        Target::AtLeast(limit) => (format!("{limit} or more"), answer(figure >= limit)),
    };
    let decimals = if figure < 100.0 { 2 } else { 0 };
    println!("| {measure} | {of} | {result} | {figure:.decimals$}{unit} | {target} | {met} |");
}

pub fn not_measured(measure: &str, option: &str) {
    println!("| {measure} | | not measured without `{option}` | | | |");
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..0.1 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// A bar chart of ratios, from zero, with execgate's own bars in colour.
pub fn chart(title: &str, bars: &[(&str, f64)]) -> String {
    const LEFT: f64 = 150.0;
    const LONGEST: f64 = 420.0;
    let largest = bars.iter().map(|bar| bar.1).fold(1.0, f64::max);
    let height = 56 + 30 * bars.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif" font-size="14">
<title>{title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-weight="bold">{title}</text>
"##
    );
    for (index, (name, ratio)) in bars.iter().enumerate() {
        let top = 44 + 30 * index;
        let baseline = top + 16;
        let width = (LONGEST * ratio / largest).round();
        let (before, after) = (LEFT - 8.0, LEFT + width + 8.0);
        let ours = name.starts_with("execgate");
        let colour = if ours { "#1f6feb" } else { "#9aa4af" };
        let _ = writeln!(
            svg,
            r#"<text x="{before}" y="{baseline}" text-anchor="end">{name}</text>
<rect x="{LEFT}" y="{top}" width="{width}" height="22" fill="{colour}"/>
<text x="{after}" y="{baseline}">{ratio:.2}x</text>"#
        );
    }
    svg + "</svg>\n"
}
