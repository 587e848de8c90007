//! The shell functions of `tests/support/functions.sh`, which the other tests rely on to fail.

use crate::assert_has;
use crate::support::Scratch;

#[test]
fn a_false_assertion_ends_the_script_and_says_what_failed() {
    let s = Scratch::empty();
    for (assertion, message) in [
        ("fails_with 1 true", "[true] exited with 0, not 1"),
        ("fails_with 1 nosuch", "[nosuch] exited with 127, not 1"),
        ("prints a echo b", "[echo b] printed [b], not [a]"),
        ("prints '' false", "[false] exited with 1"),
        ("false & first=$!; true & wait_for $first $!", "exited with 1"),
    ] {
        let ran = s.sh(&format!("{assertion}; echo went on"));
        assert_has!(ran.err, message);
        assert_eq!((ran.code, &*ran.out), (Some(99), ""), "{assertion}");
    }
}
