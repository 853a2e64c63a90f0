//! One compile of a module: which functions are worked on, which remain, and the text that they add up to.

use std::{fmt::Write, sync::Arc, time::Instant};

use inferry_compiler::Error;
use inferry_ir::{Digest, OutputBudget, OutputError, Place, Universe, render_error};

use crate::{
    Compiled, Entry, Module, Options, Outcome, Refusal, RefusalKind,
    flatten::{Flat, Flattener, Interruption},
    module::{Item, body_of},
    print,
};

/// The errors after this many are only counted.
const MOST_ERRORS: usize = 10;

/// A transparent function that is gone from the output is cached as text only up to this many instructions.
const LARGEST_CACHED: u32 = 4096;

struct Compile<'a> {
    module: &'a Module<'a>,
    flattener: Flattener<'a>,
    cached: &'a [Option<&'a Entry>],
    made: Vec<Option<Entry>>,
    refusals: Vec<Refusal>,
    failures: usize,
}

pub(crate) fn compile(
    module: &Module,
    cache: &dyn Fn(Digest) -> Option<Arc<Entry>>,
    options: Options,
    most_bytes: usize,
) -> Outcome {
    let found: Vec<_> = module.keys.iter().map(|key| key.filter(|_| !options.lists_changes).and_then(cache)).collect();
    let cached: Vec<Option<&Entry>> = found.iter().map(Option::as_deref).collect();
    let (universe, has_work) = (Universe::default(), |index: u32| module.keys[index as usize].is_some());
    let budget = || OutputBudget::new(most_bytes, options.cancelled);
    let flattener = Flattener::new(&universe, &module.outline, &cached, &has_work, options, budget());
    let made = vec![None; cached.len()];
    let mut compile = Compile { module, flattener, cached: &cached, made, refusals: Vec::new(), failures: 0 };
    (0..cached.len() as u32).filter(|&index| has_work(index)).for_each(|index| compile.check(index));
    let remaining = if compile.refusals.is_empty() { compile.remaining() } else { Vec::new() };
    compile.finish(&remaining, &budget())
}

impl From<OutputError> for Refusal {
    fn from(error: OutputError) -> Self {
        let kind = if error == OutputError::Cancelled { RefusalKind::Cancelled } else { RefusalKind::Limit };
        Self { kind, message: error.to_string() }
    }
}

