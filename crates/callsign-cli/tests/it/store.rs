//! `store` and `worker`, as far as they go with no server. `.ci/suites/crashes` does the rest.

use crate::support::Project;

#[test]
fn store_names_what_is_wrong_and_creates_no_ledger() {
    let project = Project::new("[store]\nurl = 'sqlite://ledger.db'");
    project.run(&["store", "copy", "sqlite://other.db"]).exits(2).says("to `postgres://`");
    project.run(&["store", "rebuild"]).exits(1).says("ledger.db");
    assert!(!project.path("ledger.db").exists());
}

#[test]
fn a_worker_needs_a_temporal_section_with_an_address() {
    Project::empty().run(&["worker"]).exits(2).says("[temporal]");
    Project::new("[temporal]").run(&["worker"]).exits(2).says("address");
}
