//! Finds the rules that match no tool, and so are probably misspelt.

use std::collections::BTreeSet;

use callsign::{Agent, Context, Tool, ToolDefinition, Toolset};
use futures_util::future::join_all;

use super::Wiring;

use crate::error::Error;
use crate::output;

/// Whether a tool of this server could match the pattern.
pub(super) fn may_match_server(pattern: &str, server: &str) -> bool {
    let mut pattern = pattern.chars();
    for expected in server.chars().chain(['.']) {
        match pattern.next() {
            Some('*') => return true,
            Some(found) if found == '?' || found == expected => {}
            _ => return false,
        }
    }
    pattern.next().is_some()
}

/// A server's name, and its tools or why they could not be listed.
pub(crate) type Listing<'a> = (&'a str, Result<Vec<ToolDefinition>, String>);

impl Wiring<'_> {
    /// Asks the servers whose name is `wanted` for their tools, all at once.
    pub(crate) async fn list(
        &self,
        context: &Context,
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<Listing<'_>> {
        let servers = self.servers.iter().filter(|(name, _)| wanted(name));
        join_all(servers.map(async |(name, server)| {
            let listed = server.tools(context).await;
            let tools =
                listed.map(|tools| tools.iter().map(|tool| tool.definition().clone()).collect());
            (
                name.as_str(),
                tools.map_err(|error| context.scrub(&callsign::internal::error_chain(&*error))),
            )
        }))
        .await
    }

    /// The tools of the listed servers, and all others that rules see. Those include the agents
    /// that are called as tools, and not the members of a team.
    pub(crate) fn definitions(&self, listings: &[Listing<'_>]) -> Vec<ToolDefinition> {
        let callers = self.config.agents.values();
        let called =
            callers.flat_map(|agent| agent.agents.iter().chain(&agent.agents_with_history));
        let called: BTreeSet<&String> = called.chain(self.config.gateway.agents()).collect();
        let agents =
            called.into_iter().filter_map(|name| self.agents.get(name)).map(Agent::as_tool);
        let own = self.tools.iter().cloned().chain(agents).map(|tool| tool.definition().clone());
        own.chain(listings.iter().flat_map(|(_, tools)| tools.iter().flatten().cloned())).collect()
    }

    /// A fault for each pattern of a rule or an agent that matches no tool. A server that was not
    /// listed gets the benefit of the doubt.
    pub(crate) fn unmatched_patterns(&self, listings: &[Listing<'_>]) -> Vec<Error> {
        let names: Vec<String> = self
            .definitions(listings)
            .iter()
            .map(|tool| tool.qualified_name().to_owned())
            .collect();
        let is_listed =
            |server: &str| listings.iter().any(|(name, tools)| *name == server && tools.is_ok());
        let is_unmatched = |pattern: &str| {
            let compiled = wildmatch::WildMatch::new(pattern);
            pattern != "*"
                && !names.iter().any(|name| compiled.matches(name))
                && !self
                    .servers
                    .keys()
                    .any(|server| !is_listed(server) && may_match_server(pattern, server))
        };
        let of_rules = self.rules.iter().enumerate().flat_map(|(index, rule)| {
            rule.patterns().map(move |pattern| ("rules", index.to_string(), pattern))
        });
        let of_agents = self.config.agents.iter().flat_map(|(name, agent)| {
            agent.tools.iter().map(|pattern| ("agents", name.clone(), pattern.as_str()))
        });
        (of_rules.chain(of_agents).filter(|(.., pattern)| is_unmatched(pattern)))
            .map(|(table, name, pattern)| {
                let nearest = names.iter().min_by_key(|name| distance(name, pattern));
                let hint =
                    nearest.map(|name| format!(" (the nearest is {name})")).unwrap_or_default();
                self.config
                    .fault(&[table, &name, "tools"], format!("{pattern:?} matches no tool{hint}"))
            })
            .collect()
    }

    /// Warns of each pattern that matches no tool. It launches only the servers that rules name.
    pub(crate) async fn warn_of_unmatched_patterns(&self, context: &Context) {
        let patterns =
            || self.rules.iter().flat_map(|rule| rule.patterns()).filter(|&pattern| pattern != "*");
        let listings = self
            .list(context, |server| patterns().any(|pattern| may_match_server(pattern, server)))
            .await;
        self.unmatched_patterns(&listings).iter().for_each(output::warning);
    }
}

/// How far a pattern is from a tool's name, with or without its server.
fn distance(name: &str, pattern: &str) -> usize {
    let bare = name.split_once('.').map_or(name, |(_, bare)| bare);
    strsim::damerau_levenshtein(name, pattern).min(strsim::damerau_levenshtein(bare, pattern))
}

#[cfg(test)]
mod tests {
    use super::may_match_server;

    #[test]
    fn a_pattern_reaches_only_the_servers_whose_tools_it_could_match() {
        for pattern in ["*", "files.*", "files.read", "fi*", "*.read", "f?les.x"] {
            assert!(may_match_server(pattern, "files"), "{pattern}");
        }
        for pattern in ["", "files", "files.", "file.*", "files2.*", "read"] {
            assert!(!may_match_server(pattern, "files"), "{pattern}");
        }
    }
}
