//! `index` and `eval`.
