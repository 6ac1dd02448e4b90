use callsign_retrieval::Judgements;

use crate::support::utf16;

fn expected() -> Judgements {
    Judgements::from_iter([("1", "007", 2), ("1", "b.md", 0), ("q2", "007", 1)])
}

#[test]
fn every_way_to_save_them_reads_alike() {
    for text in [
        "query-id\tcorpus-id\tscore\n1\t007\t2\n1\tb.md\t0\nq2\t007\t1\n",
        "1 0 007 2\n1  0  b.md  0\nq2 Q0 007 1",
        "1 0\t007\t2\n1 0\tb.md\t0\nq2 0\t007\t1",
        "1 0.5 007 2\n1 1 b.md 0\nq2 4.5 007 1",
        "# round two\nOur query and document grades, final\n\n1 0 007 2\n1 0 b.md 0\nq2 0 007 1\n",
        "```csv\n1,007,2E+00\n1,b.md,０\nq2,007,1\0\n```",
        "1,007,2\n1,b.md,0\nq2,007,1",
        "qid iteration docno rel\n1 0 007 2\n1 0 b.md 0\nq2 0 007 1",
        "\u{feff}QUERY_ID;Doc Id;Relevance\r\n1;007;2,0\r\n;;\r\n1;b.md;0,0\r\nq2;007;1,0\r\n\u{1a}",
        "sep=;\rJudged in May 2030;;\r\rquery-id;corpus-id;score\r1;007;2\r1;b.md;0\rq2;007;1",
        "A \"title\n,score,note,doc,query,qid,\n,2.0,\"two\nlines\",007,why,1,\n,no,,b.md,why,1\n,TRUE,,007,how,q2",
        "qid, docid, score\n\"1\", \"007\", 2\n 1 , b.md , 0\nqid, docid, score\nq2,=\"007\",1\nq2,007,1",
        "| qid | doc | grade |\n|---|---|---|\n| 1 | 007 | 2 |\n| 1 | b.md | 0 |\n| q2 | 007 | 1 |",
        r#"{"query-id":1,"corpus-id":"007","score":2}

           {"Score":"0","doc_id":"b.md","query_id":"1","note":{}}
           {"qid":"q2","docid":"007","relevant":true}"#,
        r#"[{"qid":1,"doc":"007","rel":2},{"qid":1,"doc":"b.md","rel":0},{"qid":"q2","doc":"007","rel":1}]"#,
    ] {
        assert_eq!(
            text.parse::<Judgements>().map_err(|error| error.to_string()),
            Ok(expected()),
            "{text}"
        );
    }
}

#[test]
fn ids_are_text_and_a_list_of_pairs_is_all_relevant() {
    let judgements: Judgements =
        "question,document\n#7,\"a, b.md\"\nq 8,9007199254740993".parse().unwrap();
    assert_eq!(
        judgements.iter().collect::<Vec<_>>(),
        [("#7", "a, b.md", 1), ("q 8", "9007199254740993", 1)]
    );
}

#[test]
fn a_file_with_two_readings_or_none_names_the_line_and_the_cause() {
    for (text, line, cause) in [
        ("qid,doc,score\n1,a,2\n\n1,a,1", 4, "scores 1 here and 2 on line 2"),
        ("qid,doc,score,relevance\n1,a,12,1", 1, "both \"score\" and \"relevance\""),
        ("qid,doc,wert\n1,a,0", 2, "unless \"wert\" is it"),
        ("frage;dok;wert\n1;a;2", 1, "nor a header with known names"),
        ("qid,doc,score\n1,a,0.5", 2, "\"0.5\" is not a whole number"),
        ("qid,doc,score\n1,a,1\n1,b,\n", 3, "the score is empty"),
        ("qid,doc,score\n1,a,1\n,b,1\n", 3, "the question id is empty"),
        ("qid,doc,score\n1,a,b,1", 2, "has 3 columns and this line has 4"),
        ("qid,doc,score\n1;a;1", 2, "check its separator"),
        ("qid,doc,score\n1,1.23E+11,1", 2, "rounded by a spreadsheet"),
        ("qid,doc,score\n1,184.0,1\n1,29.0,1", 2, "184.0 may mean 184"),
        ("qid,doc,score\n1,a,NaN", 2, "not a whole number"),
        ("qid,score,doc\n1,1,\"a\n2,1,b\n", 2, "a quote is opened and not closed"),
        ("1,a,1\nqid,doc,score\n2,b,1", 1, "the header is below it"),
        ("1 0 184\n1 0 29", 1, "without the score"),
        ("1 0 184\n1 0 29 1\n1 0 31 1", 2, "line 1 has 3 columns and this line has 4"),
        ("1 Q0 184 1 12.5 bm25", 1, "not a question id, a document id and a score"),
        ("1,184,3,1", 1, "0 in the second column"),
        ("1\t184\n1\t29", 1, "start the file with a header"),
        ("{\"qid\":1,\"doc\":2,\"score\":1}\n{\"qid\":1,\"doc\":3}", 2, "the score is empty"),
        ("{\"qid\":1,\"doc\":2,\"score\":1,\"score\":0}", 1, "could be the score"),
        ("{\"qid\":1,\"doc\":[2,3]}", 1, "one string or number"),
        ("{\"qid\":1,\"doc\":2}\n\n{\"qid\":1,\"do", 3, "EOF"),
    ] {
        let error = text.parse::<Judgements>().expect_err(text);
        assert!(
            error.line() == Some(line) && error.to_string().contains(cause),
            "{text:?} gave: {error}"
        );
    }
    for text in ["", "\n\n", "qid,doc,score\n", "[]"] {
        assert_eq!(text.parse::<Judgements>().unwrap_err().to_string(), "there are no judgements");
    }
}

#[test]
fn files_are_read_in_the_encodings_of_windows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in
        [utf16("\u{feff}1\tcafé\t1"), utf16("1\tcafe\u{301}\t1"), b"1\tcaf\xe9\t1".to_vec()]
    {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(Judgements::read(&file).unwrap(), Judgements::from_iter([("1", "café", 1)]));
    }
    std::fs::write(&file, b"PK\x03\x04\x14\0\0\0").unwrap();
    let message = Judgements::read(&file).unwrap_err().to_string();
    assert!(
        message.starts_with(file.path().to_str().unwrap()) && message.contains("save it as CSV"),
        "{message}"
    );
}
