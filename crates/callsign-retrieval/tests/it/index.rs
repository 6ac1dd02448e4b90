use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callsign_retrieval::{Index, IndexError, Indexed};

use crate::support::{Library, utf16};

const NONE: [&str; 0] = [];

fn counts(indexed: &Indexed) -> [usize; 4] {
    [indexed.added(), indexed.updated(), indexed.unchanged(), indexed.removed()]
}

#[tokio::test]
async fn a_folder_gives_titles_and_the_text_that_a_reader_sees() {
    let page = "<title>Post &amp; packing</title><script>if (a<b) tracker()</script><nav>Home</nav>\
                <h2>Par<b>cels</b></h2><p>Free\n  of charge.<table><tr><td>UK<td>2 days</table><!-- draft -->";
    let library = Library::new(&[
        ("docs/help/post.HTML", page),
        (
            "docs/refunds.md",
            "---\nauthor: ada\n---\n```\n# not this\n```\n# Getting `money` back\nRefunds take days.",
        ),
        ("docs/opening hours.txt", "We open at nine."),
        ("docs/logo.png", "parcels"),
        ("docs/.git/notes.txt", "parcels"),
        ("docs/core.txt", "\0\0\0parcels"),
    ]);
    let indexed = library.update("docs");
    assert_eq!((indexed.added(), indexed.skipped(), indexed.warnings().len()), (3, 1, 1));

    let [post] = &library.passages("a parcel", 10, None).await[..] else { panic!() };
    assert_eq!((post.document_id(), post.title()), ("help/post.HTML", Some("Post & packing")));
    assert_eq!(post.text(), "## Parcels\n\nFree of charge.\n\nUK 2 days");
    assert_eq!(library.passages("refunded", 1, None).await[0].title(), Some("Getting money back"));
    assert_eq!(library.ids("hour", None).await, ["opening hours.txt"]);
    assert_eq!(library.ids("tracker home draft author", None).await, NONE);
}

#[tokio::test]
async fn words_are_found_in_any_encoding_spelling_and_script() {
    let library = Library::new(&[("docs/a.txt", "cafe\u{301}"), ("docs/d.txt", "退款需要五天")]);
    library.write("docs/b.txt", utf16("\u{feff}CAFÉ"));
    library.write("docs/c.txt", b"caf\xe9");
    library.write("docs/e.html", b"<meta charset=windows-1251>\xec\xe8\xf0");
    library.write("docs/corpus.jsonl", utf16("\u{feff}{\"ID\":7,\"text\":\"tea\"}\r\n\r\n"));
    let indexed = library.update("docs");
    assert!(matches!(indexed.warnings(), [only] if only.contains("c.txt: read as Windows-1252")));
    let mut found = library.ids("cafe", None).await;
    found.sort();
    assert_eq!(found, ["a.txt", "b.txt", "c.txt"]);
    for (query, id) in [("退款", "d.txt"), ("мир", "e.html"), ("title:\"tea AND (-*", "7")] {
        assert_eq!(library.ids(query, None).await, [id]);
    }
    assert_eq!(library.ids("the ?!", None).await, NONE);
}

#[tokio::test]
async fn an_update_writes_only_what_changed() {
    let library =
        Library::new(&[("docs/a.md", "apples"), ("docs/b.md", "beans"), ("docs/c.md", "")]);
    assert_eq!(counts(&library.update("docs")), [3, 0, 0, 0]);
    let committed = fs::read(library.path("index/meta.json")).unwrap();
    assert_eq!(counts(&library.update("docs/../docs")), [0, 0, 3, 0]);
    assert_eq!(fs::read(library.path("index/meta.json")).unwrap(), committed);

    library.write("docs/a.md", "apricots");
    library.write("docs/d.md", "dates");
    fs::remove_file(library.path("docs/b.md")).unwrap();
    assert_eq!(counts(&library.update("docs")), [1, 1, 1, 1]);
    assert_eq!(library.ids("apples beans", None).await, NONE);
    assert_eq!(library.ids("apricots", None).await, ["a.md"]);
}

