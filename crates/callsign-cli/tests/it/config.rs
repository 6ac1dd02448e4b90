//! Reading `callsign.toml`.

use crate::support::{Mock, Project};

#[test]
fn an_unknown_key_is_named_with_its_file_and_line() {
    let config = format!("{}instrucions = 'x'\n", Mock::start().config());
    Project::new(&config)
        .run(&["check"])
        .exits(2)
        .says("callsign.toml:13: agents.assistant.instrucions: unknown field");
}
