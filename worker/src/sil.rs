//! Compiles a file of SIL, with each function's result cached under a key that covers all that it depends on.
//! No world is involved, so an entry is never out of date.

use std::sync::Arc;

use inferry_compiler::Pass;
use inferry_ir::{Digest, OutputBudget, abridge};
use inferry_proto::v1;
use inferry_sil::{Entry, Module, Options, Refusal, RefusalKind, Shape, Source};
use inferry_store::{MemoRow, Packed, Provenance};
use opentelemetry::KeyValue;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::{
    Call, Error, Reason,
    account::{self, Account},
    engine::Engine,
    error::Result,
    metrics::Source as Tier,
    session::counted,
};

/// An [`Entry`] as a memo.
#[derive(Message)]
struct StoredEntry {
    #[prost(string, optional, tag = 1)]
    text: Option<String>,
    /// The size, the postponed instructions and the height.
    #[prost(uint32, repeated, tag = 2)]
    shape: Vec<u32>,
    #[prost(message, repeated, tag = 3)]
    remarks: Vec<v1::Remark>,
}

fn pack(Entry { text, shape, remarks }: &Entry) -> Packed {
    let remarks =
        remarks.iter().map(|(statement, text)| v1::Remark { site: 0, statement: *statement, message: text.clone() });
    let shape = vec![shape.size, shape.postponed, shape.height];
    Packed::new(&StoredEntry { text: text.clone(), shape, remarks: remarks.collect() }.encode_to_vec())
}

fn unpack(packed: &Packed) -> Option<Entry> {
    let StoredEntry { text, shape, remarks } = StoredEntry::decode(&*packed.unpack().ok()?).ok()?;
    let [size, postponed, height] = shape.try_into().ok()?;
    let remarks = remarks.into_iter().map(|remark| (remark.statement, remark.message)).collect();
    Some(Entry { text, shape: Shape { size, postponed, height }, remarks })
}

pub(crate) fn is_sil(request: &v1::CompileRequest) -> bool {
    request.files.iter().any(|file| Source::is_sil(&file.path, &file.text))
}

pub(crate) fn size_of_entry(entry: &Entry) -> usize {
    let remarks = entry.remarks.iter().map(|(_, remark)| size_of::<(u32, String)>() + remark.len());
    size_of::<Entry>() + entry.text.as_ref().map_or(0, String::capacity) + remarks.sum::<usize>()
}

impl From<Refusal> for Error {
    fn from(Refusal { kind, message }: Refusal) -> Self {
        let reason = match kind {
            RefusalKind::Invalid => Reason::InvalidModule,
            RefusalKind::Cycle => Reason::TransparentCycle,
            RefusalKind::Limit => Reason::LimitExceeded,
            RefusalKind::Cancelled => Reason::Cancelled,
        };
        reason.because(message)
    }
}

impl Engine {
    pub(crate) fn compile_sil(
        self: &Arc<Self>,
        mut request: v1::CompileRequest,
        call: Call,
        budget: &OutputBudget,
    ) -> Result<v1::CompileResponse> {
        let (lists_changes, timings) = (std::mem::take(&mut request.changes), std::mem::take(&mut request.timings));
        let file = request.files.pop().filter(|_| request == v1::CompileRequest::default());
        let Some(v1::SourceFile { path, text }) = file else {
            let message = "a SIL file is a whole module: give it alone, with no world, signature, context or output";
            return Err(Reason::MalformedRequest.because(message));
        };
        let (account, mut entry, source) =
            (Account::new(self.clone(), call), account::Entry::start(), Source::new(&path, text));
        let module = Module::new(&source)?;
        let found = self.find_functions(module.functions().map(|(_, key)| key).filter(|_| !lists_changes));
        let options =
            Options { cancelled: budget.cancelled, lists_changes, largest_body: self.settings.limits.instructions };
        let outcome = module.compile_within(&|key| Some(found.get(&key)?.0.clone()), options, budget.left());

        entry.statistics.calls_inlined = outcome.statistics.calls_inlined;
        entry.statistics.time[Pass::MandatoryInline as usize] = outcome.statistics.inlining;
        entry.statistics.edits[Pass::MandatoryInline as usize] = outcome.statistics.edits;
        entry.error = outcome.result.as_ref().err().map(|refusal| refusal.message.clone()).unwrap_or_default();
        account.add(&mut entry, || vec![KeyValue::new("inferry.file", abridge(&path))]);
        let name = format!("{path:.1000}");
        account.record(entry, self.compiler.root().clone(), |_, record| record.signature = name);

        let mut tiers: FxHashMap<_, _> = found.into_iter().map(|(key, (_, tier))| (key, tier)).collect();
        for (key, entry) in outcome.made {
            let entry = Arc::new(entry);
            tiers.remove(&key);
            self.functions.insert(key, entry.clone());
            self.defer(move |findings| {
                findings.memos.push(MemoRow { key, content: pack(&entry), provenance: Provenance::default() })
            });
        }
        let function = |(name, key): (&str, Digest)| {
            let tier = tiers.get(&key).copied().unwrap_or(Tier::NeverSeen);
            self.ledger.count_served(tier, 1);
            v1::SilFunction { name: name.to_owned(), cache: tier.outcome().into() }
        };
        let inferry_sil::Compiled { text, remarks } = outcome.result?;
        let sil = v1::SilModule { text, remarks, functions: module.functions().map(function).collect() };
        let passes = if timings { account.passes() } else { Vec::new() };
        counted(budget, v1::CompileResponse { sil: Some(sil), changes: outcome.changes, passes, ..Default::default() })
    }

    /// A failure of the store is only a miss.
    fn find_functions(self: &Arc<Self>, keys: impl Iterator<Item = Digest>) -> FxHashMap<Digest, (Arc<Entry>, Tier)> {
        let (mut found, mut lacking) = (FxHashMap::default(), Vec::new());
        for key in keys {
            match self.functions.get(&key) {
                Some(entry) => _ = found.insert(key, (entry, Tier::Memory)),
                None => lacking.push(key),
            }
        }
        self.ledger.upkeep.note(|uses| uses.memos.extend(found.keys()));
        let stored = self.memos(&lacking).inspect_err(|error| self.ledger.report(error)).unwrap_or_default();
        for (key, entry) in stored.iter().filter_map(|(key, packed)| Some((*key, Arc::new(unpack(packed)?)))) {
            self.functions.insert(key, entry.clone());
            found.insert(key, (entry, Tier::Database));
        }
        found
    }
}
