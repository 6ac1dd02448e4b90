//! Checks that the models which a run will ask have their keys.

use callsign::RunId;

use super::Wiring;
use crate::error::{Error, Result};
use crate::system;

impl Wiring<'_> {
    /// Without a model's key a resumed run would have its effects, and then fail for good.
    pub(crate) async fn check_keys(&self, run: RunId) -> Result<()> {
        let Some(run) = self.ledger.run(run).await?.filter(|run| run.is_resumable()) else {
            return Ok(());
        };
        let unfinished = run.calls().iter().filter(|call| !call.state().is_outcome());
        let callers = unfinished.flat_map(|call| call.agent_path()).map(String::as_str);
        match run.agent().into_iter().chain(callers).find_map(|agent| self.missing_key(agent)) {
            Some(variable) => Err(Error::usage(format!(
                "the run's model needs its key: set {variable}, and resume again"
            ))),
            None => Ok(()),
        }
    }

    /// The variable without which an agent, or a team or any of its members, has no model to ask.
    fn missing_key(&self, agent: &str) -> Option<&str> {
        let unset = |model: &String| {
            let variable = self.config.models.get(model)?.api_key_env();
            variable.filter(|name| system::variable(name).is_none())
        };
        if let Some(team) = self.config.teams.get(agent) {
            let of_members = || team.members.iter().find_map(|member| self.missing_key(member));
            return team.model.as_ref().and_then(unset).or_else(of_members);
        }
        let agent = self.config.agents.get(agent)?;
        unset(&agent.model).filter(|_| agent.fallbacks.iter().all(|model| unset(model).is_some()))
    }
}
