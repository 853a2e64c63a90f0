//! A request once it is read: its world, its context and the signatures that it wants compiled.

use std::sync::Arc;

use inferry_compiler::{self as compiler, BoundsChecks, Context, MethodInstance, World};
use inferry_ir::{Digest, Digester, Location, OutputBudget, OutputError, Term, Universe};
use inferry_proto::{
    TermList, TermWriter,
    v1::{self, signature::Form},
};
use parking_lot::Mutex;
use prost::Message;
use rustc_hash::FxHashSet;

use crate::{
    Call, Error, Reason, Settings,
    account::Account,
    answers::{self, RequestAnswers},
    engine::Engine,
    error::Result,
    modules::Module,
    pool::check_caller,
    spans::in_store,
    stored::Prefetched,
    worlds::{PRELUDE, Step, Storing, describe},
};

/// How many cycles of transparent calls one error reports.
const MOST_CYCLES: usize = 10;

/// The most rules in a context, or patterns in a check. Each is tried at each instruction.
pub(crate) const MOST_PATTERNS: usize = 1000;

pub(crate) struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) world: Arc<World>,
    pub(crate) context: Arc<Context>,
    pub(crate) context_digest: Digest,
    pub(crate) output: v1::Output,
    pub(crate) account: Account,
    pub(crate) answers: Arc<RequestAnswers>,
    /// For a batch, the stored instances of the signatures that are next.
    pub(crate) fetched: Mutex<Option<Arc<Prefetched>>>,
    /// The request's source files, for errors to quote.
    pub(crate) files: Vec<Module>,
}

pub(crate) struct Target {
    pub(crate) signature: Term,
    /// A `Node::Method` that replaces dispatch.
    pub(crate) method: Option<Term>,
    /// Where the entry is, if it is one.
    pub(crate) location: Option<Location>,
}

/// Why a target has no instances: the compiler's reason, which may be needs, or the worker's.
pub(crate) enum Failure {
    Compiler(compiler::Error),
    Worker(Error),
}

impl From<compiler::Error> for Failure {
    fn from(error: compiler::Error) -> Self {
        Self::Compiler(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Worker(error)
    }
}

impl From<OutputError> for Failure {
    fn from(error: OutputError) -> Self {
        Self::Worker(error.into())
    }
}

/// Counts a part of a reply towards the limit on its size.
pub(crate) fn counted<M: Message>(budget: &OutputBudget, part: M) -> Result<M> {
    budget.spend(part.encoded_len())?;
    Ok(part)
}

/// One signature of a batch, with the key of its reply.
pub(crate) type Item = Result<(Digest, Target)>;

impl Engine {
    pub(crate) fn open_request(
        self: &Arc<Self>,
        request: v1::CompileRequest,
        call: Call,
    ) -> Result<(Session, Vec<Target>)> {
        let output = output_of(request.output)?;
        let files: Vec<Module> = request.files.into_iter().map(Module::of_file).collect();
        let (base, chain) = in_store("store.world", &call.trace, || {
            let base = self.world_or_prelude(&request.world)?;
            self.extend(&base, files.iter().map(Step::from), Storing::IfNew, &call.supplier).map(|chain| (base, chain))
        })?;
        let world = chain.last().map_or(base, |linked| linked.world.clone());
        let reader = Reader::new(self.universe(), &world, &request.terms)?;
        let targets: Vec<_> = match &request.signature {
            Some(signature) => {
                let method = request.method.map(|index| reader.terms.method(self.universe(), index));
                let method = method.transpose().map_err(malformed)?;
                vec![Target { signature: reader.signature(signature)?, method, location: None }]
            }
            None => (chain.iter().flat_map(|linked| &linked.entries))
                .map(|entry| Target {
                    signature: entry.signature,
                    method: None,
                    location: Some(entry.location.clone()),
                })
                .collect(),
        };
        check_length(targets.len(), self.settings)?;
        let answers = RequestAnswers::new(
            self.clone(),
            world.clone(),
            request.answers,
            call.supplier.clone(),
            request.own_bodies_only,
        )?;
        let session = self.session(&reader, request.context, output, answers, call)?;
        Ok((Session { files, ..session }, targets))
    }

