//! Cuts a document into passages.

/// Where to cut, best first, and how many bytes of each mark stay with the passage before it.
const BREAKS: [&[(&str, usize)]; 5] = [
    &[("\n#", 0)],
    &[("\n\n", 0)],
    &[(". ", 1), (".\n", 1), ("? ", 1), ("! ", 1), ("。", 3)],
    &[("\n", 0)],
    &[(" ", 0), ("\t", 0)],
];

/// Passages of at most `bytes` each, which hold all of `text` but the white space between them.
pub(super) fn passages(text: &str, bytes: usize) -> impl Iterator<Item = &str> {
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let (passage, after) = rest.split_at(first_cut(rest, bytes));
        rest = after.trim_start();
        Some(passage.trim_end()).filter(|passage| !passage.is_empty())
    })
}

fn first_cut(text: &str, bytes: usize) -> usize {
    if text.len() <= bytes {
        return text.len();
    }
    // The last two passages share what is left, so that neither is a scrap.
    let end =
        text.floor_char_boundary(bytes.min(text.len() * 2 / 3)).max(text.ceil_char_boundary(1));
    let start = text.ceil_char_boundary(end.div_ceil(2));
    let window = &text[start..end];
    let cut = |marks: &&[(&str, usize)]| {
        marks.iter().filter_map(|(mark, kept)| Some(window.rfind(mark)? + kept)).max()
    };
    BREAKS.iter().find_map(cut).map_or(end, |cut| start + cut)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn cuts_before_a_heading_rather_than_at_a_later_sentence() {
        let text = "# Refunds\n\nThey take five days.\n\n# Post\n\nIt is free. It is fast. It is tracked. It is insured.";
        assert_eq!(passages(text, 60).next(), Some("# Refunds\n\nThey take five days."));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn loses_nothing_and_keeps_to_the_size(text in "[a-c#é字🦀。. \n]{0,300}", bytes in 4usize..80) {
            let cut: Vec<&str> = passages(&text, bytes).collect();
            prop_assert!(cut.iter().all(|passage| passage.len() <= bytes));
            let letters = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(letters(&cut.concat()), letters(&text));
        }
    }
}
