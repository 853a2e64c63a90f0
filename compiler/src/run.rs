//! Runs a call in the interpreter, on methods as they were written or as they compile.

use std::sync::Arc;

use inferry_ir::{Allowance, Dispatch, Evaluation, Host, Meaning, Method, Report, Source, Term, interpret_and_report};
use rustc_hash::FxHashMap;

use crate::{Compiler, Context, Error, Goal, Job, MethodInstance, Statistics, infer::Run};

/// Which code runs for each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Written,
    /// Each method is compiled for the types of its arguments when it is first called with them.
    Compiled,
}

struct Runner<'a> {
    run: Run<'a>,
    job: &'a Job<'a>,
    stage: Stage,
    dispatched: FxHashMap<(Term, Option<Term>), Dispatch>,
    failure: Option<Error>,
}

impl Compiler {
    /// `call` is a function and its arguments. It is an error only if something that it reaches does not compile.
    pub fn run(&self, job: &Job, call: &[Term], stage: Stage, allowance: Allowance) -> Result<Report, Error> {
        let mut statistics = Statistics::default();
        // Only compiling applies rules.
        let plain = Job { context: &Context { rules: Vec::new(), ..job.context.clone() }, ..*job };
        let run = Run::new(self, &plain, &mut statistics);
        let mut runner = Runner { run, job, stage, dispatched: FxHashMap::default(), failure: None };
        let report = interpret_and_report(&self.universe, &mut runner, call, allowance);
        runner.failure.map_or_else(|| runner.run.check_complete().map(|()| report), Err)
    }
}

impl Runner<'_> {
    fn compiled(&mut self, instance: MethodInstance) -> Dispatch {
        match self.run.compiler.compile(self.job, &instance, Goal::Code, &mut Statistics::default()) {
            Ok(compiled) => {
                let MethodInstance { method, static_parameters, .. } = instance;
                let source = compiled.body.map(|body| Source { body, positions: Vec::new() });
                let method = Arc::new(Method::new(method.head.clone(), method.location.clone(), source));
                Dispatch::Method { method, static_parameters }
            }
            Err(error) => {
                self.failure = Some(error);
                Dispatch::Refuse
            }
        }
    }
}

impl Host for Runner<'_> {
    fn resolve(&mut self, global: Term) -> Meaning {
        self.run.job.world.meaning(global)
    }

    fn dispatch(&mut self, call: Term, as_if: Option<Term>) -> Dispatch {
        if let Some(known) = self.dispatched.get(&(call, as_if)) {
            return known.clone();
        }
        let found = match self.run.dispatch(call, as_if) {
            Dispatch::Method { method, static_parameters } if self.stage == Stage::Compiled => {
                self.compiled(MethodInstance { method, signature: call, static_parameters })
            }
            found => found,
        };
        self.dispatched.entry((call, as_if)).or_insert(found).clone()
    }

    fn foreign(&mut self, name: Term, arguments: &[Term]) -> Evaluation {
        self.run.foreign(name, arguments)
    }
}
