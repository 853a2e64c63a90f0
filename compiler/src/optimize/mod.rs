//! From what inference found to typed, inlined, simplified code.
//!
//! Code is made on demand, for the instance that was asked for and for the callees that it may inline. It is a
//! function of the instance alone, so it is kept with the instance.

mod calls;
mod cost;
mod forward;
mod inline;
mod lower;
mod simplify;

use std::time::Instant;

use inferry_ir::{Body, Operand};
use rustc_hash::FxHashSet;

pub(crate) use cost::{assess, seems_inlinable};

use crate::{Compiler, Error, Pass, Remark, Statistics, cache::InstanceId};

pub(crate) struct Code {
    pub body: Body,
    pub cost: u32,
    /// Whether it needs the values of static parameters that its signature does not settle. It cannot be inlined then.
    pub reads_static_parameters: bool,
    pub remarks: Vec<Remark>,
}

pub(crate) struct Optimizer<'a> {
    compiler: &'a Compiler,
    statistics: &'a mut Statistics,
    /// The instances whose code is being made.
    open: FxHashSet<InstanceId>,
    /// The pass that time is being charged to, and since when.
    clock: (Pass, Instant),
}

impl<'a> Optimizer<'a> {
    pub fn new(compiler: &'a Compiler, statistics: &'a mut Statistics) -> Self {
        Self { compiler, statistics, open: FxHashSet::default(), clock: (Pass::Inline, Instant::now()) }
    }

    /// Charges the time from now on to `pass`, and returns the pass before.
    pub fn begin(&mut self, pass: Pass) -> Pass {
        let (before, since) = std::mem::replace(&mut self.clock, (pass, Instant::now()));
        self.statistics.time[before as usize] += self.clock.1 - since;
        before
    }

    /// None if the instance has no body.
    pub fn code(&mut self, id: InstanceId) -> Result<Option<&'a Code>, Error> {
        let instance = self.compiler.cache.get(id);
        if let Some(code) = instance.code.get() {
            return Ok(Some(code));
        }
        let Some(typed) = &instance.typed else { return Ok(None) };
        self.open.insert(id);
        let (mut editor, sites, remarks) = inferry_ir::recurse(|| lower::lower(self, instance, typed))?;
        self.open.remove(&id);
        self.splice_all(&mut editor, sites, typed)?;
        let caller = self.begin(Pass::Simplify);
        let body = simplify::simplify(&self.compiler.lattice, &typed.arguments, editor);
        let universe = &*self.compiler.universe;
        let is_static = |operand: &Operand| match *operand {
            Operand::Static(_) => true,
            Operand::Constant(template) => universe.summary(template).loose > 0,
            _ => false,
        };
        let reads_static_parameters =
            !crate::dispatch::is_settled(&typed.static_parameters) && body.all_operands().iter().any(is_static);
        self.compiler.cache.count_instructions(body.instructions().len());
        let code = Code { cost: cost::of_body(universe, &body), body, reads_static_parameters, remarks };
        self.begin(caller);
        Ok(Some(instance.code.get_or_init(|| code)))
    }
}
