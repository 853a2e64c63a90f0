//! A compiler with the prelude, and ways to load text, compile, print and run.

use std::sync::{Arc, atomic::AtomicBool};

use inferry_compiler::{Compiled, Compiler, Context, Error, Goal, Job, Limits, MethodInstance, Statistics, World};
use inferry_ir::{
    Code, Digest, Dispatch, Evaluation, Host, Listing, Meaning, Node, Outcome, PRELUDE, Pattern, Term, Universe,
    interpret_code, parse_module, parse_pattern, parse_rule, parse_signature, parse_term,
};

#[derive(Clone)]
pub struct Project {
    pub compiler: Arc<Compiler>,
    pub world: Arc<World>,
    pub context: Context,
}

pub struct Result {
    pub instance: MethodInstance,
    pub compiled: Compiled,
    pub statistics: Statistics,
}

impl Project {
    pub fn new(text: &str) -> Self {
        Self::limited(text, Limits::default())
    }

    pub fn limited(text: &str, limits: Limits) -> Self {
        let compiler = Arc::new(Compiler::new(limits));
        Self { world: compiler.root().clone(), compiler, context: Context::default() }
            .load("prelude", PRELUDE)
            .with(text)
    }

    /// The same compiler in a world with one more module.
    pub fn with(&self, text: &str) -> Self {
        self.load("test.ir", text)
    }

    fn load(&self, path: &str, text: &str) -> Self {
        let definitions =
            parse_module(self.universe(), &*self.world, path, text).unwrap_or_else(|error| panic!("{error}"));
        let world = self.compiler.extend(&self.world, Digest::of(text.as_bytes()), &definitions);
        Self { world: Arc::new(world), ..self.clone() }
    }

    /// The same world, in a compiler that remembers nothing.
    pub fn blank(&self) -> Self {
        Self { compiler: Arc::new(self.compiler.blank()), ..self.clone() }
    }

    pub fn universe(&self) -> &Universe {
        self.compiler.universe()
    }

    pub fn signature(&self, text: &str) -> Term {
        parse_signature(self.universe(), &*self.world, text).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn term(&self, text: &str) -> Term {
        parse_term(self.universe(), &*self.world, text).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn pattern(&self, text: &str) -> Pattern {
        parse_pattern(self.universe(), &*self.world, text).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn with_rules(&self, rules: &[&str]) -> Self {
        let rule =
            |text: &&str| parse_rule(self.universe(), &*self.world, text).unwrap_or_else(|error| panic!("{error}"));
        Self { context: Context { rules: rules.iter().map(rule).collect(), ..self.context.clone() }, ..self.clone() }
    }

    pub fn job<T>(&self, work: impl FnOnce(Job) -> T) -> T {
        let (world, context, cancelled) = (&*self.world, &self.context, &AtomicBool::new(false));
        work(Job::new(world, context, &(), cancelled))
    }

    pub fn instance(&self, signature: &str) -> std::result::Result<MethodInstance, Error> {
        Ok(self.compiler.method_instances(&self.world, &self.context, self.signature(signature))?.remove(0))
    }

    pub fn try_compile(&self, signature: &str) -> std::result::Result<Result, Error> {
        let (instance, mut statistics) = (self.instance(signature)?, Statistics::default());
        let compiled = self.job(|job| self.compiler.compile(&job, &instance, Goal::Code, &mut statistics))?;
        Ok(Result { instance, compiled, statistics })
    }

    pub fn compile(&self, signature: &str) -> Result {
        self.try_compile(signature).unwrap_or_else(|error| panic!("{signature}: {error}"))
    }

    /// Everything that a client would see of the result.
    pub fn listing(&self, signature: &str) -> String {
        let (Result { instance, compiled, .. }, universe) = (self.compile(signature), self.universe());
        let listing = Listing {
            instance: universe
                .intern(Node::Instance { method: instance.method.head.key, signature: instance.signature }),
            argument_types: &compiled.argument_types,
            return_type: compiled.return_type,
            effects: compiled.effects,
            body: compiled.body.as_ref(),
        };
        let code = listing.print(universe, &|origin| format!("{}:{}", origin.site, origin.statement));
        compiled.remarks.iter().fold(code, |text, remark| text + remark.message + "\n")
    }

    pub fn return_type(&self, signature: &str) -> String {
        self.universe().display(self.compile(signature).compiled.return_type).to_string()
    }

    /// What a call does as it was written, and what it does with the compiled body.
    pub fn run(&self, result: &Result, call: &[Term]) -> [Outcome; 2] {
        let method = &result.instance.method;
        [&method.source(self.universe()).unwrap().body, result.compiled.body.as_ref().unwrap()].map(|body| {
            let code = Code { head: &method.head, body, static_parameters: &result.instance.static_parameters };
            interpret_code(self.universe(), &mut self.clone(), code, call, 1_000_000)
        })
    }
}

impl Host for Project {
    fn resolve(&mut self, global: Term) -> Meaning {
        self.world.meaning(global)
    }

    fn dispatch(&mut self, call: Term, as_if: Option<Term>) -> Dispatch {
        let found = match as_if {
            Some(method) => self.compiler.method_instance(&self.world, method, call),
            None => self.compiler.method_instances(&self.world, &self.context, call).map(|mut all| all.remove(0)),
        };
        found.map_or(Dispatch::NoMethod, |it| Dispatch::Method {
            method: it.method,
            static_parameters: it.static_parameters,
        })
    }

    fn foreign(&mut self, _: Term, _: &[Term]) -> Evaluation {
        Evaluation::Unknown
    }
}
