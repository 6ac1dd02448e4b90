//! Seeded fuzzing of the parsers. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer campaign.

use std::collections::BTreeMap;

use callsign_retrieval::{Judgements, Questions};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

type Truth = BTreeMap<(String, String), i32>;

fn config() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..Default::default() };
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(7) } else { config.rng_seed };
    ProptestConfig { rng_seed, ..config }
}

fn truth(id: &'static str) -> impl Strategy<Value = Truth> {
    prop::collection::btree_map((id, id), -1..5, 1..8)
}

fn judgements(truth: &Truth) -> Judgements {
    truth.iter().map(|((question, document), &grade)| (question, document, grade)).collect()
}

/// How someone saved a table.
#[derive(Debug, Clone)]
struct Habits {
    separator: char,
    order: Vec<usize>,
    names: [&'static str; 3],
    above: &'static str,
    line_end: &'static str,
    quote_all: bool,
}

prop_compose! {
    fn habits()(
        separator in select(&['\t', ',', ';', '|']),
        order in Just(vec![0, 1, 2]).prop_shuffle(),
        names in select(&[["query-id", "corpus-id", "score"], ["QID", "DocNo", "REL"], ["Question ID", "Document", "Grade"]]),
        above in select(&["", "\u{feff}", "Judgements of May 2030\n\n", "\n\n", "# it's \"final\n"]),
        line_end in select(&["\n", "\r\n", "\r", "\n\n"]),
        quote_all in any::<bool>(),
    ) -> Habits {
        Habits { separator, order, names, above, line_end, quote_all }
    }
}

impl Habits {
    fn save(&self, truth: &Truth) -> String {
        let quote = |cell: &String| match self.quote_all || cell.contains([self.separator, '"']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.clone(),
        };
        let line = |cells: [String; 3]| {
            let cells: Vec<_> = self.order.iter().map(|&place| quote(&cells[place])).collect();
            cells.join(&self.separator.to_string()) + self.line_end
        };
        let rows = truth.iter().map(|((question, document), grade)| {
            [question.clone(), document.clone(), grade.to_string()]
        });
        self.above.to_owned()
            + &[self.names.map(String::from)].into_iter().chain(rows).map(line).collect::<String>()
    }
}

const ANY_ID: &str = "[a-c0-9é字]([a-c0-9 ,;|\"'#=.{/-]{0,5}[a-c0-9])?";
const PLAIN_ID: &str = "[a-c1-9é][a-c0-9._/-]{0,5}";
const SYNTAX: &str =
    "(qid|doc|score|text|id|Q0|[01a,;|\"#={}:. \t\r\n\u{feff}é字\\[\\]\\\\-]){0,40}";

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_table_reads_back_however_it_was_saved(truth in truth(ANY_ID), habits in habits()) {
        prop_assert_eq!(habits.save(&truth).parse::<Judgements>()?, judgements(&truth));
    }

    #[test]
    fn json_lines_read_back(truth in truth(ANY_ID)) {
        let line = |((q, d), grade): (&(String, String), &i32)| format!("{}\n", serde_json::json!({"query-id": q, "corpus-id": d, "score": grade}));
        prop_assert_eq!(truth.iter().map(line).collect::<String>().parse::<Judgements>()?, judgements(&truth));
    }

    #[test]
    fn a_file_with_no_header_reads_back(
        truth in truth(PLAIN_ID),
        gap in select(&[" ", "\t", "  ", ",", ";", "|"]),
        iteration in select(&[None, Some("0"), Some("Q0")]),
    ) {
        let line = |((question, document), grade): (&(String, String), &i32)| {
            let cells = [Some(&**question), iteration, Some(document), Some(&grade.to_string())].map(|cell| cell.map(String::from));
            cells.into_iter().flatten().collect::<Vec<_>>().join(gap) + "\n"
        };
        prop_assert_eq!(truth.iter().map(line).collect::<String>().parse::<Judgements>()?, judgements(&truth));
    }

    #[test]
    fn damage_to_one_row_is_refused_or_leaves_the_others(
        truth in truth(PLAIN_ID), habits in habits(), place in any::<Index>(), damage in "[,;|\"#=. \t\n0a{]",
    ) {
        let mut text = habits.save(&truth);
        let start = habits.save(&Truth::new()).len();
        text.insert_str(text.floor_char_boundary(start + place.index(text.len() - start)), &damage);
        if let Ok(read) = text.parse::<Judgements>() {
            let lost = judgements(&truth).iter().filter(|row| !read.iter().any(|kept| kept == *row)).count();
            prop_assert!(lost <= 1, "{text:?} gave {read:?}");
        }
    }

    #[test]
    fn any_text_is_read_or_refused_at_a_line_that_it_has(header in select(&["", "qid,doc,score,text\n"]), text in SYNTAX) {
        let text = format!("{header}{text}");
        let lines = 1..=text.split(['\r', '\n']).count();
        for error in [text.parse::<Judgements>().err(), text.parse::<Questions>().err()].into_iter().flatten() {
            prop_assert!(error.line().is_none_or(|line| lines.contains(&line)), "{error}");
        }
    }
}
