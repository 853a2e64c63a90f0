//! Hints and answers are served on a client's word, so each is recorded with the token that supplied it.

use std::sync::Arc;

use inferry_ir::{Digest, Digester};
use inferry_store::{HintRow, Provenance};

/// Whose request this is.
#[derive(Clone)]
pub struct Supplier {
    /// The token's id.
    pub token: Arc<str>,
    /// Nothing that a guest supplies is served to another token.
    pub is_guest: bool,
}

impl Default for Supplier {
    /// Any caller of a server that has no tokens.
    fn default() -> Self {
        Self { token: "anonymous".into(), is_guest: false }
    }
}

pub(crate) fn shared_hint_key(hint: &str) -> Digest {
    Digester::new("hint").bytes(hint.as_bytes()).finish()
}

impl Supplier {
    pub(crate) fn provenance(&self, subject: impl std::fmt::Display) -> Provenance {
        // Postgres refuses a NUL in text.
        Provenance { token: self.token.to_string(), subject: format!("{subject:.200}").replace(char::is_control, " ") }
    }

    fn private_hint_key(&self, hint: &str) -> Option<Digest> {
        self.is_guest.then(|| Digester::new("guest hint").bytes(self.token.as_bytes()).bytes(hint.as_bytes()).finish())
    }

    /// Where a hint is looked for. A guest's own comes first, so that a later shared one does not change its meaning.
    pub(crate) fn hint_keys(&self, hint: &str) -> impl Iterator<Item = Digest> + use<> {
        self.private_hint_key(hint).into_iter().chain([shared_hint_key(hint)])
    }

    pub(crate) fn hint_row(&self, hint: &str, module: Digest) -> HintRow {
        let shared_key = shared_hint_key(hint);
        let key = self.private_hint_key(hint).unwrap_or(shared_key);
        HintRow { key, shared_key, module, provenance: self.provenance(hint) }
    }
}
