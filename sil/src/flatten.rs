//! Runs mandatory inlining on the functions of one module, each at most once, and keeps the transparent ones.

use std::{rc::Rc, sync::atomic::Ordering, time::Instant};

use inferry_compiler::{
    ChangeKind, Error, Pass, Remark, Watch,
    mandatory::{self, Holds, Reason, Shape},
    print_changes,
};
use inferry_ir::{Body, Editor, OutputBudget, Term, Universe};
use rustc_hash::FxHashMap;

use crate::{
    Entry, Options, Refusal, Statistics, coroutine,
    frontend::Caller,
    instance::Instance,
    module::{Function, Outline},
    print,
    read::{self, Head},
    template::Templates,
    types::FunctionType,
};

/// Inlining may add this many instructions to a module, and so many more for each byte of its text.
const GROWTH: (u64, u64) = (1 << 22, 1);

pub(crate) struct Flat {
    pub head: Head,
    pub body: Body,
    pub shape: Shape,
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Default)]
enum State {
    #[default]
    Unread,
    Open,
    Flat(Rc<Flat>),
    Failed,
}

#[derive(Clone, Copy)]
enum Phase {
    Reading,
    Inlining,
    Printing,
}

pub(crate) struct Flattener<'a> {
    pub outline: &'a Outline<'a>,
    /// What the cache had for each function.
    cached: &'a [Option<&'a Entry>],
    has_work: &'a dyn Fn(u32) -> bool,
    pub options: Options<'a>,
    pub templates: Templates<'a>,
    states: Vec<State>,
    /// By the template of a `function_ref`: the transparent function, or why it can be inlined nowhere.
    references: FxHashMap<Term, Option<Result<u32, Reason>>>,
    /// By the callee, its generic arguments, and the caller's type if that is generic.
    pub instances: FxHashMap<(u32, &'a str, &'a str), Result<Rc<Instance>, Reason>>,
    /// By the template of the closure or store.
    pub holds: FxHashMap<Term, Result<Holds, Reason>>,
    /// Once this is set, the error that the pass returns only serves to unwind it.
    pub interruption: Option<Interruption>,
    pub statistics: Statistics,
    pub changes: String,
    /// For all that is printed. Once it is used up, nothing more is.
    pub budget: OutputBudget<'a>,
    clock: (Phase, Instant),
}

pub(crate) enum Interruption {
    Refused(Refusal),
    /// A callee has failed, which was reported then.
    AlreadyReported,
}

