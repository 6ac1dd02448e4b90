use std::fs;
use std::path::PathBuf;

use callsign::schemars::JsonSchema;
use callsign::{AnyTool, Context, Output, Principal, tool_fn};
use callsign_retrieval::{Evaluator, Index, Indexed, Measure, Passage, Query, Retriever, Scores};
use serde::Deserialize;
use tempfile::TempDir;

/// A folder of files with an index beside them.
pub(crate) struct Library {
    pub(crate) index: Index,
    folder: TempDir,
}

impl Library {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let library = Self {
            index: Index::open_or_create(folder.path().join("index"), None).unwrap(),
            folder,
        };
        for (name, text) in files {
            library.write(name, text);
        }
        library
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn update(&self, name: &str) -> Indexed {
        self.index.update(self.path(name)).run().unwrap()
    }

    pub(crate) async fn passages(
        &self,
        text: &str,
        limit: usize,
        tenant: Option<&str>,
    ) -> Vec<Passage> {
        self.index.retrieve(&Query::new(text, limit, context(tenant))).await.unwrap()
    }

    pub(crate) async fn ids(&self, text: &str, tenant: Option<&str>) -> Vec<String> {
        self.passages(text, 10, tenant)
            .await
            .iter()
            .map(|passage| passage.document_id().to_owned())
            .collect()
    }
}

pub(crate) fn context(tenant: Option<&str>) -> Context {
    Context::new()
        .with_principal(tenant.into_iter().fold(Principal::new("ada"), Principal::with_tenant))
}

pub(crate) fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "callsign::schemars")]
struct Echo {
    query: String,
}

/// A tool `search` that finds the words of its query as document ids.
pub(crate) fn echo() -> AnyTool {
    tool_fn("search", "Finds its words.", async |_, Echo { query }| found(&query))
}

pub(crate) fn found(words: &str) -> Output {
    Output::new("Found.").with_metadata("document_ids", Vec::from_iter(words.split_whitespace()))
}

pub(crate) fn evaluator(questions: &str, judgements: &str) -> Evaluator {
    Evaluator::new(questions.parse().unwrap(), judgements.parse().unwrap())
}

/// Recall, precision, MRR and nDCG, to four decimals.
pub(crate) fn rounded(scores: Scores) -> Vec<f64> {
    Measure::ALL.iter().map(|&measure| (scores.get(measure) * 1e4).round() / 1e4).collect()
}