#[tokio::test]
async fn an_open_index_sees_what_another_handle_writes() {
    let library = Library::new(&[("docs/a.md", "apples")]);
    assert_eq!(library.ids("apples", None).await, NONE);
    Index::open(library.path("index")).unwrap().update(library.path("docs")).run().unwrap();
    let seen = async {
        while library.ids("apples", None).await != ["a.md"] {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(300), seen).await.unwrap();
}

#[tokio::test]
async fn a_failed_update_changes_nothing() {
    let library = Library::new(&[("c.jsonl", r#"{"_id":"a","text":"apples"}"#)]);
    library.update("c.jsonl");
    for (second, cause) in [
        (r#"{"_id":"b","te"#, "line 2: expected one JSON object"),
        (r#"{"_id":"a","text":"plums"}"#, "line 2: another document has the id \"a\", on line 1"),
        (r#"{"_id":"b","text":"x","tenant":null}"#, "line 2: the tenant is empty"),
    ] {
        library.write("c.jsonl", format!("{}\n{second}", r#"{"_id":"a","text":"pears"}"#));
        let error = library.index.update(library.path("c.jsonl")).run().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    library.write("c.jsonl", "");
    assert!(
        library
            .index
            .update(library.path("c.jsonl"))
            .run()
            .unwrap_err()
            .to_string()
            .contains("no documents")
    );
    library.write("c.jsonl", r#"{"_id":"a","text":"apples"}"#);
    assert_eq!(counts(&library.update("c.jsonl")), [0, 0, 1, 0]);
    assert_eq!(library.ids("pears", None).await, NONE);
}

#[tokio::test]
async fn paths_share_an_index_and_do_not_overwrite_each_other() {
    let library = Library::new(&[("one/a.md", "apples"), ("two/a.md", "apples too")]);
    let update = |name| library.index.update(library.path(name));
    library.update("one");
    assert!(matches!(update("two").run(), Err(IndexError::Conflict(_))));
    update("two").with_prefix("two/").run().unwrap();
    assert_eq!(library.ids("apples", None).await, ["a.md", "two/a.md"]);

    fs::rename(library.path("one"), library.path("moved")).unwrap();
    assert_eq!(counts(&library.update("moved")), [0, 1, 0, 0]);
    assert_eq!(counts(&update("moved").with_replace(true).run().unwrap()), [0, 0, 1, 1]);
    assert_eq!(library.ids("apples", None).await, ["a.md"]);
}

#[tokio::test]
async fn a_tenant_finds_its_own_documents_and_the_shared_ones() {
    let corpus = r#"{"_id":"all","text":"plan"}
                    {"_id":"theirs","text":"plan plan","tenant":"globex"}"#;
    let library = Library::new(&[("corpus.jsonl", corpus), ("acme/ours.md", "plan")]);
    library.update("corpus.jsonl");
    library.update("acme");
    let update = |name| library.index.update(library.path(name));
    assert_eq!(counts(&update("acme").with_tenant("acme").run().unwrap()), [1, 0, 0, 1]);
    for untenanted in ["acme", "acme/ours.md", "."] {
        assert!(matches!(update(untenanted).run(), Err(IndexError::Conflict(_))), "{untenanted}");
    }
    std::fs::rename(library.path("acme"), library.path("moved")).unwrap();
    assert!(matches!(update("moved").run(), Err(IndexError::Conflict(_))));
    assert!(
        update("corpus.jsonl")
            .with_tenant("acme")
            .run()
            .unwrap_err()
            .to_string()
            .contains("line 2")
    );

    assert_eq!(library.ids("plan", Some("acme")).await, ["all", "ours.md"]);
    assert_eq!(library.ids("plan", Some("globex")).await, ["theirs", "all"]);
    for stranger in [None, Some(""), Some("ACME")] {
        assert_eq!(library.ids("plan", stranger).await, ["all"]);
    }
}

#[tokio::test]
async fn a_long_document_does_not_crowd_out_the_others() {
    let long = "Wings lift wings. ".repeat(300);
    let library = Library::new(&[
        ("docs/long.txt", &long),
        ("docs/short.txt", "It has wings, wheels and one tail."),
    ]);
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = steps.clone();
    let update = library.index.update(library.path("docs")).with_passage_bytes(100);
    let indexed = update
        .with_progress(move |done, total| seen.lock().unwrap().push((done, total)))
        .run()
        .unwrap();
    assert!(indexed.passages() > 54);
    assert_eq!(*steps.lock().unwrap(), [(5400, 5434), (5434, 5434)]);
    assert_eq!(library.ids("wings", None).await, ["long.txt", "long.txt", "long.txt", "short.txt"]);
    assert_eq!(library.passages("wings", usize::MAX, None).await.len(), 4);
    assert_eq!(library.passages("wings", 0, None).await, []);
}

#[test]
fn a_second_update_at_once_is_told_to_wait() {
    let library = Library::new(&[("docs/a.md", "apples")]);
    let (other, docs) = (Index::open(library.path("index")).unwrap(), library.path("docs"));
    let refused = Arc::new(Mutex::new(None));
    let seen = refused.clone();
    let meanwhile = move |_, _| *seen.lock().unwrap() = other.update(&docs).run().err();
    library.index.update(library.path("docs")).with_progress(meanwhile).run().unwrap();
    assert!(matches!(*refused.lock().unwrap(), Some(IndexError::Busy(_))));
}

#[test]
fn the_wrong_folder_language_or_format_is_refused() {
    let library =
        Library::new(&[("docs/a.md", "apples"), ("newer/callsign-index.json", r#"{"format":2}"#)]);
    let create = |name, language| Index::open_or_create(library.path(name), language);
    assert!(matches!(Index::open(library.path("docs")), Err(IndexError::NotFound(_))));
    assert!(matches!(create("docs", None), Err(IndexError::NotEmpty(_))));
    assert!(matches!(create("newer", None), Err(IndexError::NewerFormat(_))));
    assert!(matches!(create("index", Some("german")), Err(IndexError::Language(_))));
    assert!(create("other", Some("klingon")).unwrap_err().to_string().contains("german, greek"));
    assert!(!library.path("other").exists());
}