impl<'a> Flattener<'a> {
    pub fn new(
        universe: &'a Universe,
        outline: &'a Outline<'a>,
        cached: &'a [Option<&'a Entry>],
        has_work: &'a dyn Fn(u32) -> bool,
        options: Options<'a>,
        budget: OutputBudget<'a>,
    ) -> Self {
        let (templates, states) = (Templates::new(universe, &outline.aliases), vec![State::Unread; cached.len()]);
        let (references, instances, holds, interruption, statistics, changes) = Default::default();
        let clock = (Phase::Reading, Instant::now());
        Self {
            outline,
            cached,
            has_work,
            options,
            templates,
            states,
            references,
            instances,
            holds,
            interruption,
            statistics,
            changes,
            budget,
            clock,
        }
    }

    /// Does `work` in a phase, whose time it is charged to.
    fn timed<T>(&mut self, phase: Phase, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.switch(phase);
        let result = work(self);
        self.switch(outer);
        result
    }

    fn switch(&mut self, phase: Phase) -> Phase {
        let (before, since) = std::mem::replace(&mut self.clock, (phase, Instant::now()));
        let Statistics { reading, inlining, printing, .. } = &mut self.statistics;
        *match before {
            Phase::Reading => reading,
            Phase::Inlining => inlining,
            Phase::Printing => printing,
        } += self.clock.1 - since;
        before
    }

    pub fn is_open(&self, index: u32) -> bool {
        matches!(self.states[index as usize], State::Open)
    }

    pub fn flat(&self, index: u32) -> Option<Rc<Flat>> {
        if let State::Flat(flat) = &self.states[index as usize] { Some(flat.clone()) } else { None }
    }

    pub fn referenced(&mut self, reference: Term) -> Option<Result<u32, Reason>> {
        let (outline, template) = (self.outline, self.templates.get(reference));
        *self.references.entry(reference).or_insert_with(|| {
            let index = *outline.by_name.get(template.referenced()?)?;
            let function = &outline.functions[index as usize];
            function.is_transparent.then(|| match () {
                () if function.is_foreign() => Err(mandatory::FOREIGN),
                () if !function.has_body => Err(mandatory::NO_BODY),
                () => Ok(index),
            })
        })
    }

    /// A transparent function as it is inlined. It must not be open.
    pub fn flattened(&mut self, index: u32) -> Result<Rc<Flat>, Error> {
        match std::mem::replace(&mut self.states[index as usize], State::Open) {
            State::Flat(flat) => {
                self.states[index as usize] = State::Flat(flat.clone());
                Ok(flat)
            }
            state => {
                let is_failed = matches!(state, State::Failed);
                let flat =
                    if is_failed { Err(self.interrupt(Interruption::AlreadyReported)) } else { self.make(index) };
                let flat = flat.map(Rc::new);
                self.states[index as usize] = flat.clone().map_or(State::Failed, State::Flat);
                flat
            }
        }
    }

    fn make(&mut self, index: u32) -> Result<Flat, Error> {
        let function = &self.outline.functions[index as usize];
        if let Some(Entry { text: Some(printed), shape, .. }) = self.cached[index as usize]
            && shape.postponed == 0
        {
            let mut text = String::new();
            let attached = print::attach_locations(&mut text, printed, function, &self.budget);
            attached.map_err(|error| self.interrupt(Interruption::Refused(error.into())))?;
            return Ok(Flat { shape: *shape, ..self.read(function, &text)? });
        }
        let written = self.read(function, function.text)?;
        if (self.has_work)(index) { self.inline(function, &written, false) } else { Ok(written) }
    }

    /// A function with no postponed calls.
    pub fn whole(&mut self, index: u32) -> Result<Rc<Flat>, Error> {
        let function = &self.outline.functions[index as usize];
        let start =
            if function.is_transparent { self.flattened(index)? } else { Rc::new(self.read(function, function.text)?) };
        if function.is_transparent && start.shape.postponed == 0 {
            return Ok(start);
        }
        let closed = std::mem::replace(&mut self.states[index as usize], State::Open);
        let whole = self.inline(function, &start, true);
        self.states[index as usize] = closed;
        Ok(Rc::new(Flat { shape: start.shape, ..whole? }))
    }

    pub fn print(&mut self, index: u32, flat: &Flat) -> Option<String> {
        self.budget.spend(flat.body.instructions().iter().map(|it| self.templates.get(it.ty).text.len()).sum()).ok()?;
        let name = self.outline.functions[index as usize].name;
        Some(self.timed(Phase::Printing, |this| print::print(&this.templates, name, &flat.head, &flat.body)))
    }

    fn interrupt(&mut self, interruption: Interruption) -> Error {
        self.interruption = Some(interruption);
        Error::Cancelled
    }

    fn read(&mut self, function: &Function, text: &str) -> Result<Flat, Error> {
        let read = match function.is_marked("[ossa]") {
            true => Err((0, "a function in ownership form cannot be inlined or inlined into: run `sil-opt -ownership-model-eliminator` first".into())),
            false => self.timed(Phase::Reading, |this| read::read(&mut this.templates, text)),
        };
        let (head, body) = read.map_err(|(statement, message)| {
            self.interrupt(Interruption::Refused(self.outline.source.refuse(function.line + statement, &message)))
        })?;
        let shape = Shape { size: body.instructions().len() as u32, ..Shape::default() };
        Ok(Flat { head, body, shape, remarks: Vec::new() })
    }

    fn inline(&mut self, function: &'a Function<'a>, start: &Flat, whole: bool) -> Result<Flat, Error> {
        let allowance = GROWTH.0 + GROWTH.1 * self.outline.source.text.len() as u64;
        if self.options.cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        } else if self.statistics.edits.inserted > allowance {
            return Err(Error::TooMuchWork { limit: allowance });
        }
        self.timed(Phase::Inlining, |this| {
            let mut editor = Editor::load(&start.body);
            // Code that cannot run need not define a value before it uses it.
            editor.prune();
            let mut editor = Watch::over(editor, this.options.lists_changes);
            let ty = FunctionType::parse(function.ty).unwrap_or_default();
            let name = this.templates.universe.symbol(function.name);
            let mut caller = Caller { flattener: this, function, name, ty, hoisted: Vec::new() };
            let summary = mandatory::inline(&mut caller, &mut editor, whole)?;
            let hoisted = caller.hoisted;
            coroutine::free_hoisted(&mut this.templates, &mut editor, &hoisted);
            let blocks = editor.prune();
            let (body, watch) = editor.finish_observed(&blocks);
            this.account(function, start, watch);
            let shape =
                Shape { size: body.instructions().len() as u32, postponed: summary.postponed, height: summary.height };
            let mut remarks = start.remarks.clone();
            summary.update(&mut remarks);
            Ok(Flat { head: start.head.clone(), body, shape, remarks })
        })
    }

    fn account(&mut self, function: &Function, start: &Flat, mut watch: Watch) {
        let (edits, changes) = watch.take();
        self.statistics.edits += edits;
        let found = changes.partition_point(|change| matches!(change.kind, ChangeKind::Found | ChangeKind::Label));
        if found < changes.len() {
            // The editor's ids would be mistaken for the numbers of the arguments.
            let number = |id: u32| id + start.head.arguments.len() as u32 - 1;
            let (before, edits) = changes.split_at(found);
            let passes = [(Pass::Infer, before.to_vec()), (Pass::MandatoryInline, edits.to_vec())];
            let text = print_changes(function.name, &passes, "bb", &self.budget, |change| {
                let mut text = String::new();
                print::fill(
                    &mut text,
                    &self.templates,
                    &change.instruction,
                    number(change.id),
                    &change.operands,
                    number,
                );
                text
            });
            match text {
                Ok(text) => self.changes += &text,
                Err(_) => _ = self.budget.spend(usize::MAX),
            }
        }
    }
}
