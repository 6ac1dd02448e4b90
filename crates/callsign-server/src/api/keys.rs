//! API keys, and whom a request signs in as.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{Body, Id};
use super::views::Page;
use crate::access::Access;
use crate::auth::Identity;
use crate::error::ApiError;
use crate::{ApiKey, ApiKeys, NewKey, Role};

#[derive(Serialize, ToSchema)]
pub(super) struct CreatedKey {
    #[serde(flatten)]
    key: ApiKey,
    /// The bearer token. It cannot be had again.
    secret: String,
}

fn keys(access: &Access) -> Result<ApiKeys, ApiError> {
    access.identity.require(Role::Admin)?;
    Ok(ApiKeys::new(access.app.ledger()))
}

/// Whether a key of this reach is within an admin's own.
fn manages(admin: &Identity, tenant: Option<&str>, all_tenants: bool) -> bool {
    admin.all_tenants || (!all_tenants && admin.reaches(tenant))
}

/// Make a key
#[utoipa::path(post, path = "/v1/keys", tag = "access", request_body = NewKey,
    responses((status = 200, description = "The key and its secret", body = CreatedKey)))]
pub(super) async fn create_key(
    access: Access,
    Body(mut new): Body<NewKey>,
) -> Result<Json<CreatedKey>, ApiError> {
    let keys = keys(&access)?;
    new.tenant = new.tenant.or_else(|| access.identity.tenant.clone());
    if !manages(&access.identity, new.tenant.as_deref(), new.all_tenants) {
        return Err(ApiError::forbidden("an admin can make keys only for their own tenant"));
    }
    let (key, secret) = keys.create(new).await?;
    Ok(Json(CreatedKey { key, secret: secret.expose().to_owned() }))
}

/// List keys
#[utoipa::path(get, path = "/v1/keys", tag = "access",
    responses((status = 200, description = "The keys, oldest first", body = Page<ApiKey>)))]
pub(super) async fn list_keys(access: Access) -> Result<Json<Page<ApiKey>>, ApiError> {
    let mut keys = keys(&access)?.list().await?;
    keys.retain(|key| manages(&access.identity, key.tenant(), key.has_all_tenants()));
    Ok(Json(Page::whole(keys)))
}

/// Revoke a key
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "access", params(("id" = String, Path)),
    responses((status = 200, description = "The key that was revoked", body = ApiKey)))]
pub(super) async fn revoke_key(
    access: Access,
    Id(id): Id<String>,
) -> Result<Json<ApiKey>, ApiError> {
    let (keys, missing) = (keys(&access)?, || ApiError::not_found("key", &id));
    keys.get(&id)
        .await?
        .filter(|key| manages(&access.identity, key.tenant(), key.has_all_tenants()))
        .ok_or_else(missing)?;
    keys.revoke(&id).await?.map(Json).ok_or_else(missing)
}

#[derive(Serialize, ToSchema)]
pub(super) struct Me {
    user: String,
    tenant: Option<String>,
    roles: Vec<Role>,
    delegate: bool,
    all_tenants: bool,
}

/// See who is signed in
#[utoipa::path(get, path = "/v1/me", tag = "access", responses((status = 200, description = "The requester", body = Me)))]
pub(super) async fn get_me(access: Access) -> Json<Me> {
    let Identity { user, tenant, roles, delegate, all_tenants, .. } = access.identity;
    Json(Me { user, tenant, roles, delegate, all_tenants })
}
