//! Who a caller is. All tokens' digests are kept in memory and read again each second, so checking one costs no query,
//! and goes on working while the database is down.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64},
    },
    time::{Duration, Instant},
};

use axum::http::{HeaderMap, header};
use inferry_ir::{Digest, Digester};
use inferry_store::{Database, TokenRow};
use inferry_worker::{DEFAULT_TENANT, Error, Journal, Pages, Reason, Supplier};
use parking_lot::{Mutex, RwLock};

/// A token that is not known makes the server look again, but no more often than this.
const REREAD_AFTER: Duration = Duration::from_millis(100);

/// A secret is only digested, not stretched, so it must be too long to guess.
const SHORTEST_SECRET: usize = 32;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Read,
    /// May add worlds, and hints and answers that only its own token is served.
    Guest,
    Write,
    Admin,
}

impl Scope {
    pub const NAMES: [&str; 4] = ["read", "guest", "write", "admin"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::Read, Self::Guest, Self::Write, Self::Admin].into_iter().find(|scope| scope.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

pub fn new_secret() -> String {
    let mut bytes = Digest::default();
    getrandom::fill(&mut bytes.0).expect("the system has a source of randomness");
    format!("inferry_{bytes}")
}

fn digest_of(secret: &[u8]) -> Digest {
    Digester::new("token").bytes(secret).finish()
}

/// What people call a token. It says nothing of the secret.
pub fn token_id(token: &TokenRow) -> String {
    format!("{:.12}", token.digest.to_string())
}

pub fn token_row(
    secret: &str,
    tenant: &str,
    scope: Scope,
    label: &str,
    lifetime: Option<Duration>,
) -> Result<TokenRow, crate::Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..=64).contains(&tenant.len()) || !tenant.bytes().all(is_plain) {
        return Err(crate::Error::Setting("a tenant's name is 1 to 64 ASCII letters, digits, `-`, `_` and `.`".into()));
    } else if secret.len() < SHORTEST_SECRET || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(crate::Error::Setting(format!("a token is at least {SHORTEST_SECRET} visible ASCII characters")));
    }
    let (digest, created_at) = (digest_of(secret.as_bytes()), inferry_store::now());
    Ok(TokenRow {
        digest,
        tenant: tenant.into(),
        scope: scope.name().into(),
        label: label.into(),
        created_at,
        expires_at: lifetime.map(|it| created_at.saturating_add(it.as_millis().try_into().unwrap_or(i64::MAX))),
        revoked: false,
    })
}

/// Who is served while the database has no tokens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpenTo {
    Nobody,
    /// Programs, but no web page from elsewhere.
    ThisMachine,
    /// Whoever gets through TLS.
    Certified,
}

/// A tenant, as the front end sees it.
pub(crate) struct Customer {
    pub(crate) name: String,
    pub(crate) in_flight: AtomicU32,
    /// What those requests hold.
    pub(crate) bytes: AtomicU64,
    pub(crate) pages: Pages,
}

#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) customer: Arc<Customer>,
    pub(crate) scope: Scope,
    pub(crate) supplier: Supplier,
    expires_at: Option<i64>,
}

pub(crate) struct Access {
    database: Database,
    journal: Journal,
    pub(crate) open: OpenTo,
    default: Arc<Customer>,
    /// None until there has been a token. Revoked ones are left out.
    grants: RwLock<Option<HashMap<Digest, Grant>>>,
    customers: Mutex<HashMap<String, Arc<Customer>>>,
    /// When the last reading began.
    read_at: tokio::sync::Mutex<Instant>,
}

impl Access {
    pub(crate) async fn new(database: Database, journal: Journal, open: OpenTo) -> Result<Self, Error> {
        let default = customer(&journal, DEFAULT_TENANT);
        let customers = Mutex::new([(DEFAULT_TENANT.to_owned(), default.clone())].into());
        let read_at = Instant::now().into();
        let access = Self { database, journal, open, default, grants: RwLock::default(), customers, read_at };
        access.read_since(Instant::now() + REREAD_AFTER).await.map(|()| access)
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.grants.read().is_some()
    }

    /// Reads the tokens, unless a reading has begun since `time`.
    pub(crate) async fn read_since(&self, time: Instant) -> Result<(), Error> {
        let mut read_at = self.read_at.lock().await;
        if *read_at > time {
            return Ok(());
        }
        *read_at = Instant::now();
        let (tokens, mut customers) = (self.database.tokens().await?, self.customers.lock());
        let grant = |token: &TokenRow| {
            let owner = customers.entry(token.tenant.clone()).or_insert_with(|| customer(&self.journal, &token.tenant));
            let scope = Scope::named(&token.scope)?;
            let supplier = Supplier { token: token_id(token).into(), is_guest: scope == Scope::Guest };
            Some((token.digest, Grant { customer: owner.clone(), scope, supplier, expires_at: token.expires_at }))
        };
        let grants = tokens.iter().filter(|token| !token.revoked).filter_map(grant).collect();
        let mut known = self.grants.write();
        *known = (known.is_some() || !tokens.is_empty()).then_some(grants);
        Ok(())
    }

    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> Result<Grant, Error> {
        let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let secret = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret.trim());
        let digest = secret.map(|secret| digest_of(secret.as_bytes()));
        let look_up = || self.grants.read().as_ref()?.get(&digest?).cloned();
        // A token that was only just made must not be refused, nor its holder be taken for the default tenant.
        if digest.is_some() && look_up().is_none() {
            let (asked, due) = (Instant::now(), *self.read_at.lock().await + REREAD_AFTER);
            if self.has_tokens() {
                tokio::time::sleep_until(due.into()).await;
            }
            _ = self.read_since(asked).await;
        }
        match look_up() {
            Some(grant) if grant.expires_at.is_some_and(|time| time <= inferry_store::now()) => {
                Err(Reason::Unauthenticated.because("the token has expired"))
            }
            Some(grant) => Ok(grant),
            None if !self.has_tokens() && self.open != OpenTo::Nobody => Ok(Grant {
                customer: self.default.clone(),
                scope: Scope::Admin,
                supplier: Supplier::default(),
                expires_at: None,
            }),
            None if digest.is_some() => {
                Err(Reason::Unauthenticated.because("the token is unknown or has been revoked"))
            }
            None => {
                Err(Reason::Unauthenticated.because("this server needs a bearer token; clients read INFERRY_TOKEN"))
            }
        }
    }
}

fn customer(journal: &Journal, name: &str) -> Arc<Customer> {
    Arc::new(Customer { name: name.to_owned(), in_flight: 0.into(), bytes: 0.into(), pages: journal.pages(name) })
}