impl Compile<'_> {
    /// Does what must be done to a function whether or not it remains: enough to find its errors.
    fn check(&mut self, index: u32) {
        if self.cached[index as usize].is_some() {
            return;
        }
        if !self.module.outline.functions[index as usize].is_transparent {
            self.complete(index);
        } else if let Err(error) = self.flattener.flattened(index) {
            self.report(index, &error);
        }
    }

    fn entry(&self, index: u32) -> Option<&Entry> {
        self.made[index as usize].as_ref().or(self.cached[index as usize])
    }

    /// Sees to it that a function with work to do has an entry with its text.
    fn complete(&mut self, index: u32) {
        if self.module.keys[index as usize].is_some() && self.entry(index).is_none_or(|entry| entry.text.is_none()) {
            match self.flattener.whole(index) {
                Ok(flat) => self.record(index, &flat, true),
                Err(error) => self.report(index, &error),
            }
        }
    }

    fn record(&mut self, index: u32, flat: &Flat, with_text: bool) {
        let remarks = flat.remarks.iter().map(|remark| (remark.origin.statement, remark.message.to_owned())).collect();
        let text = with_text.then(|| self.flattener.print(index, flat)).flatten();
        self.made[index as usize] = Some(Entry { text, shape: flat.shape, remarks });
    }

    /// For each function, whether it is in the output. Those that are get their text.
    fn remaining(&mut self) -> Vec<bool> {
        let outline = &self.module.outline;
        let mut pending = outline.inlined_before.clone();
        for item in &outline.items {
            match *item {
                Item::Text(text) => pending.extend(outline.transparent_in(text)),
                Item::Function(index) if !outline.functions[index as usize].is_removable() => pending.push(index),
                _ => {}
            }
        }
        let mut remains = vec![false; outline.functions.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut remains[index as usize], true) {
                self.complete(index);
                let text = self.entry(index).and_then(|entry| entry.text.as_deref());
                pending.extend(outline.transparent_in(body_of(text.unwrap_or_default())));
            }
        }
        remains
    }

    fn report(&mut self, index: u32, error: &Error) {
        let (outline, universe) = (&self.module.outline, self.flattener.templates.universe);
        let is_repeated = |kind| self.refusals.iter().any(|refusal| refusal.kind == kind);
        let kind = match (self.flattener.interruption.take(), error) {
            (Some(Interruption::AlreadyReported), _) => return,
            (Some(Interruption::Refused(refusal)), _) => return self.refuse(|| refusal),
            (_, Error::TransparentCycle { .. }) => RefusalKind::Cycle,
            (_, Error::Cancelled) if is_repeated(RefusalKind::Cancelled) => return,
            (_, Error::Cancelled) => RefusalKind::Cancelled,
            (_, Error::TooMuchWork { .. }) if is_repeated(RefusalKind::Limit) => return,
            _ => RefusalKind::Limit,
        };
        let locate = |Place { method, statement }| {
            let function = universe.as_symbol(method).and_then(|name| outline.by_name.get(name));
            let function = &outline.functions[*function.unwrap_or(&index) as usize];
            outline.locate(function, statement, function.statements().nth(statement as usize).unwrap_or_default())
        };
        self.refuse(|| {
            let name = outline.functions[index as usize].name;
            let message = match error {
                Error::TooMuchWork { limit } => format!("inlining adds more than {limit} instructions to the module"),
                _ => format!("cannot compile `{name:.1000}`: {error}"),
            };
            let notes: Vec<_> = error.notes().into_iter().map(|(place, note)| (locate(place), note)).collect();
            let source = |path: &str| (path == &*outline.source.path).then_some(outline.source.text.as_str());
            Refusal { kind, message: render_error(&message, &notes, &source) }
        });
    }

    fn refuse(&mut self, refusal: impl FnOnce() -> Refusal) {
        self.failures += 1;
        self.refusals.extend((self.failures <= MOST_ERRORS).then(refusal));
    }

    fn finish(mut self, remaining: &[bool], budget: &OutputBudget) -> Outcome {
        let printed = self.flattener.budget.check(0);
        for index in 0..self.made.len() as u32 {
            if self.module.keys[index as usize].is_some()
                && self.entry(index).is_none()
                && let Some(flat) = self.flattener.flat(index)
            {
                self.record(index, &flat, flat.shape.postponed == 0 && flat.shape.size <= LARGEST_CACHED);
            }
        }
        let started = Instant::now();
        let result = match self.refusals.first() {
            None => printed.and_then(|()| self.assemble(remaining, budget)).map_err(Refusal::from),
            Some(first) => {
                let mut message = self.refusals.iter().map(|it| it.message.as_str()).collect::<Vec<_>>().join("\n\n");
                if self.failures > MOST_ERRORS {
                    _ = write!(message, "\n\nand {} more errors", self.failures - MOST_ERRORS);
                }
                Err(Refusal { kind: first.kind, message })
            }
        };
        let Flattener { mut statistics, changes, .. } = self.flattener;
        statistics.printing += started.elapsed();
        let made = self.module.keys.iter().zip(self.made).filter_map(|(key, entry)| key.zip(entry)).collect();
        Outcome { result, made, statistics, changes }
    }

    fn assemble(&self, remains: &[bool], budget: &OutputBudget) -> Result<Compiled, OutputError> {
        let outline = &self.module.outline;
        let texts = (0..).zip(&outline.functions).filter(|&(index, _)| remains[index as usize]);
        let size =
            texts.map(|(index, it)| self.entry(index).and_then(|it| it.text.as_deref()).unwrap_or(it.text).len());
        let size = size.sum::<usize>();
        budget.check(size)?;
        let mut compiled = Compiled { text: String::with_capacity(size / 8 * 9), remarks: Vec::new() };
        let Compiled { text: out, remarks } = &mut compiled;
        for item in &outline.items {
            match *item {
                // What is removed leaves no run of blank lines behind.
                Item::Text(text) if out.ends_with("\n\n") => *out += text.trim_start_matches('\n'),
                Item::Text(text) => *out += text,
                Item::Scope(line, owner) if owner.is_none_or(|owner| remains[owner as usize]) => {
                    out.extend([line, "\n"])
                }
                Item::Function(index) if remains[index as usize] => {
                    let (function, entry) = (&outline.functions[index as usize], self.entry(index));
                    match entry.and_then(|entry| entry.text.as_deref()) {
                        Some(printed) => print::attach_locations(out, printed, function, budget)?,
                        None => *out += function.text,
                    }
                    out.push('\n');
                    if let Some(entry) = entry.filter(|entry| !entry.remarks.is_empty()) {
                        let lines: Vec<&str> = function.statements().collect();
                        remarks.extend(entry.remarks.iter().map(|&(statement, ref reason)| {
                            let at = outline.locate(function, statement, lines.get(statement as usize).unwrap_or(&""));
                            format!(
                                "{:.4096}:{}: a transparent call stays in `{:.4096}`: {reason}",
                                at.file, at.line, function.name
                            )
                        }));
                    }
                }
                Item::Scope(..) | Item::Function(_) => {}
            }
        }
        Ok(compiled)
    }
}
