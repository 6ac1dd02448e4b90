use callsign_retrieval::Questions;

#[test]
fn every_way_to_save_them_reads_alike() {
    let expected = Questions::from_iter([("2", "Why, and when?"), ("01", "How; if at all?")]);
    for text in [
        "{\"_id\":2,\"text\":\"Why, and when?\",\"metadata\":{}}\r\n\r\n{\"_id\":\"01\",\"text\":\"How; if at all?\"}",
        "2\tWhy, and when?\n01\tHow; if at all?\n",
        "2,\"Why, and when?\"\n01,How; if at all?\n",
        "\u{feff}Our questions;\n\nQuestion;ID\nWhy, and when?;2\n\"How; if at all?\";01",
    ] {
        assert_eq!(
            text.parse::<Questions>().map_err(|error| error.to_string()),
            Ok(expected.clone()),
            "{text}"
        );
    }
}

#[test]
fn a_question_that_cannot_be_matched_to_its_judgements_is_refused() {
    for (text, line, cause) in [
        ("Why is it so?\nAnd when?", 1, "expected 2 columns"),
        ("id,text\n1,Why, and when?", 2, "quote a cell"),
        ("1\tWhy?\n1\tWhen?", 2, "the id \"1\", on line 1"),
        ("1\t\"Why?\n2\tWhen?", 1, "not closed"),
        ("{\"text\":\"Why?\"}", 1, "name it \"_id\""),
        ("{\"_id\":1,\"text\":\" \"}", 1, "is empty"),
    ] {
        let error = text.parse::<Questions>().expect_err(text);
        assert!(
            error.line() == Some(line) && error.to_string().contains(cause),
            "{text:?} gave: {error}"
        );
    }
}
