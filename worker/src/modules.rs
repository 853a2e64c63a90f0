//! A module as it is digested and stored, and how one is found again.

use std::sync::LazyLock;

use inferry_compiler::World;
use inferry_ir::{Definitions, Digest, Digester, Universe};
use inferry_proto::{Trust, v1};
use inferry_store::{Packed, Store};
use prost::{Message, bytes::Bytes};
use rustc_hash::FxHashMap;

use crate::{Error, Reason, Supplier, error::Result, ledger::Ledger};

/// A `ModuleSource` with no hint, and with a module left encoded.
#[derive(Message)]
struct Content {
    #[prost(bytes = "bytes", tag = 2)]
    module: Bytes,
    #[prost(message, optional, tag = 3)]
    file: Option<v1::SourceFile>,
}

pub(crate) struct Module {
    pub(crate) digest: Digest,
    content: Content,
}

impl Module {
    fn new(content: Content) -> Self {
        let mut digester = Digester::new("module");
        digester.digest(Digest::of(&content.module));
        if let Some(file) = &content.file {
            digester.bytes(file.path.as_bytes()).digest(Digest::of(file.text.as_bytes()));
        }
        Self { digest: digester.finish(), content }
    }

    /// Encoding it afresh gives a module one digest however a client spelt it.
    pub(crate) fn of_message(module: &v1::Module) -> Self {
        Self::new(Content { module: module.encode_to_vec().into(), file: None })
    }

    pub(crate) fn of_file(file: v1::SourceFile) -> Self {
        Self::new(Content { module: Bytes::new(), file: Some(file) })
    }

    pub(crate) fn prelude() -> &'static Self {
        static PRELUDE: LazyLock<Module> = LazyLock::new(|| {
            Module::of_file(v1::SourceFile { path: "prelude".to_owned(), text: inferry_ir::PRELUDE.to_owned() })
        });
        &PRELUDE
    }

    /// `packed` is what the store has under the digest, if anything. A damaged module counts as missing from then on,
    /// so that the next client to have it uploads it.
    pub(crate) fn unpack(ledger: &Ledger, digest: Digest, packed: Option<&Packed>) -> Result<Self> {
        let bytes = packed.ok_or_else(|| unknown(digest))?.unpack().ok();
        let module = bytes.and_then(|bytes| Content::decode(Bytes::from(bytes)).ok()).map(Self::new);
        if let Some(module) = module.filter(|module| module.digest == digest) {
            return Ok(module);
        }
        ledger.report_damage("module", digest);
        // Other work may be blocked on this link, so the thread keeps its place in the pool.
        tokio::runtime::Handle::current().block_on(ledger.store.mark_damaged(digest))?;
        Err(Reason::UnknownModule.because(format!("the stored module {digest} is damaged; upload it again")))
    }

    pub(crate) fn pack(&self) -> Packed {
        Packed::new(&self.content.encode_to_vec())
    }

    fn text_length(&self) -> usize {
        self.file().map_or(0, |file| file.text.len())
    }

    /// Roughly what a world holds on to for the module, besides terms. Text becomes whole bodies at once.
    pub(crate) fn size_in_memory(&self, definitions: &Definitions) -> usize {
        let Definitions { types, bindings, methods, .. } = definitions;
        self.content.module.len() + 8 * self.text_length() + 512 * (types.len() + methods.len()) + 128 * bindings.len()
    }

    /// Roughly what reading its text takes. Each node of the syntax tree has about one mark of punctuation.
    pub(crate) fn size_while_parsed(&self) -> u64 {
        let marks = self.file().map_or(0, |file| file.text.bytes().filter(u8::is_ascii_punctuation).count());
        (4 * self.text_length() + 160 * marks) as u64
    }

    pub(crate) fn file(&self) -> Option<&v1::SourceFile> {
        self.content.file.as_ref()
    }

    pub(crate) fn link(&self, universe: &Universe, parent: &World, trust: Trust) -> Result<Definitions> {
        match self.file() {
            Some(file) => inferry_ir::parse_module(universe, parent, &file.path, &file.text)
                .map_err(|error| Reason::InvalidModule.because(error)),
            None => inferry_proto::link(universe, parent, self.content.module.clone(), trust)
                .map_err(|error| Reason::InvalidModule.because(format!("the module is invalid: {error}"))),
        }
    }
}

pub(crate) fn unknown(digest: Digest) -> Error {
    Reason::UnknownModule.because(format!("the server has no module {digest}; upload it"))
}

/// For each key the digest of its module, or an empty string. A key that could be either is first taken as a digest.
pub(crate) async fn find(store: &dyn Store, keys: &[String], supplier: &Supplier) -> Result<Vec<String>> {
    let readings = |key: &String| key.parse().ok().into_iter().chain(supplier.hint_keys(key));
    let asked: Vec<Digest> = keys.iter().flat_map(readings).collect();
    let found: FxHashMap<Digest, Digest> = store.find_modules(&asked).await?.into_iter().collect();
    let module = |key| readings(key).find_map(|reading| found.get(&reading)).map(Digest::to_string).unwrap_or_default();
    Ok(keys.iter().map(module).collect())
}
