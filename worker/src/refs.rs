//! Names for worlds. Any server may move one at any time, so the store is asked whenever one is used.

use inferry_ir::Digest;
use inferry_proto::v1;
use inferry_store::{ROW_BYTES, RefRow};

use crate::{
    Reason, Supplier,
    engine::Engine,
    error::Result,
    ledger::Ledger,
    pool::wait,
    worlds::{self, PRELUDE},
};

const LONGEST_NAME: usize = 200;

pub(crate) fn is_name(text: &str) -> bool {
    let is_plain = || !text.chars().any(|it| it.is_whitespace() || it.is_control());
    (1..=LONGEST_NAME).contains(&text.len()) && text != PRELUDE && text.parse::<Digest>().is_err() && is_plain()
}

pub(crate) fn describe(row: RefRow) -> v1::Ref {
    v1::Ref { world: Some(worlds::describe_row(&row.world)), name: row.name }
}

pub(crate) async fn resolve(ledger: &Ledger, name: &str) -> Result<Digest> {
    let row = ledger.store.refs(Some(name)).await?.pop();
    row.map(|row| row.world.id).ok_or_else(|| Reason::UnknownWorld.because(format!("the server has no ref `{name}`")))
}

impl Engine {
    pub(crate) fn update_ref(
        &self,
        request: v1::UpdateRefRequest,
        supplier: &Supplier,
    ) -> Result<v1::UpdateRefResponse> {
        let (store, name) = (&self.ledger.store, request.name);
        if !is_name(&name) {
            let rule = format!("has 1 to {LONGEST_NAME} bytes and no space, and is neither `{PRELUDE}` nor like an id");
            return Err(Reason::MalformedRequest.because(format!("the name of a ref {rule}")));
        }
        let old = (!request.expected.is_empty()).then(|| self.world_id(&request.expected)).transpose()?;
        let row = (!request.world.is_empty()).then(|| self.stored_row(&request.world)).transpose()?;
        let new = row.map(|row| row.id);
        let bytes = if old.is_none() && new.is_some() { ROW_BYTES } else { 0 };
        let new_part = async { Ok(if store.refs(Some(&name)).await?.is_empty() { bytes } else { 0 }) };
        let is_swapped = wait(async {
            let _room = if bytes > 0 { Some(self.ledger.reserve(supplier, bytes, new_part).await?) } else { None };
            store.swap_ref(&name, old, new).await.map_err(|error| self.write_error(error, new.unwrap_or_default()))
        })?;
        if !is_swapped {
            let now = wait(store.refs(Some(&name)))?.pop().map(|row| row.world.id);
            // Finding it where it is to go is no failure, so that the request can be sent twice.
            if now != new {
                let state = now.map_or_else(|| "does not exist".to_owned(), |id| format!("names world {id}"));
                return Err(
                    Reason::RefMoved.because(format!("the ref `{name}` {state}, which is not what was expected"))
                );
            }
        }
        self.ledger.upkeep.note(|uses| uses.worlds.extend(old.into_iter().chain(new)));
        Ok(v1::UpdateRefResponse { r#ref: Some(v1::Ref { name, world: row.as_ref().map(worlds::describe_row) }) })
    }
}
