//! Makes worlds, and brings stored ones back into memory. A world is linked once, however many requests want it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use inferry_compiler::World;
use inferry_ir::{Digest, Entry};
use inferry_proto::{
    Trust,
    v1::{self, module_source::Source},
};
use inferry_store::{Upload, WorldRow};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    Error, Reason, Supplier,
    engine::Engine,
    error::{Result, parse_digest},
    modules::{self, Module},
    pool::{check_caller, wait},
    refs, session, upkeep,
};

/// The name by which a request asks for the root world with the prelude.
pub(crate) const PRELUDE: &str = "prelude";

/// How many modules of a stored chain are fetched in one query.
const MODULES_AT_ONCE: usize = 64;

/// Roughly what a world does not share with its parent, which it keeps alive.
const WORLD_BYTES: usize = 8192;

/// For how long after writing a world a process may acknowledge it without writing it again. A reply may be remembered
/// for as long again, and its use saved a period after that, all before any process may collect the world.
pub(crate) const FRESH_FOR: Duration = Duration::from_secs(15);
const _: () = assert!(2 * FRESH_FOR.as_secs() + upkeep::PERIOD.as_secs() < upkeep::GRACE.as_secs());

pub(crate) struct Linked {
    pub(crate) world: Arc<World>,
    /// Those of the world's last module.
    pub(crate) entries: Vec<Entry>,
    /// The last epoch in which the store was seen to have the world, or 0. Until it has, only the requests that are
    /// making the world may see it.
    stored_in: AtomicU64,
    /// When this process last began to write it.
    written_at: Mutex<Option<Instant>>,
}

pub(crate) fn describe(world: &World) -> v1::World {
    v1::World { id: world.id().to_string(), age: world.age(), module: world.module().to_string() }
}

pub(crate) fn describe_row(row: &WorldRow) -> v1::World {
    v1::World { id: row.id.to_string(), age: row.age, module: row.module.to_string() }
}

pub(crate) fn prelude_id() -> Digest {
    World::id_of(Digest::default(), Module::prelude().digest)
}

pub(crate) fn unknown(id: Digest) -> Error {
    Reason::UnknownWorld.because(format!("the server has no world {id}; create it first"))
}

/// One module by which a world is extended.
pub(crate) struct Step<'a> {
    pub(crate) digest: Digest,
    /// `None` for a module that the store should have.
    pub(crate) module: Option<&'a Module>,
    pub(crate) hint: &'a str,
}

