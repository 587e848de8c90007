//! Which bytes of a file an open has read, in whatever order and however often.

use std::collections::BTreeMap;
use std::ops::Range;

/// Reads more scattered than this are undercounted.
const MAX_RANGES: usize = 4096;

#[derive(Default)]
pub(super) struct Coverage {
    /// From start to end; no two touch.
    ranges: BTreeMap<u64, u64>,
    bytes: u64,
}

impl Coverage {
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&from, &to)) = self.ranges.range(..=end).next_back()
            && to >= start
        {
            self.ranges.remove(&from);
            self.bytes -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        if self.ranges.len() < MAX_RANGES {
            self.ranges.insert(start, end);
            self.bytes += end - start;
        }
    }

    /// How many bytes from the start have no gap.
    pub fn prefix(&self) -> u64 {
        self.ranges.get(&0).copied().unwrap_or(0)
    }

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
            let (mut coverage, mut model) = (Coverage::default(), std::collections::HashSet::new());
            for (offset, length) in reads {
                coverage.add(offset..offset + length);
                model.extend(offset..offset + length);
                proptest::prop_assert_eq!(coverage.bytes(), model.len() as u64);
            }
        }
    }
}
