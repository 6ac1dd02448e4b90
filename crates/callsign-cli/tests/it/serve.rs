//! `serve`, `keys` and `--server`.
