//! Makes worlds, and brings stored ones back into memory. A world is linked once, however many requests want it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use inferry_compiler::World;
use inferry_ir::{Digest, Entry};
use inferry_proto::{
    Trust,
    v1::{self, module_source::Source},
};
use inferry_store::{Upload, WorldRow};

use crate::{
    Reason,
    engine::Engine,
    error::{Result, parse_digest},
    modules::{self, Module},
    pool::wait,
};

/// The name by which a request asks for the root world with the prelude.
pub(crate) const PRELUDE: &str = "prelude";

pub(crate) struct Linked {
    pub(crate) world: Arc<World>,
    /// Those of the world's last module.
    pub(crate) entries: Vec<Entry>,
    /// Until the store has the world, only the requests that are making it may see it.
    stored: AtomicBool,
}

impl Linked {
    fn is_stored(&self) -> bool {
        self.stored.load(Ordering::Acquire)
    }
}

pub(crate) fn describe(world: &World) -> v1::World {
    v1::World { id: world.id().to_string(), age: world.age(), module: world.module().to_string() }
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

impl Engine {
    pub(crate) fn create_world(&self, request: v1::CreateWorldRequest) -> Result<v1::CreateWorldResponse> {
        let parent =
            if request.parent.is_empty() { self.compiler.root().clone() } else { self.world(&request.parent)? };
        let sources = request.modules.into_iter().map(|v1::ModuleSource { source, hint }| {
            let module = match source {
                Some(Source::Digest(digest)) => return Ok((parse_digest(&digest, "a module's digest")?, None, hint)),
                Some(Source::Module(module)) => Module::of_message(&module),
                Some(Source::File(file)) => Module::of_file(file),
                None => return Err(Reason::MalformedRequest.because("a module needs a digest, a module or a file")),
            };
            Ok((module.digest, Some(module), hint))
        });
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let steps =
            sources.iter().map(|(digest, module, hint)| Step { digest: *digest, module: module.as_ref(), hint });
        let worlds = self.extend(&parent, steps)?;
        Ok(v1::CreateWorldResponse { worlds: worlds.iter().map(|linked| describe(&linked.world)).collect() })
    }

    /// The world after each step. When it returns they are all stored; when it fails, none that is new is.
    pub(crate) fn extend<'a>(&self, parent: &World, steps: impl Iterator<Item = Step<'a>>) -> Result<Vec<Arc<Linked>>> {
        let mut upload = Upload::default();
        let mut chain = Vec::<Arc<Linked>>::new();
        for Step { digest, module, hint } in steps {
            let parent = chain.last().map_or(parent, |linked| &linked.world);
            let linked = self.link(parent, digest, module)?;
            if !linked.is_stored() {
                upload.modules.extend(module.map(|module| (digest, module.pack())));
                let (id, age) = (linked.world.id(), linked.world.age());
                upload.worlds.push(WorldRow { id, parent: parent.id(), module: digest, age });
            }
            if !hint.is_empty() {
                upload.hints.push((modules::hint_digest(hint), digest));
            }
            chain.push(linked);
        }
        if !upload.worlds.is_empty() || !upload.hints.is_empty() {
            wait(self.ledger.store.upload(&upload))?;
            chain.iter().for_each(|linked| linked.stored.store(true, Ordering::Release));
        }
        Ok(chain)
    }

    /// The world that a request names, by its id or as the prelude.
    pub(crate) fn world(&self, name: &str) -> Result<Arc<World>> {
        if name == PRELUDE {
            let chain = self.extend(self.compiler.root(), [Step::from(Module::prelude())].into_iter())?;
            return Ok(chain[0].world.clone());
        }
        self.stored_world(parse_digest(name, "a world's id")?)
    }

    pub(crate) fn stored_world(&self, id: Digest) -> Result<Arc<World>> {
        if let Some(world) = self.world_in_memory(id) {
            return Ok(world);
        }
        let lineage = wait(self.ledger.store.lineage(id))?;
        let nearest =
            lineage.iter().enumerate().find_map(|(index, row)| Some((index, self.world_in_memory(row.parent)?)));
        let (oldest_missing, mut world) = nearest
            .ok_or_else(|| Reason::UnknownWorld.because(format!("the server has no world {id}; create it first")))?;
        for row in lineage[..=oldest_missing].iter().rev() {
            let linked = self.link(&world, row.module, None)?;
            linked.stored.store(true, Ordering::Release);
            world = linked.world.clone();
        }
        Ok(world)
    }

    fn world_in_memory(&self, id: Digest) -> Option<Arc<World>> {
        if id == self.compiler.root().id() {
            return Some(self.compiler.root().clone());
        }
        self.worlds.get(&id).filter(|linked| linked.is_stored()).map(|linked| linked.world.clone())
    }

    /// `parent` plus a module, which is fetched from the store if it is not given.
    fn link(&self, parent: &World, digest: Digest, given: Option<&Module>) -> Result<Arc<Linked>> {
        let (store, id) = (&*self.ledger.store, World::id_of(parent.id(), digest));
        // Settled first, so that what one request brings or lacks never decides another that shares the linking.
        if given.is_none() {
            if let Some(linked) = self.worlds.get(&id).filter(|linked| linked.is_stored()) {
                return Ok(linked);
            }
            Module::require(store, digest)?;
        }
        let link = |module: &Module| {
            let stored = wait(store.has_world(id))?;
            let definitions =
                module.link(self.universe(), parent, if stored { Trust::Accepted } else { Trust::New })?;
            let world = Arc::new(self.compiler.extend(parent, digest, &definitions));
            self.absorb(module.size());
            self.ledger.metrics.modules_linked.inc();
            Ok(Arc::new(Linked { world, entries: definitions.entries, stored: AtomicBool::new(stored) }))
        };
        let linked = self.worlds.try_get_with(id, || given.map_or_else(|| link(&Module::fetch(store, digest)?), link));
        linked.map_err(Arc::unwrap_or_clone)
    }
}