    pub(crate) fn open_batch(
        self: &Arc<Self>,
        request: v1::CompileBatchRequest,
        call: Call,
    ) -> Result<(Session, Vec<Item>)> {
        let world = in_store("store.world", &call.trace, || self.world_or_prelude(&request.world))?;
        let reader = Reader::new(self.universe(), &world, &request.terms)?;
        let answered = answers::digest(&request.answers);
        let answers = RequestAnswers::new(self.clone(), world.clone(), request.answers, call.supplier.clone(), false)?;
        let session = self.session(&reader, request.context, output_of(request.output)?, answers, call)?;
        let item = |signature| {
            let signature = reader.signature(signature)?;
            let mut digester = Digester::new("batch item");
            digester.digest(world.id()).digest(answered).digest(session.context_digest).number(session.output as u64);
            let key = digester.digest(self.universe().digest(signature)).finish();
            Ok((key, Target { signature, method: None, location: None }))
        };
        let items = request.signatures.iter().map(|it| check_caller().map(|()| item(it))).collect::<Result<_>>()?;
        Ok((session, items))
    }

    fn world_or_prelude(&self, name: &str) -> Result<Arc<World>> {
        self.world(if name.is_empty() { PRELUDE } else { name })
    }

    fn session(
        self: &Arc<Self>,
        reader: &Reader,
        context: Option<v1::Context>,
        output: v1::Output,
        answers: RequestAnswers,
        call: Call,
    ) -> Result<Session> {
        let context = reader.context(&context.unwrap_or_default())?;
        Ok(Session {
            engine: self.clone(),
            world: reader.world.clone(),
            context_digest: context.digest(self.universe()),
            context: Arc::new(context),
            output,
            account: Account::new(self.clone(), call),
            answers: Arc::new(answers),
            fetched: Mutex::default(),
            files: Vec::new(),
        })
    }
}

impl Session {
    pub(crate) fn compile(&self, targets: &[Target], budget: &OutputBudget) -> Result<v1::CompileResponse> {
        let (instances, needs) = self.for_instances(targets, budget, |wanted| self.instance(wanted, budget))?;
        Ok(v1::CompileResponse { world: Some(describe(&self.world)), instances, needs, ..Default::default() })
    }

    /// What `work` gives for each method instance of the targets, or else the needs. It goes on past a target that has
    /// needs or a cycle, so that one round collects as many as it can.
    pub(crate) fn for_instances<T>(
        &self,
        targets: &[Target],
        budget: &OutputBudget,
        mut work: impl FnMut(&MethodInstance) -> std::result::Result<T, Failure>,
    ) -> Result<(Vec<T>, Vec<v1::Need>)> {
        let compiler = &self.engine.compiler;
        let (mut instances, mut needs, mut asked) = (Vec::new(), Vec::new(), FxHashSet::default());
        let (mut cycles, mut in_cycles) = (Vec::new(), Vec::new());
        for (done, target) in targets.iter().enumerate() {
            self.account.advance(done, targets.len());
            let wanted = match target.method {
                Some(method) => compiler.method_instance(&self.world, method, target.signature).map(|one| vec![one]),
                None => compiler.method_instances(&self.world, &self.context, target.signature),
            };
            for wanted in wanted.map_err(|error| self.diagnose(&error, Some(target)))? {
                budget.check(0)?;
                match work(&wanted) {
                    Ok(instance) => instances.push(instance),
                    Err(Failure::Compiler(compiler::Error::Needs(more))) => {
                        needs.extend(more.into_iter().filter(|need| asked.insert(need.id)));
                    }
                    Err(Failure::Compiler(compiler::Error::TransparentCycle { calls })) => {
                        if cycles.len() < MOST_CYCLES && !calls.first().is_some_and(|it| in_cycles.contains(it)) {
                            in_cycles.extend(&calls);
                            cycles.push(
                                self.diagnose(&compiler::Error::TransparentCycle { calls }, Some(target)).message,
                            );
                        }
                    }
                    Err(Failure::Compiler(error)) => return Err(self.diagnose(&error, Some(target))),
                    Err(Failure::Worker(error)) => return Err(error),
                }
            }
        }
        if !cycles.is_empty() {
            return Err(Reason::TransparentCycle.because(cycles.join("\n\n")));
        } else if !needs.is_empty() {
            instances.clear();
        }
        Ok((instances, self.ask(&needs, budget)?))
    }
}

/// Refuses a request that names nothing to compile.
pub(crate) fn require_targets(request: &v1::CompileRequest) -> Result<()> {
    if request.signature.is_none() && (request.files.is_empty() || request.method.is_some()) {
        return Err(malformed("the request needs a signature, or files and no method"));
    }
    Ok(())
}

pub(crate) fn check_length(length: usize, settings: Settings) -> Result<()> {
    let most = settings.longest_batch;
    let refusal = || Reason::LimitExceeded.because(format!("a request may list at most {most} things, not {length}"));
    if length > most as usize { Err(refusal()) } else { Ok(()) }
}

fn malformed(error: impl ToString) -> Error {
    Reason::MalformedRequest.because(error)
}

pub(crate) fn output_of(number: i32) -> Result<v1::Output> {
    v1::Output::try_from(number).map_err(|_| malformed(format!("{number} is not a kind of output")))
}

/// Reads the parts of a request that refer to its terms or to the world's names.
struct Reader<'a> {
    universe: &'a Universe,
    world: &'a Arc<World>,
    terms: TermList,
}

