//! How a world came to be, and how it differs from another.

use inferry_compiler::{Difference, Subject};
use inferry_ir::{OutputBudget, abridge};
use inferry_proto::v1::{self, DefinitionKind, DifferenceKind};
use rustc_hash::FxHashSet;

use crate::{
    engine::Engine,
    error::Result,
    pool::wait,
    refs,
    session::counted,
    worlds::{self, describe},
};

const DEFAULT_LIMIT: u32 = 1000;

impl Engine {
    /// It links nothing, so it is as quick for a world that is not in memory.
    pub(crate) fn history(&self, request: &v1::GetHistoryRequest) -> Result<v1::GetHistoryResponse> {
        let (store, id) = (&self.ledger.store, self.world_id(&request.world)?);
        let lineage = wait(store.lineage(id, if request.limit == 0 { DEFAULT_LIMIT } else { request.limit }))?;
        if lineage.is_empty() && id != self.compiler.root().id() {
            return Err(worlds::unknown(id));
        }
        let ids: FxHashSet<_> = lineage.iter().map(|row| row.id).collect();
        let refs = wait(store.refs(None))?.into_iter().filter(|row| ids.contains(&row.world.id)).map(refs::describe);
        Ok(v1::GetHistoryResponse { refs: refs.collect(), worlds: lineage.iter().map(worlds::describe_row).collect() })
    }

    pub(crate) fn diff_worlds(
        &self,
        request: &v1::DiffWorldsRequest,
        budget: &OutputBudget,
    ) -> Result<v1::DiffWorldsResponse> {
        let world = self.world(&request.world)?;
        let base =
            if request.base.is_empty() { world.parent().unwrap_or(&world).clone() } else { self.world(&request.base)? };
        let differences = world.differences_from(&base, budget)?.into_iter().map(|it| counted(budget, wire_form(it)));
        let differences = differences.collect::<Result<_>>()?;
        Ok(v1::DiffWorldsResponse { world: Some(describe(&world)), base: Some(describe(&base)), differences })
    }
}

fn wire_form(Difference { subject, name, before, after, location }: Difference) -> v1::Difference {
    let kind = match (before, after) {
        (true, true) => DifferenceKind::Replaced,
        (true, false) => DifferenceKind::Deleted,
        (false, _) => DifferenceKind::Added,
    };
    let definition = match subject {
        Subject::Namespace => DefinitionKind::Namespace,
        Subject::Type => DefinitionKind::Type,
        Subject::Binding => DefinitionKind::Binding,
        Subject::Method => DefinitionKind::Method,
        Subject::Ranking => DefinitionKind::Ranking,
    };
    let (file, line) = (abridge(&location.file), location.line);
    v1::Difference { kind: kind.into(), definition: definition.into(), name, file, line }
}
