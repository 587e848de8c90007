//! Applies random sequences of operations to a real view and to a reference model, and compares
//! every result.

mod fixture;
mod model;
mod runner;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use self::fixture::{CHUNK_BYTES, Fixture, NAMES, REVISIONS};
use self::runner::Runner;
use super::Purpose;

/// The revision that a lock has of each skill, if it has the skill.
type Lock = [Option<usize>; NAMES.len()];

/// One thing that a program, an operator or a fault does to a session.
///
/// An [`Index`] picks among the inodes or handles that the kernel has been given so far. Like the
/// kernel, the test goes on using those of skills that have been swapped out or revoked.
#[derive(Clone, Debug)]
enum Operation {
    Lookup {
        parent: Index,
        name: &'static str,
    },
    OpenFolder(Index),
    /// Reads the next `count` entries of an open folder.
    List {
        folder: Index,
        count: usize,
    },
    Open(Index, Purpose),
    /// Opens more files than the view keeps in memory.
    OpenMany,
    Read {
        file: Index,
        offset: u64,
        length: usize,
    },
    Release(Index),
    /// Revokes any version, which the session may have, have had, or never have had.
    Revoke(Index),
    /// Refreshes the session. The lock may bring back a revoked version, as after `allow`.
    Swap(Lock),
    /// Kills the server, and replays the updates into a new view.
    Crash,
}

fn locks() -> impl Strategy<Value = Lock> {
    proptest::array::uniform(proptest::option::weighted(0.8, 0..REVISIONS))
}

fn operations() -> impl Strategy<Value = Operation> {
    let index = any::<Index>;
    let names = select([&NAMES[..], &["SKILL.md", "docs", "guide.txt", "deep", "absent"]].concat());
    let purposes = select(&[Purpose::Read, Purpose::Read, Purpose::Execute, Purpose::Write][..]);
    let offsets = prop_oneof![
        3 => Just(0),
        3 => 0..80_u64,
        2 => CHUNK_BYTES - 50..CHUNK_BYTES + 150,
        1 => any::<u64>(),
    ];
    let lengths = prop_oneof![3 => 0..120_usize, 1 => Just(1 << 20)];
    prop_oneof![
        6 => (index(), names).prop_map(|(parent, name)| Operation::Lookup { parent, name }),
        6 => index().prop_map(Operation::OpenFolder),
        8 => (index(), 1..8_usize).prop_map(|(folder, count)| Operation::List { folder, count }),
        12 => (index(), purposes).prop_map(|(inode, purpose)| Operation::Open(inode, purpose)),
        1 => Just(Operation::OpenMany),
        16 => (index(), offsets, lengths)
            .prop_map(|(file, offset, length)| Operation::Read { file, offset, length }),
        2 => index().prop_map(Operation::Release),
        4 => index().prop_map(Operation::Revoke),
        3 => locks().prop_map(Operation::Swap),
        2 => Just(Operation::Crash),
    ]
}

#[test]
fn any_sequence_of_operations_gives_the_results_of_the_model() {
    let fixture = Fixture::new();
    let sequences = vec(operations(), 1..80);
    proptest!(|(is_bare in any::<bool>(), lock in locks(), operations in sequences)| {
        let mut runner = Runner::start(&fixture, is_bare, lock);
        for operation in operations {
            runner.apply(operation);
        }
        runner.finish();
    });
}
