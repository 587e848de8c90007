//! Counts the distinct bytes of a file that have been read, in any order and however often.

use std::collections::BTreeMap;
use std::ops::Range;

/// The most separate ranges that are kept. Reads that are more scattered are undercounted.
const MAX_RANGES: usize = 4096;

/// A set of byte offsets.
#[derive(Default)]
pub(super) struct Coverage {
    /// The end of each range, by its start. No two ranges overlap or touch.
    ranges: BTreeMap<u64, u64>,
    bytes: u64,
}

impl Coverage {
    /// Returns the set of the first `bytes` bytes.
    pub fn of_prefix(bytes: u64) -> Self {
        let mut coverage = Self::default();
        coverage.add(0..bytes);
        coverage
    }

    /// Adds a range, and merges it with those that it touches.
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&from, &to)) = self.ranges.range(..=end).next_back()
            && to >= start
        {
            self.ranges.remove(&from);
            self.bytes -= to - from;
            start = start.min(from);
            end = end.max(to);
        }
        if self.ranges.len() < MAX_RANGES {
            self.ranges.insert(start, end);
            self.bytes += end - start;
        }
    }

    /// Returns how many bytes from the start of the file are covered with no gap.
    pub fn prefix(&self) -> u64 {
        self.ranges.get(&0).copied().unwrap_or(0)
    }

    /// Returns how many bytes are covered.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;

    use super::*;

    proptest::proptest! {
        #[test]
        fn each_byte_counts_once(reads in vec((0..200_u64, 0..40_u64), 0..30)) {
            let mut coverage = Coverage::default();
            let mut model = std::collections::HashSet::new();
            for (offset, length) in reads {
                coverage.add(offset..offset + length);
                model.extend(offset..offset + length);
                proptest::prop_assert_eq!(coverage.bytes(), model.len() as u64);
            }
        }
    }
}
