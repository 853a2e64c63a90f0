//! From what inference found to typed, inlined, simplified code.
//!
//! Code is made on demand, for the instance that was asked for and for the callees that it may inline. It is a
//! function of the instance alone, so it is kept with the instance.

mod calls;
mod cost;
mod decisions;
mod forward;
mod handlers;
mod inline;
mod lower;
mod simplify;
mod targets;
mod transparent;

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use inferry_ir::{Body, Editor, Flags, Nodes, Operand, Term};
use rustc_hash::FxHashSet;

pub(crate) use calls::is_always_routed;
pub(crate) use cost::{assess, seems_inlinable};
use inline::Site;
pub(crate) use inline::can_commit_to_inlining;
use targets::Targets;
use transparent::{Flattening, Wanted};

use crate::{
    Changes, Compiler, Cost, Error, Pass, Remark, Statistics, Watch,
    cache::{Cache, InstanceId},
    infer::{Callee, Plan, Typed},
    lattice::{Fact, Lattice},
    mandatory::{self, Shape},
};

const RULE_REFUSED: &str = "a rule matches, but the code may have an effect that it would drop, repeat or move";

pub(crate) struct Code {
    pub body: Body,
    pub cost: u32,
    /// Whether it needs the values of static parameters that its signature does not settle. It cannot be inlined then.
    pub reads_static_parameters: bool,
    pub remarks: Vec<Remark>,
    shape: Shape,
    targets: Targets,
    postponed: Vec<Wanted>,
    /// If mandatory inlining postponed calls here, the code with those inlined too.
    whole: OnceLock<Box<Code>>,
}

/// What the passes start from.
struct Draft<'a> {
    editor: Editor,
    sites: Vec<Site<'a>>,
    remarks: Vec<Remark>,
    targets: Targets,
    /// The code that the editor holds, if this is to make it whole.
    partial: Option<&'a Code>,
}

pub(crate) struct Optimizer<'a> {
    compiler: &'a Compiler,
    statistics: &'a mut Statistics,
    /// The instances whose code is being made.
    open: FxHashSet<InstanceId>,
    /// Those of the instance that is being lowered.
    targets: Targets,
    /// The pass that time is being charged to, and since when.
    clock: (Pass, Instant),
    /// What each pass has spent on the instance whose code is being made.
    spent: [Duration; Pass::ALL.len()],
    pub cancelled: Option<&'a AtomicBool>,
    /// The instance whose changes are listed, and the list.
    log: Option<(InstanceId, Changes)>,
}

impl<'a> Optimizer<'a> {
    pub fn new(compiler: &'a Compiler, statistics: &'a mut Statistics) -> Self {
        let (open, targets, spent, cancelled) = Default::default();
        Self { compiler, statistics, open, targets, spent, cancelled, clock: (Pass::Inline, Instant::now()), log: None }
    }

    /// Charges the time from now on to `pass`, and returns the pass before.
    pub fn begin(&mut self, pass: Pass) -> Pass {
        let (before, since) = std::mem::replace(&mut self.clock, (pass, Instant::now()));
        self.statistics.time[before as usize] += self.clock.1 - since;
        self.spent[before as usize] += self.clock.1 - since;
        before
    }

