use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Whom a run serves. It is fixed when the run starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Principal {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    user: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<Arc<str>>,
}

impl Principal {
    /// A user. [`Principal::default`] is nobody in particular.
    pub fn new(user: impl AsRef<str>) -> Self {
        Self { user: Some(user.as_ref().into()), tenant: None }
    }

    /// Places the principal in a tenant.
    pub fn with_tenant(mut self, tenant: impl AsRef<str>) -> Self {
        self.tenant = Some(tenant.as_ref().into());
        self
    }

    /// The user's name.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The tenant's name.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// Text that differs for any two principals, and of which none starts with another.
    #[doc(hidden)]
    pub fn key(&self) -> String {
        serde_json::to_string(&[self.tenant(), self.user()]).unwrap_or_default()
    }
}