impl<'a> Reader<'a> {
    fn new(universe: &'a Universe, world: &'a Arc<World>, terms: &[v1::Term]) -> Result<Self> {
        Ok(Self { universe, world, terms: TermList::read(universe, &**world, terms).map_err(malformed)? })
    }

    fn signature(&self, signature: &v1::Signature) -> Result<Term> {
        match &signature.form {
            Some(Form::Term(index)) => self.terms.signature(self.universe, *index).map_err(|error| error.to_string()),
            Some(Form::Text(text)) => {
                inferry_ir::parse_signature(self.universe, &**self.world, text).map_err(|error| error.to_string())
            }
            None => Err("a signature needs a term or a text".to_owned()),
        }
        .map_err(|message| Reason::InvalidSignature.because(message))
    }

    fn context(&self, wire: &v1::Context) -> Result<Context> {
        let signatures = |list: &[v1::Signature]| {
            list.iter().map(|it| check_caller().and_then(|()| self.signature(it))).collect::<Result<_>>()
        };
        let method_table = wire.method_table.map(|index| self.terms.closed(self.universe, index));
        let default = Context::default();
        if wire.rules.len() > MOST_PATTERNS {
            return Err(Reason::LimitExceeded.because(format!("a context may have at most {MOST_PATTERNS} rules")));
        }
        let rule = |text: &String| inferry_ir::parse_rule(self.universe, &**self.world, text);
        let rules = wire.rules.iter().map(rule).collect::<std::result::Result<_, _>>();
        Ok(Context {
            primitives: signatures(&wire.primitives)?,
            not_primitives: signatures(&wire.not_primitives)?,
            method_table: method_table.transpose().map_err(malformed)?,
            max_methods: wire.max_methods.unwrap_or(default.max_methods),
            max_union_split: wire.max_union_split.unwrap_or(default.max_union_split),
            max_splat: wire.max_splat.unwrap_or(default.max_splat),
            inline_cost: wire.inline_cost.unwrap_or(default.inline_cost),
            rules: rules.map_err(|error| Reason::InvalidPattern.because(error))?,
            inlining: !wire.no_inlining,
            bounds_checks: match v1::BoundsChecks::try_from(wire.bounds_checks) {
                Ok(v1::BoundsChecks::Unspecified) => BoundsChecks::Marked,
                Ok(v1::BoundsChecks::Always) => BoundsChecks::Always,
                Ok(v1::BoundsChecks::Never) => BoundsChecks::Never,
                Err(_) => return Err(malformed(format!("{} is not a way to check bounds", wire.bounds_checks))),
            },
        })
    }
}

/// A request for just this instance, as a session with this world and context would compile it.
pub(crate) fn request_for(
    universe: &Universe,
    world: &World,
    context: &Context,
    wanted: &MethodInstance,
) -> std::result::Result<v1::CompileRequest, inferry_proto::Error> {
    let mut terms = TermWriter::portable(universe);
    let mut signatures = |list: &[Term]| {
        let indices = terms.write_all(list.iter().copied())?;
        Ok::<Vec<_>, inferry_proto::Error>(
            indices.into_iter().map(|it| v1::Signature { form: Some(Form::Term(it)) }).collect(),
        )
    };
    let signature = signatures(&[wanted.signature])?.pop();
    let context = v1::Context {
        primitives: signatures(&context.primitives)?,
        not_primitives: signatures(&context.not_primitives)?,
        method_table: context.method_table.map(|table| terms.write(table)).transpose()?,
        max_methods: Some(context.max_methods),
        max_union_split: Some(context.max_union_split),
        max_splat: Some(context.max_splat),
        inline_cost: Some(context.inline_cost),
        no_inlining: !context.inlining,
        bounds_checks: context.bounds_checks as i32,
        rules: context.rules.iter().map(|rule| rule.text.clone()).collect(),
    };
    let (world, method) = (world.id().to_string(), Some(terms.write(wanted.method.head.key)?));
    Ok(v1::CompileRequest {
        world,
        signature,
        method,
        context: Some(context),
        terms: terms.finish(),
        ..Default::default()
    })
}
