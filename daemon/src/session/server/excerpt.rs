//! Reads from a command line how many lines of a file will be printed. None stands for all, or
//! for a command line that is not understood.

type Counter = fn(&[&str]) -> Option<u64>;

/// An excerpt that starts further down goes on from an earlier one, and counts as no lines.
const MAX_SKIPPED: u64 = 20;

pub fn counter(program: &str) -> Option<Counter> {
    match program {
        "head" | "tail" => Some(head),
        "sed" => Some(sed),
        _ => None,
    }
}

/// Not `+5` or `-5`, which mean all but some.
fn number(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().filter(|_| !text.starts_with('+')).map(u64::from)
}

fn head(words: &[&str]) -> Option<u64> {
    let Some(at) =
        words.iter().position(|word| word.starts_with('-') && !["-q", "-v"].contains(word))
    else {
        return Some(10);
    };
    match words[at] {
        "-n" | "--lines" => number(words.get(at + 1)?),
        word => number(["--lines=", "-n", "-"].iter().find_map(|flag| word.strip_prefix(flag))?),
    }
}

fn sed(words: &[&str]) -> Option<u64> {
    let ["-n", script, ..] = words else { return number(words.first()?.strip_suffix('q')?) };
    let range = script.strip_suffix('p')?;
    let (first, last) = range.split_once(',').unwrap_or((range, range));
    match number(first)? {
        first if first > MAX_SKIPPED => Some(0),
        first => Some(number(last)?.saturating_sub(first) + 1),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_are_counted_where_the_command_says() {
        for (line, lines) in [
            ("head f", Some(10)),
            ("head -n 3 f", Some(3)),
            ("head -q -n3 f", Some(3)),
            ("tail -5 f", Some(5)),
            ("head f --lines=7", Some(7)),
            ("sed -n 11,20p f", Some(10)),
            ("sed -n 2p f", Some(1)),
            ("sed 4q f", Some(4)),
            ("sed -n 201,$p f", Some(0)),
            ("tail -n +2 f", None),
            ("head -n -2 f", None),
            ("head -c 9000 f", None),
            ("sed -n 1,$p f", None),
            ("sed s/a/b/ f", None),
        ] {
            let words = Vec::from_iter(line.split(' '));
            assert_eq!(super::counter(words[0]).unwrap()(&words[1..]), lines, "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_line_is_counted_without_a_panic(line in "(sed|head)( [-+=,0-9cnoépq]{0,4}){1,4}") {
            let words = Vec::from_iter(line.split(' '));
            let counted = super::counter(words[0]).map(|count| count(&words[1..]));
            proptest::prop_assert!(counted.is_some());
        }
    }
}
