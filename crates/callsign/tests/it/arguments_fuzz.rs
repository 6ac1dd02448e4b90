//! The parser of arguments on generated text. `PROPTEST_CASES` asks for more.

use callsign::model::ToolCall;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

const PIECES: &str = r#"(\{|\}|\[|\]|:|,|"|\\|"a"|"\\u0061"|\\ud800|null|1e999|-0\.5|```|json| |\n|\x{feff}|é|\x00){0,14}"#;

fn read(text: &str) -> Option<String> {
    ToolCall::new("tool", text).arguments().ok().map(ToString::to_string)
}

fn objects() -> impl Strategy<Value = Value> {
    let text = || r#"[a "\\`{}\n\x{feff}é😀]{0,6}"#;
    let fields =
        move |values| prop::collection::btree_map(text(), values, 0..4).prop_map(Value::from_iter);
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    let value = scalar.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), fields(inner)]
    });
    fields(value.boxed())
}

/// What is accepted is an object that any reader can read, and that reads the same again.
fn check_reading(text: &str) -> Result<(), TestCaseError> {
    let Some(accepted) = read(text) else { return Ok(()) };
    let value: Value = serde_json::from_str(&accepted)?;
    prop_assert!(value.is_object());
    prop_assert_eq!(read(&accepted), Some(accepted));
    if let Ok(plain @ Value::Object(_)) = serde_json::from_str(text) {
        prop_assert_eq!(plain, value);
    }
    Ok(())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_object_reads_the_same_in_every_wrapping(object in objects()) {
        let (compact, pretty) = (object.to_string(), format!("{object:#}"));
        let quoted = Value::from(pretty.as_str()).to_string();
        for text in [format!("\u{feff} {pretty}\n"), format!("```json\n{pretty}\n```"), quoted, pretty] {
            prop_assert_eq!(read(&text), Some(compact.clone()), "{}", text);
        }
    }

    #[test]
    fn a_damaged_object_has_one_reading_or_none(
        object in objects(), place in any::<prop::sample::Index>(), gap in 0..3usize, pieces in PIECES,
    ) {
        let text = object.to_string();
        let start = text.floor_char_boundary(place.index(text.len()));
        let end = text.ceil_char_boundary(text.len().min(start + gap));
        check_reading(&[&text[..start], &pieces, &text[end..]].concat())?;
        check_reading(&pieces)?;
    }
}