    /// None if the instance has no body.
    pub fn code(&mut self, id: InstanceId) -> Result<Option<&'a Code>, Error> {
        match self.flattened(id)? {
            Some(partial) if partial.shape.postponed > 0 => match partial.whole.get() {
                Some(whole) => Ok(Some(whole)),
                None => Ok(self.make(id, Some(partial))?.map(|whole| &**partial.whole.get_or_init(|| whole.into()))),
            },
            code => Ok(code),
        }
    }

    /// The code as mandatory inlining copies it, which may have postponed calls.
    fn flattened(&mut self, id: InstanceId) -> Result<Option<&'a Code>, Error> {
        let kept = &self.compiler.cache.get(id).code;
        match kept.get() {
            None => Ok(self.make(id, None)?.map(|code| &**kept.get_or_init(|| code.into()))),
            Some(code) => Ok(Some(code)),
        }
    }

    /// Makes the code of the callees that seem to be inlined, last first, to meet a thread that starts at the first.
    pub fn work_backwards(&mut self, id: InstanceId, seen: &mut FxHashSet<InstanceId>) {
        let cache = &self.compiler.cache;
        let plans = cache.get(id).typed.iter().flat_map(|typed| &typed.plans);
        for case in plans.flat_map(Plan::cases).rev() {
            if let Callee::Inferred(id) = case.callee
                && !self.is_cancelled()
                && !(case.outcome.effects.is_removable() && case.outcome.fact.constant().is_some())
                && cache.get(id).code.get().is_none()
                && seems_inlinable(self.compiler, cache.get(id), Flags::empty())
                && seen.insert(id)
            {
                inferry_ir::recurse(|| self.work_backwards(id, seen));
                _ = self.code(id);
            }
        }
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.is_some_and(|it| it.load(Ordering::Relaxed))
    }

    /// Makes an instance's code again, and lists what each pass does to it.
    pub fn changes(mut self, id: InstanceId) -> Result<Changes, Error> {
        let partial = self.flattened(id)?.filter(|code| code.shape.postponed > 0);
        self.log = Some((id, Vec::new()));
        self.make(id, None)?;
        if partial.is_some() {
            self.make(id, partial)?;
        }
        Ok(self.log.map(|(_, log)| log).unwrap_or_default())
    }

    fn make(&mut self, id: InstanceId, partial: Option<&'a Code>) -> Result<Option<Code>, Error> {
        let instance = self.compiler.cache.get(id);
        let Some(typed) = &instance.typed else { return Ok(None) };
        if self.is_cancelled() {
            return Err(Error::Cancelled);
        } else if self.statistics.bytes > self.compiler.limits.bytes {
            return Err(Error::TooMuchMemory { limit: self.compiler.limits.bytes });
        }
        let (was_closed, outer) = (self.open.insert(id), std::mem::take(&mut self.targets));
        let (pass, spent) = (self.begin(Pass::Inline), std::mem::take(&mut self.spent));
        let draft =
            match partial {
                Some(code) => {
                    let (editor, remarks, targets) =
                        (Editor::load(&code.body), code.remarks.clone(), code.targets.clone());
                    Ok(Draft { editor, sites: Vec::new(), remarks, targets, partial })
                }
                None => inferry_ir::recurse(|| lower::lower(self, instance, typed)).map(|(editor, sites, remarks)| {
                    Draft { editor, sites, remarks, targets: std::mem::take(&mut self.targets), partial }
                }),
            };
        let code = draft.and_then(|draft| self.run_passes(id, typed, draft));
        self.targets = outer;
        if was_closed {
            self.open.remove(&id);
        }
        self.begin(pass);
        self.spent = spent;
        code.map(Some)
    }

    fn run_passes(&mut self, id: InstanceId, typed: &'a Typed, draft: Draft<'a>) -> Result<Code, Error> {
        let (compiler, Draft { editor, sites, mut remarks, mut targets, partial }) = (self.compiler, draft);
        let mut size = editor.ids().filter(|&id| editor.is_live(id)).count() as u32;
        let mut editor = Watch::over(editor, self.log.as_ref().is_some_and(|log| log.0 == id));
        self.log_changes(id, Pass::Infer, editor.observer.take().1);
        let refused = typed.rewriting.iter().filter(|_| partial.is_none()).flat_map(|it| &it.refused);
        remarks.extend(refused.map(|&origin| Remark { origin, message: RULE_REFUSED }));

        let (mut shape, mut postponed) = (Shape::default(), Vec::new());
        if partial.is_some() || !targets.is_empty() || sites.iter().any(|site| site.chosen.mandatory) {
            let pass = self.begin(Pass::MandatoryInline);
            let name = compiler.methods.get(compiler.cache.key(compiler.cache.get(id).key).method).method.head.key;
            let mut frontend = Flattening::new(self, typed, name, &sites, targets);
            let all = 1..editor.id_count() as u32;
            frontend.resume(&mut editor, all, partial.map_or(&[], |code| &code.postponed));
            let summary = mandatory::inline(&mut frontend, &mut editor, partial.is_some())?;
            (targets, postponed) = (frontend.targets, frontend.postponed);
            shape = Shape { size: 0, postponed: summary.postponed, height: summary.height };
            summary.update(&mut remarks);
            self.begin(pass);
            size = self.account(id, Pass::MandatoryInline, &mut editor.observer, size, None);
        }
        self.inline_by_policy(&mut editor, &sites, typed)?;
        self.begin(Pass::Simplify);
        size = self.account(id, Pass::Inline, &mut editor.observer, size, None);

        let (body, mut watch) = simplify::simplify(&compiler.lattice, &typed.arguments, editor);
        let body = handlers::pin_live_objects(&compiler.universe, body);
        self.begin(Pass::Simplify);
        self.account(id, Pass::Simplify, &mut watch, size, Some(body.instructions().len() as u32));
        self.statistics.bytes += Cache::size_of(0, body.instructions().len()) as u64;
        let universe = &*compiler.universe;
        let is_static = |operand: &Operand| match *operand {
            Operand::Static(_) => true,
            Operand::Constant(template) => universe.summary(template).loose > 0,
            _ => false,
        };
        let reads_static_parameters =
            !crate::dispatch::is_settled(&typed.static_parameters) && body.all_operands().iter().any(is_static);
        targets.keep_for(compiler, &body, &typed.arguments);
        shape.size = body.instructions().len() as u32;
        compiler.cache.count_instructions(body.instructions().len());
        let (cost, whole) = (cost::of_body(universe, &body), OnceLock::new());
        Ok(Code { body, cost, reads_static_parameters, remarks, shape, targets, postponed, whole })
    }

    /// Credits a pass that has just ended with the edits since the one before. Returns the size of the code.
    #[inline]
    fn account(&mut self, id: InstanceId, pass: Pass, watch: &mut Watch, before: u32, after: Option<u32>) -> u32 {
        let ((edits, changes), key) = (watch.take(), self.compiler.cache.key(self.compiler.cache.get(id).key));
        let after = after.unwrap_or((u64::from(before) + edits.inserted).saturating_sub(edits.erased) as u32);
        let (method, time) = (self.compiler.methods.get(key.method).method.head.key, self.spent[pass as usize]);
        self.statistics.edits[pass as usize] += edits;
        self.statistics.record(Cost {
            pass,
            method,
            signature: key.signature,
            ended: self.clock.1,
            time,
            sizes: (before, after),
        });
        self.log_changes(id, pass, changes);
        after
    }

    #[inline]
    fn log_changes(&mut self, id: InstanceId, pass: Pass, changes: Vec<crate::Change>) {
        if let Some((_, log)) = self.log.as_mut().filter(|log| log.0 == id) {
            log.push((pass, changes));
        }
    }
}

/// The type of a value in code whose arguments are these.
fn type_of(lattice: &Lattice, arguments: &[Fact], nodes: &Nodes, operand: Operand) -> Term {
    match operand {
        Operand::Result(id) => nodes.instruction(id).ty,
        Operand::Argument(index) => lattice.type_of(arguments[index as usize]),
        Operand::Constant(value) => lattice.universe.dispatch_type_of(value),
        _ => Term::ANY,
    }
}
