//! `[[rules]]`.

use callsign::Approvers;
use callsign::rules::{Action, Rule, Rules};
use serde::Deserialize;

use super::limits::Seconds;
use super::{Config, Values};
use crate::error::Result;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleSection {
    tools: Vec<String>,
    when: Option<String>,
    action: Action,
    reason: Option<String>,
    #[serde(default)]
    metadata: Values,
    expiry_seconds: Option<Seconds>,
    approvers: Option<Vec<String>>,
    caller_may_approve: Option<bool>,
}

impl RuleSection {
    /// The rule, or the key that is at fault and why.
    fn compile(&self) -> Result<Rule, (&'static str, String)> {
        let is = |action| self.action == action;
        let misplaced = [
            ("reason", self.reason.is_some() && !is(Action::Deny)),
            (
                "expiry_seconds",
                self.expiry_seconds.is_some() && !is(Action::Ask) && !is(Action::Defer),
            ),
            ("approvers", self.approvers.is_some() && !is(Action::Ask)),
            ("caller_may_approve", self.caller_may_approve.is_some() && !is(Action::Ask)),
        ];
        if let Some((key, _)) = misplaced.into_iter().find(|&(_, is_misplaced)| is_misplaced) {
            let hint = if key == "reason" { ": write metadata = { reason = \"…\" }" } else { "" };
            return Err((
                key,
                format!("has no effect when the action is \"{}\"{hint}", self.action),
            ));
        }
        if self.tools.is_empty() {
            return Err(("tools", "is empty: [\"*\"] is every tool".to_owned()));
        }
        if self.approvers.as_ref().is_some_and(Vec::is_empty) {
            return Err((
                "approvers",
                "is empty: leave it out to let any approver decide".to_owned(),
            ));
        }

        let approvers = Approvers::only(self.approvers.iter().flatten());
        let rule = Rule::new(self.action, &self.tools)
            .with_all_metadata(self.metadata.0.clone().into_iter().collect())
            .with_approvers(approvers.with_caller(self.caller_may_approve.unwrap_or(false)));
        let rule = self.reason.iter().fold(rule, Rule::with_reason);
        let rule = self.expiry_seconds.into_iter().map(Into::into).fold(rule, Rule::with_expiry);
        match &self.when {
            Some(condition) => rule.when(condition).map_err(|error| ("when", error.to_string())),
            None => Ok(rule),
        }
    }
}

impl Config {
    /// The rules, with their conditions compiled.
    pub(crate) fn rules(&self) -> Result<Rules> {
        let rules = self.rules.iter().enumerate().map(|(index, rule)| {
            rule.compile()
                .map_err(|(key, problem)| self.fault(&["rules", &index.to_string(), key], problem))
        });
        Ok(Rules::new(rules.collect::<Result<Vec<_>>>()?)
            .with_default_action(self.default_action()))
    }

    /// What is done with a call that no rule matches.
    pub(crate) fn default_action(&self) -> Action {
        self.default_action.unwrap_or(Action::Allow)
    }
}
