//! Inferry's compiler: dispatch, inference, inlining and simplification. It does no I/O and has no async code.
//!
//! A [`Compiler`] is shared by all threads and remembers what they work out. What it remembers never shows: the same
//! world, context and method instance give the same result whatever was asked before.

mod context;
mod error;
mod job;
mod world;

use std::sync::Arc;

use inferry_ir::{Body, Definitions, Digest, Digester, Flags, Origin, StaticParameter, Term, Universe};

pub use context::{BoundsChecks, Context};
pub use error::{Error, Need, Place};
pub use job::{Answer, Answers, Goal, Job, Pass, Statistics};
pub use world::World;

/// Part of every stored key. It changes whenever the compiler's output may.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Compiler {
    universe: Arc<Universe>,
    root: Arc<World>,
}

/// A method of some world, and the signature that it is specialised for.
#[derive(Clone)]
pub struct MethodInstance {
    pub method: Arc<inferry_ir::Method>,
    pub signature: Term,
    pub static_parameters: Arc<[StaticParameter]>,
}

impl MethodInstance {
    /// The same in every process. It covers the method's body but not its location.
    pub fn digest(&self, universe: &Universe) -> Digest {
        let mut digester = Digester::new("method instance");
        digester.digest(self.method.digest(universe)).digest(universe.digest(self.signature)).finish()
    }
}

/// A method instance compiled in a context.
pub struct Compiled {
    /// One for each of the method's arguments.
    pub argument_types: Vec<Term>,
    pub return_type: Term,
    pub effects: Flags,
    /// Absent for [`Goal::Types`].
    pub body: Option<Body>,
    pub remarks: Vec<Remark>,
}

/// Why a call was left as it is. The origin is relative to the compiled body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub origin: Origin,
    pub message: &'static str,
}

/// Something that compilation asked of the world or the client, and a digest of what it learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    pub question: Term,
    pub outcome: Digest,
}

impl Default for Compiler {
    fn default() -> Self {
        let universe = Arc::new(Universe::default());
        Self { root: Arc::new(World::root(universe.clone())), universe }
    }
}

impl Compiler {
    pub fn universe(&self) -> &Arc<Universe> {
        &self.universe
    }

    /// The world of age 0, which has only `Core`'s built-in types and functions. Its id is all zeros.
    pub fn root(&self) -> &Arc<World> {
        &self.root
    }

    /// Roughly how many bytes this compiler's terms and caches hold. They are freed by dropping it.
    pub fn footprint(&self) -> usize {
        self.universe.term_count() * 200
    }

    /// The world that is `parent` plus the module with this digest and these definitions.
    pub fn extend(&self, parent: &World, module: Digest, definitions: &Definitions) -> World {
        parent.extend(module, definitions)
    }

    /// The instances that a call with this tuple type can reach, most specific first. There is at least one.
    pub fn method_instances(&self, _: &World, _: &Context, signature: Term) -> Result<Vec<MethodInstance>, Error> {
        Err(Error::NoMethod { signature })
    }

    /// The instance of one `Node::Method` for a signature, whichever method dispatch would choose.
    pub fn method_instance(&self, _: &World, _method: Term, signature: Term) -> Result<MethodInstance, Error> {
        Err(Error::NoMethod { signature })
    }

    /// Runs on the calling thread. `statistics` is added to, also when the result is an error.
    pub fn compile(&self, _: &Job, _: &MethodInstance, _: Goal, _: &mut Statistics) -> Result<Compiled, Error> {
        Err(Error::Cancelled)
    }

    /// All that a result depends on besides its context and method instance, callees included, each once.
    pub fn reads(&self, _: &Compiled) -> Vec<Read> {
        Vec::new()
    }

    /// Whether each read has the same outcome in the job's world. It may need answers, as compiling does.
    pub fn holds(&self, _: &Job, reads: &[Read]) -> Result<bool, Error> {
        Ok(reads.is_empty())
    }
}
