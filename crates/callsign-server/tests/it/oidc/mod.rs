//! Sign-in through an OpenID Connect provider.

mod browser;
pub(crate) mod provider;
