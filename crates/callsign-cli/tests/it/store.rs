//! `store` and `worker`.
