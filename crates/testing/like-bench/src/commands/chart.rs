//! The headline workloads as a bar chart in SVG. It has no background, and its colours are middle
//! tones, so that it reads on a light page and on a dark one.

use crate::report::grouped;
use crate::site::System;

/// Takes each workload's title and rates, with the product's first. Each has a scale of its own.
pub fn draw(workloads: &[(String, Vec<(System, f64)>)]) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for (title, rates) in workloads {
        y += 24;
        shapes += &format!("<text x='2' y='{y}' font-weight='bold'>{title}</text>\n");
        let baseline = rates[1..].iter().map(|one| one.1).fold(0.0, f64::max);
        // The ratio is rounded down, so that a missed target never looks met.
        let ratio = (rates[0].1 / baseline * 10.0).floor() / 10.0;
        let ratio = format!(
            ", <tspan fill='#2f7de1' font-weight='bold'>{ratio:.1}×</tspan> the better baseline"
        );
        for (system, rate) in rates {
            y += 24;
            let (colour, ratio) = match system {
                System::Product => ("#2f7de1", ratio.as_str()),
                _ => ("#9aa0a8", ""),
            };
            let length = (rate / baseline.max(rates[0].1) * 380.0).round();
            let (top, end, rate) = (y - 14, length + 84.0, grouped(*rate));
            shapes += &format!(
                "<text x='2' y='{y}'>{system}</text>\
                 <rect x='76' y='{top}' width='{length}' height='18' fill='{colour}'/>\
                 <text x='{end}' y='{y}'>{rate}/s{ratio}</text>\n"
            );
        }
        y += 12;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='{y}' viewBox='0 0 760 {y}' \
         role='img' font-family='sans-serif' font-size='14' fill='#777c84'>\n\
         <title>Requests a second, against two baselines</title>\n{shapes}</svg>\n"
    )
}

#[test]
fn bars_are_to_scale_and_the_ratio_is_to_the_better_baseline() {
    let systems = [System::Product, System::Table, System::Textbook];
    let rates = systems.into_iter().zip([3990.0, 399.0, 1000.0]);
    let chart = draw(&[("Likes".into(), rates.collect())]);
    let bars = Vec::from_iter(chart.lines().filter(|line| line.contains("<rect")));
    assert_eq!(bars.len(), 3);
    for (bar, parts) in bars.iter().zip([
        [">product<", "width='380'", ">3,990/s, ", ">3.9×<"],
        [">table<", "width='38'", ">399/s<", "#9aa0a8"],
        [">textbook<", "width='95'", ">1,000/s<", "#9aa0a8"],
    ]) {
        assert!(parts.iter().all(|part| bar.contains(part)), "{bar}");
    }
}