impl<'a> From<&'a Module> for Step<'a> {
    fn from(module: &'a Module) -> Self {
        Self { digest: module.digest, module: Some(module), hint: "" }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storing {
    /// Even what this worker has seen in the store, since another may have collected it.
    Always,
    /// Unless this worker has only just stored it.
    IfNew,
    /// For the prelude, which is never collected and has no quota.
    Once,
    Never,
}

impl Engine {
    pub(crate) fn create_world(
        &self,
        request: v1::CreateWorldRequest,
        supplier: &Supplier,
    ) -> Result<v1::CreateWorldResponse> {
        let parent =
            if request.parent.is_empty() { self.compiler.root().clone() } else { self.world(&request.parent)? };
        let worlds = self.extend_by_sources(&parent, request.modules, Storing::Always, supplier)?;
        Ok(v1::CreateWorldResponse { worlds: worlds.iter().map(|linked| describe(&linked.world)).collect() })
    }

    pub(crate) fn extend_by_sources(
        &self,
        parent: &Arc<World>,
        sources: Vec<v1::ModuleSource>,
        storing: Storing,
        supplier: &Supplier,
    ) -> Result<Vec<Arc<Linked>>> {
        session::check_length(sources.len(), self.settings)?;
        let sources = sources.into_iter().map(|v1::ModuleSource { source, hint }| {
            let module = match source {
                Some(Source::Digest(digest)) => return Ok((parse_digest(&digest, "a module's digest")?, None, hint)),
                Some(Source::Module(module)) => Module::of_message(&module),
                Some(Source::File(file)) => Module::of_file(file),
                None => return Err(Reason::MalformedRequest.because("a module needs a digest, a module or a file")),
            };
            Ok((module.digest, Some(module), hint))
        });
        let sources = sources.collect::<Result<Vec<_>>>()?;
        // Settled first, so that what one request brings or lacks never decides another that shares the linking.
        let named: Vec<_> = sources.iter().filter(|source| source.1.is_none()).map(|source| source.0).collect();
        let found: FxHashMap<_, _> = wait(self.ledger.store.find_modules(&named))?.into_iter().collect();
        if let Some(&lacking) = named.iter().find(|digest| found.get(digest) != Some(digest)) {
            return Err(modules::unknown(lacking));
        }
        let steps =
            sources.iter().map(|(digest, module, hint)| Step { digest: *digest, module: module.as_ref(), hint });
        self.extend(parent, steps, storing, supplier)
    }

    /// The world after each step. When it returns they are all stored; when it fails, none that is new is.
    pub(crate) fn extend<'a>(
        &self,
        base: &Arc<World>,
        steps: impl Iterator<Item = Step<'a>>,
        storing: Storing,
        supplier: &Supplier,
    ) -> Result<Vec<Arc<Linked>>> {
        let (ledger, epoch, started) = (&self.ledger, self.ledger.upkeep.epoch(), Instant::now());
        let (mut upload, mut chain, mut written) = (Upload::default(), Vec::<Arc<Linked>>::new(), Vec::new());
        for Step { digest, module, hint } in steps {
            let parent = chain.last().map_or(base, |linked| &linked.world);
            let (id, age) = (World::id_of(parent.id(), digest), parent.age() + 1);
            let linked = self.worlds.get(&id).map_or_else(|| self.link_step(parent, digest, module), Ok)?;
            let is_fresh = || linked.written_at.lock().is_some_and(|time| time.elapsed() < FRESH_FOR);
            let must_write = match storing {
                Storing::Always => true,
                Storing::IfNew => !self.is_stored(&linked) || !is_fresh(),
                Storing::Once => !self.is_stored(&linked),
                Storing::Never => false,
            };
            if must_write {
                upload.modules.extend(module.map(|module| (digest, module.pack())));
                upload.hints.extend((!hint.is_empty()).then(|| supplier.hint_row(hint, digest)));
                upload.worlds.push(WorldRow { id, parent: parent.id(), module: digest, age });
                written.push(linked.clone());
            }
            chain.push(linked);
        }
        if !written.is_empty() {
            wait(self.upload(&upload, base.id(), (storing != Storing::Once).then_some(supplier)))?;
            ledger.upkeep.add(upload.size());
            for linked in written {
                *linked.written_at.lock() = Some(started);
                linked.stored_in.store(epoch, Ordering::Release);
            }
        }
        Ok(chain)
    }

    /// The store is asked first, since others who want the same world block while it is linked.
    fn link_step(&self, parent: &Arc<World>, digest: Digest, module: Option<&Module>) -> Result<Arc<Linked>> {
        let store = &self.ledger.store;
        let is_known = !wait(store.lineage(World::id_of(parent.id(), digest), 1))?.is_empty();
        let trust = if is_known { Trust::Accepted } else { Trust::New };
        let packed = if module.is_none() { wait(store.modules(&[digest]))?.pop().map(|row| row.1) } else { None };
        self.link(parent, digest, || match module {
            Some(module) => self.link_module(parent, module, trust),
            None => self.link_module(parent, &Module::unpack(&self.ledger, digest, packed.as_ref())?, trust),
        })
    }

    /// Without a supplier it has no quota.
    async fn upload(&self, upload: &Upload, base: Digest, supplier: Option<&Supplier>) -> Result<()> {
        let (ledger, store) = (&self.ledger, &self.ledger.store);
        let _room = match supplier {
            Some(supplier) => Some(ledger.reserve(supplier, upload.size(), store.size_of_new_part(upload)).await?),
            None => None,
        };
        store.upload(upload).await.map_err(|error| match error {
            inferry_store::Error::HintTaken(key) => {
                let row = upload.hints.iter().find(|row| row.key == key || row.shared_key == key);
                Reason::HintTaken.because(format!(
                    "the hint `{}` already names another module; use a new hint for new content, or have an admin run \
                     `inferry cache purge --hint {key}`",
                    row.map_or("", |row| &row.provenance.subject)
                ))
            }
            error => self.write_error(error, base),
        })
    }

    /// For a write that builds on the world `id`. If that is gone, others in memory may have gone with it.
    pub(crate) fn write_error(&self, error: inferry_store::Error, id: Digest) -> Error {
        let inferry_store::Error::Dangling = error else { return error.into() };
        self.ledger.upkeep.next_epoch();
        Reason::UnknownWorld.because(format!("world {id} or a module has just been collected; create it again"))
    }

    fn is_stored(&self, linked: &Linked) -> bool {
        linked.stored_in.load(Ordering::Acquire) == self.ledger.upkeep.epoch()
    }

    /// The id of the world that a request names: by its id, by a ref, or as the prelude.
    pub(crate) fn world_id(&self, name: &str) -> Result<Digest> {
        if name == PRELUDE {
            Ok(self.world(name)?.id())
        } else if refs::is_name(name) {
            wait(refs::resolve(&self.ledger, name))
        } else {
            let problem =
                |_| format!("a world is named by its id or by a ref, not by `{:.80}`", name.escape_debug().to_string());
            name.parse().map_err(|error| Reason::MalformedRequest.because(problem(error)))
        }
    }

    /// The same, for a world that must be in the store but need not be linked.
    pub(crate) fn stored_row(&self, name: &str) -> Result<WorldRow> {
        let id = self.world_id(name)?;
        wait(self.ledger.store.lineage(id, 1))?.pop().ok_or_else(|| unknown(id))
    }

    pub(crate) fn world(&self, name: &str) -> Result<Arc<World>> {
        if name == PRELUDE {
            let prelude = [Step::from(Module::prelude())].into_iter();
            return match self.extend(self.compiler.root(), prelude, Storing::Once, &Supplier::default()) {
                // A database that takes no writes most likely has it already.
                Err(error) if error.reason == Reason::Database => self.stored_world(prelude_id()).map_err(|_| error),
                chain => Ok(chain?[0].world.clone()),
            };
        }
        self.stored_world(self.world_id(name)?)
    }

    pub(crate) fn stored_world(&self, id: Digest) -> Result<Arc<World>> {
        let (ledger, root, epoch) = (&self.ledger, self.compiler.root(), self.ledger.upkeep.epoch());
        let in_memory = self.worlds.get(&id);
        match &in_memory {
            _ if id == root.id() => return Ok(root.clone()),
            Some(linked) if self.is_stored(linked) => return Ok(linked.world.clone()),
            _ => {}
        }
        let lineage = wait(ledger.store.lineage(id, if in_memory.is_some() { 1 } else { u32::MAX }))?;
        if let Some(row) = lineage.iter().find(|row| row.id != World::id_of(row.parent, row.module)) {
            ledger.report_damage("world", row.id);
            return Err(unknown(id));
        }
        let mut nearest = lineage.iter().enumerate().find_map(|(index, row)| Some((index, self.worlds.get(&row.id)?)));
        let lacking = &lineage[..nearest.as_ref().map_or(lineage.len(), |(index, _)| *index)];
        for rows in lacking.rchunks(MODULES_AT_ONCE) {
            let digests: Vec<_> = rows.iter().map(|row| row.module).collect();
            let packed: FxHashMap<_, _> = wait(ledger.store.modules(&digests))?.into_iter().collect();
            for row in rows.iter().rev() {
                let parent = nearest.as_ref().map_or(root, |(_, linked)| &linked.world);
                let linked = self.link(parent, row.module, || {
                    let module = Module::unpack(ledger, row.module, packed.get(&row.module))?;
                    self.link_module(parent, &module, Trust::Accepted)
                });
                nearest = Some((0, linked?));
            }
        }
        // A collection may have cut the lineage short.
        let linked =
            nearest.map(|(_, linked)| linked).filter(|linked| linked.world.id() == id).ok_or_else(|| unknown(id))?;
        linked.stored_in.store(epoch, Ordering::Release);
        Ok(linked.world.clone())
    }

    /// `parent` plus a module: from memory, or else from `make`, which must not wait for the store.
    fn link(&self, parent: &World, module: Digest, make: impl FnOnce() -> Result<Linked>) -> Result<Arc<Linked>> {
        check_caller()?;
        let id = World::id_of(parent.id(), module);
        self.worlds.try_get_with(id, || make().map(Arc::new)).map_err(Arc::unwrap_or_clone)
    }

    fn link_module(&self, parent: &Arc<World>, module: &Module, trust: Trust) -> Result<Linked> {
        let most = self.settings.limits.bytes;
        if trust == Trust::New && module.size_while_parsed() > most {
            let message = format!("reading the module would take more than {} MiB of memory; split it", most >> 20);
            return Err(Reason::LimitExceeded.because(message));
        }
        let definitions = module.link(self.universe(), parent, trust)?;
        let world = Arc::new(self.compiler.extend(parent, module.digest, &definitions));
        self.absorb(module.size_in_memory(&definitions) + WORLD_BYTES);
        self.ledger.metrics.counts.modules_linked.inc();
        Ok(Linked { world, entries: definitions.entries, stored_in: AtomicU64::new(0), written_at: Mutex::default() })
    }
}
