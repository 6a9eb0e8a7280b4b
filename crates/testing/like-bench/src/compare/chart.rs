//! The headline workloads as a bar chart in SVG. It has no background, and its colours are middle
//! tones, so that it reads on a light page and on a dark one.

use crate::markdown::grouped;
use crate::system::System;

const WIDTH: u32 = 760;
/// Where the bars begin, and the length of the longest.
const LEFT: f64 = 76.0;
const LONGEST: f64 = 380.0;
const LINE: u32 = 24;
const TEXT: &str = "#777c84";
const PRODUCT: &str = "#2f7de1";
const BASELINE: &str = "#9aa0a8";

/// One workload, and the requests a second of each system.
pub struct Group {
    pub about: &'static str,
    pub rates: Vec<(System, f64)>,
}

/// Each group has a scale of its own, from zero.
pub fn draw(groups: &[Group]) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0);
    for Group { about, rates } in groups {
        y += LINE;
        let (first, rest) = about.split_at(1);
        let title = format!("{}{rest}", first.to_uppercase());
        shapes.push(format!(
            r#"<text x="2" y="{y}" font-weight="bold">{title}</text>"#
        ));
        let best = |is_wanted: fn(System) -> bool| {
            let wanted = rates.iter().filter(|(system, _)| is_wanted(*system));
            wanted.map(|(_, rate)| *rate).fold(0.0, f64::max)
        };
        let (highest, baseline) = (best(|_| true), best(|system| system != System::Product));
        for (system, rate) in rates {
            y += LINE;
            let ratio = (*system == System::Product).then_some(rate / baseline);
            shapes.push(bar(y, *system, *rate, rate / highest * LONGEST, ratio));
        }
        y += LINE / 2;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{y}\" \
         viewBox=\"0 0 {WIDTH} {y}\" role=\"img\" font-family=\"sans-serif\" font-size=\"14\" \
         fill=\"{TEXT}\">\n<title>Requests a second, against two baselines</title>\n{}\n</svg>\n",
        shapes.join("\n")
    )
}

/// Only the product has a ratio.
fn bar(y: u32, system: System, rate: f64, length: f64, ratio: Option<f64>) -> String {
    let colour = ratio.map_or(BASELINE, |_| PRODUCT);
    let ratio = ratio.map_or(String::new(), |ratio| {
        // Rounded down, so that a missed target never looks met.
        let ratio = (ratio * 10.0).floor() / 10.0;
        format!(r#", <tspan fill="{PRODUCT}" font-weight="bold">{ratio:.1}×</tspan> the better baseline"#)
    });
    format!(
        "<text x=\"2\" y=\"{y}\">{system}</text>\
         <rect x=\"{LEFT}\" y=\"{}\" width=\"{length:.0}\" height=\"18\" fill=\"{colour}\"/>\
         <text x=\"{:.0}\" y=\"{y}\">{}/s{ratio}</text>",
        y - 14,
        LEFT + length + 8.0,
        grouped(rate),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_to_scale_and_the_ratio_is_to_the_better_baseline() {
        let systems = [System::Product, System::Table, System::Textbook];
        let chart = draw(&[Group {
            about: "likes",
            rates: systems.into_iter().zip([3990.0, 399.0, 1000.0]).collect(),
        }]);
        let bars: Vec<&str> = chart
            .lines()
            .filter(|line| line.contains("<rect"))
            .collect();
        for (bar, parts) in bars.iter().zip([
            [">product<", "width=\"380\"", ">3,990/s, ", ">3.9×<"],
            [">table<", "width=\"38\"", ">399/s<", BASELINE],
            [">textbook<", "width=\"95\"", ">1,000/s<", BASELINE],
        ]) {
            assert!(parts.iter().all(|part| bar.contains(part)), "{bar}");
        }
        assert_eq!(bars.len(), 3);
    }
}
