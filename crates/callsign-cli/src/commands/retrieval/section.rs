//! `[indexes.NAME]`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use callsign::{AgentBuilder, AnyTool, BoxError};
use callsign_retrieval::{Index, Passage, Query, Retriever, Search};
use tokio::sync::OnceCell;

use crate::config::Config;
use crate::error::Result;

#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IndexSection {
    path: PathBuf,
    description: Option<String>,
    limit: Option<NonZeroUsize>,
}

/// The search tools of the config's indexes, as `NAME.search`.
pub(crate) fn tools(config: &Config) -> Result<Vec<AnyTool>> {
    config.indexes.keys().map(|name| search(config, name).map(AnyTool::new)).collect()
}

/// Makes one of the config's indexes an agent's memory.
pub(crate) fn memory(config: &Config, index: &str, agent: AgentBuilder) -> Result<AgentBuilder> {
    Ok(agent.memory(search(config, index)?))
}

/// If `tool` is an index's search: that tool, giving as many documents as are scored.
pub(super) fn search_to_depth(config: &Config, tool: &str, k: usize) -> Result<Option<AnyTool>> {
    let name = tool.strip_suffix(".search").filter(|name| config.indexes.contains_key(*name));
    name.map(|name| Ok(AnyTool::new(search(config, name)?.with_limit(k)))).transpose()
}

/// Opens each index, and gives its name with where it is or what is wrong.
pub(crate) fn check(config: &Config) -> impl Iterator<Item = (&str, Result<String, String>)> {
    config.indexes.iter().map(|(name, section)| {
        let opened = Index::open(config.path(&section.path));
        (
            &**name,
            opened.map(|_| section.path.display().to_string()).map_err(|error| error.to_string()),
        )
    })
}

fn search(config: &Config, name: &str) -> Result<Search<LazyIndex>> {
    let key = ["indexes", name];
    let unknown = || config.unknown(&key, "index", name, config.indexes.keys());
    let IndexSection { path, description, limit } = config.indexes.get(name).ok_or_else(unknown)?;
    if config.servers.contains_key(name) {
        return Err(
            config.fault(&key, "a server has this name too, and rules could not tell them apart")
        );
    }
    let index = LazyIndex { folder: config.path(path), index: OnceCell::new() };
    let search = Search::new(index).with_server(name);
    let search = description.as_deref().into_iter().fold(search, Search::with_description);
    Ok(limit.iter().fold(search, |search, limit| search.with_limit(limit.get())))
}

/// An index that is opened by its first search, so it may be made after a server has started.
struct LazyIndex {
    folder: PathBuf,
    index: OnceCell<Index>,
}

impl Retriever for LazyIndex {
    async fn retrieve(&self, query: &Query) -> Result<Vec<Passage>, BoxError> {
        let open = async || {
            let folder = self.folder.clone();
            Ok::<_, BoxError>(tokio::task::spawn_blocking(|| Index::open(folder)).await??)
        };
        self.index.get_or_try_init(open).await?.retrieve(query).await
    }
}
