//! Bearer tokens, of which only a digest is kept.

use inferry_ir::Digest;

use crate::{
    Database, Result,
    connect::{Purpose, on_either},
    sql::digest,
    write::{Insert, Value},
};

#[derive(Clone, Debug)]
pub struct TokenRow {
    pub digest: Digest,
    pub tenant: String,
    pub scope: String,
    pub label: String,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub revoked: bool,
}

impl Database {
    /// A token that is already there stays as it is, revoked or not.
    pub async fn add_token(&self, token: &TokenRow) -> Result<()> {
        let row = vec![
            token.digest.into(),
            Value::Text(&token.scope),
            Value::Text(&token.label),
            Value::Integer(token.created_at),
            Value::OptionalInteger(token.expires_at),
        ];
        let insert = Insert::new("tokens (tenant, digest, scope, label, created_at, expires_at)", [row].into_iter());
        self.insert(&token.tenant, insert).await
    }

    /// Of all tenants, oldest first.
    pub async fn tokens(&self) -> Result<Vec<TokenRow>> {
        let sql =
            "SELECT digest, tenant, scope, label, created_at, expires_at, revoked FROM tokens ORDER BY created_at";
        type Row = (String, String, String, String, i64, Option<i64>, i64);
        let rows: Vec<Row> =
            on_either!(self, Purpose::Control, connection => sqlx::query_as(sql).fetch_all(connection).await?)?;
        let token = |(hex, tenant, scope, label, created_at, expires_at, revoked): Row| {
            Ok(TokenRow { digest: digest(&hex)?, tenant, scope, label, created_at, expires_at, revoked: revoked != 0 })
        };
        rows.into_iter().map(token).collect()
    }

    pub async fn revoke_token(&self, token: Digest) -> Result<()> {
        let sql = "UPDATE tokens SET revoked = 1 WHERE digest = $1";
        on_either!(self, Purpose::Write, it => _ = sqlx::query(sql).bind(token.to_string()).execute(it).await?)
    }
}
