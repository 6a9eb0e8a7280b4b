//! Percentiles of any number of times, in bounded memory.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::markdown::millis;

/// A time is rounded up to this many binary digits, which adds under 1%.
const DIGITS: u32 = 8;

/// How often each time, in microseconds, was seen.
#[derive(Default)]
pub struct Histogram(BTreeMap<u64, u64>);

impl Histogram {
    pub fn add(&mut self, time: Duration) {
        let micros = time.as_micros() as u64;
        let dropped = (u64::BITS - micros.leading_zeros()).saturating_sub(DIGITS);
        let rounded = micros.next_multiple_of(1 << dropped);
        *self.0.entry(rounded).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// By nearest rank, in milliseconds. Of no times it is NaN, which is within no limit.
    pub fn percentile(&self, percent: u64) -> f64 {
        let (rank, mut seen) = ((self.count() * percent).div_ceil(100), 0);
        let reached = self.0.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        });
        reached.map_or(f64::NAN, |(time, _)| millis(Duration::from_micros(*time)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_never_too_low_and_at_most_a_hundredth_too_high() {
        let mut times = Histogram::default();
        assert!(times.percentile(99).is_nan());
        (1..=100_000).for_each(|n| times.add(Duration::from_micros(n * 10)));
        for (percent, exact) in [(1, 10.0), (50, 500.0), (99, 990.0), (100, 1000.0)] {
            let found = times.percentile(percent);
            assert!((exact..exact * 1.01).contains(&found), "{found}");
        }
        assert!(times.0.len() < 2000);
    }
}
