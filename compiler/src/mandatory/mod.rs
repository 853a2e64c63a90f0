//! Mandatory inlining: the one pass that inlines transparent calls, for every front end.
//!
//! The pass finds out what a call calls, has each callee flattened first, keeps reference counts balanced, and
//! removes the closures that are left unused. A [`Frontend`] says what its functions are and splices them in.
//!
//! Flattening every link of a chain of calls would take time quadratic in its length. So a function that is flattened
//! only to be inlined keeps its calls of large callees, *postponed*. They are inlined from the outside in, once a
//! function that holds them is wanted whole.

mod boxes;
mod cleanup;
mod trace;

use std::collections::VecDeque;

use inferry_ir::{Cursor, Instruction, Op, Operand, Origin, Place, Term};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(crate) use boxes::forward_called_loads;
pub use trace::Target;

use crate::{Error, Remark, Watched};

/// Why a mandatory call stays.
pub type Reason = &'static str;

pub const NO_BODY: Reason = "the callee has no body";
pub const FOREIGN: Reason = "the callee has a foreign calling convention";

/// What the pass needs to know of a flattened function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The instructions in its body.
    pub size: u32,
    /// The instructions that its postponed calls will add.
    pub postponed: u32,
    /// How deep transparent calls were nested in it.
    pub height: u32,
}

impl Shape {
    /// Whether a copy of the function in each of its callers, and theirs, could add up to much more than the output.
    fn is_large(self) -> bool {
        self.size > if self.height < 10 { 4096 } else { 32 }
    }
}

/// How one operand of a closure or of a store is counted.
#[derive(Clone, Copy)]
pub struct Hold {
    pub retain: Instruction,
    pub release: Instruction,
    /// Whether the closure or box has a reference of its own, which it releases when it is freed.
    pub owned: bool,
    /// Whether a call of the closure uses up a reference.
    pub consumed: bool,
}

/// One for each operand: none for an address or anything else that has no count.
pub type Holds = SmallVec<Option<Hold>, 4>;

/// The functions of a front end.
pub trait Callees {
    type Function: Copy;

    /// Whether the function is being flattened, here or further out.
    fn is_open(&self, function: Self::Function) -> bool;

    /// Runs the pass on a function that is not open, unless that was done before.
    fn flatten(&mut self, function: Self::Function) -> Result<Shape, Error>;
}

/// One function of a front end while it is being flattened.
pub trait Frontend: Callees {
    /// What is needed to inline a function at one call, such as its generic arguments.
    type Binding;

    /// How places name the function that is being flattened.
    fn name(&self) -> Term;

    /// The most instructions that a body may grow to.
    fn largest_body(&self) -> u32;

    /// Whether a constant is a function, for a front end that needs no `FunctionRef` to name one.
    fn is_function(&self, _constant: Term) -> bool {
        false
    }

    /// The function that a call must be replaced by, or why it cannot be. None if the call is not mandatory.
    fn resolve(&mut self, editor: &mut Watched, call: u32, target: &Target) -> Option<Result<Self::Function, Reason>>;

    /// Checks that a flattened function can be inlined at this call. It edits nothing.
    fn bind(
        &mut self,
        editor: &mut Watched,
        call: u32,
        function: Self::Function,
        target: &Target,
    ) -> Result<Self::Binding, Reason>;

    /// Replaces the call by the function's body, with its generic parameters substituted.
    fn splice(&mut self, editor: &mut Watched, call: u32, binding: Self::Binding, target: &Target);

    /// Leaves the call so that it resolves again wherever this body is copied to.
    fn postpone(&mut self, _editor: &mut Watched, _call: u32, _function: Self::Function) {}

    /// How a `PartialApply`, `ThinToThick` or `StoreBox` holds its operands.
    fn holds(&mut self, editor: &mut Watched, holder: u32) -> Result<Holds, Reason>;

    /// If calling `closure` consumes it, the instruction that releases it. `user` is the call, or a closure around it.
    fn consumption(&mut self, editor: &mut Watched, user: u32, closure: u32) -> Option<Instruction>;

    /// The instructions that run first once a call has ended, on each way that it can end. Only a front end in
    /// which a call can consume a closure and yet borrow a capture is asked.
    fn continuations(&mut self, editor: &mut Watched, call: u32) -> SmallVec<u32, 2> {
        [editor.next(call)].into()
    }
}

/// What the pass did to a function.
#[derive(Default)]
pub struct Summary {
    pub postponed: u32,
    pub height: u32,
    /// The origin of each call that was inlined.
    pub inlined: Vec<Origin>,
    /// Each is about a statement of the function itself.
    pub remarks: Vec<Remark>,
}

impl Summary {
    /// Drops the earlier remarks on calls that have now been inlined, and adds the pass's own.
    pub fn update(self, remarks: &mut Vec<Remark>) {
        if !remarks.is_empty() || !self.remarks.is_empty() {
            let inlined: FxHashSet<Origin> = self.inlined.into_iter().collect();
            remarks.retain(|remark| !inlined.contains(&remark.origin));
            remarks.extend(self.remarks);
            let mut seen = FxHashSet::default();
            remarks.retain(|remark| seen.insert((remark.origin, remark.message)));
        }
    }
}

/// Flattens a callee, unless that closes a cycle. `places` gives the call's place and those around it, for errors.
pub fn enter<F: Callees>(
    frontend: &mut F,
    function: F::Function,
    places: impl FnOnce() -> Vec<Place>,
) -> Result<Shape, Error> {
    let shape = if frontend.is_open(function) {
        Err(Error::TransparentCycle { calls: Vec::new() })
    } else {
        inferry_ir::recurse(|| frontend.flatten(function))
    };
    shape.map_err(|error| error.within(places()))
}

/// Inlines the mandatory calls of the body in `editor`, in which uses must follow their definitions on every path.
/// Unless the body is wanted `whole`, calls of large callees are postponed.
pub fn inline<F: Frontend>(frontend: &mut F, editor: &mut Watched, whole: bool) -> Result<Summary, Error> {
    let (pending, waiting, loose, is_loose, summary) = Default::default();
    let mut pass = Inliner { frontend, editor, whole, pending, waiting, loose, is_loose, summary };
    let mut cursor = Cursor::default();
    while let Some(id) = cursor.advance(pass.editor) {
        let op = pass.editor.instruction(id).op;
        match op {
            Op::Call | Op::Invoke => pass.pending.push(id),
            Op::PartialApply | Op::ThinToThick => pass.loosen(Operand::Result(id)),
            Op::StoreBox if pass.stores_function(id) => pass.loosen_operands(id),
            _ => {}
        }
    }
    pass.pending.reverse();
    loop {
        while let Some(call) = pass.pending.pop() {
            pass.visit(call)?;
        }
        pass.clean_up();
        if pass.pending.is_empty() {
            return Ok(pass.summary);
        }
    }
}

fn is_call(editor: &Watched, id: u32) -> bool {
    editor.is_live(id) && matches!(editor.instruction(id).op, Op::Call | Op::Invoke)
}

struct Inliner<'p, F> {
    frontend: &'p mut F,
    editor: &'p mut Watched,
    whole: bool,
    /// The calls to look at, the next one last.
    pending: Vec<u32>,
    /// For a box or a call, the calls whose callees may be known once it has changed.
    waiting: FxHashMap<u32, Vec<u32>>,
    /// The closures, boxes and conversions that have lost a use since they were last looked at.
    loose: VecDeque<u32>,
    is_loose: Vec<bool>,
    summary: Summary,
}

impl<F: Frontend> Inliner<'_, F> {
    fn visit(&mut self, call: u32) -> Result<(), Error> {
        if !is_call(self.editor, call) {
            return Ok(());
        }
        let (target, trail) = trace::trace(self.editor, call, |object| self.waiting.contains_key(&object));
        trail.opened.into_iter().for_each(|object| self.loosen(Operand::Result(object)));
        let verdict = match self.frontend.resolve(self.editor, call, &target) {
            Some(Ok(function)) => self.replace(call, function, &target)?,
            Some(Err(reason)) => Err(reason),
            None => {
                if let Some(blocker) = trail.blocker {
                    self.waiting.entry(blocker).or_default().push(call);
                }
                Ok(())
            }
        };
        if let Err(message) = verdict {
            let statement = places(self.editor, call, self.frontend.name()).last().map_or(0, |it| it.statement);
            self.summary.remarks.push(Remark { origin: Origin { site: 0, statement }, message });
        }
        Ok(())
    }

    fn replace(&mut self, call: u32, function: F::Function, target: &Target) -> Result<Result<(), Reason>, Error> {
        let name = self.frontend.name();
        let shape = enter(self.frontend, function, || places(self.editor, call, name))?;
        let bound = self.frontend.bind(self.editor, call, function, target).and_then(|binding| {
            let holds = target.closures.iter().map(|&closure| self.frontend.holds(self.editor, closure));
            Ok((binding, holds.collect::<Result<SmallVec<Holds, 1>, _>>()?))
        });
        let (binding, holds) = match bound {
            Ok(bound) => bound,
            Err(reason) => return Ok(Err(reason)),
        };
        let (first_new, growth) = (self.editor.id_count() as u32, shape.size + shape.postponed);
        let limit = self.frontend.largest_body();
        if first_new + self.summary.postponed + growth > limit {
            return Err(Error::TooLarge { limit, calls: places(self.editor, call, name) });
        }
        self.summary.height = self.summary.height.max(shape.height + 1);
        if !self.whole && shape.is_large() {
            self.summary.postponed += growth;
            self.frontend.postpone(self.editor, call, function);
            return Ok(Ok(()));
        }
        self.summary.inlined.push(self.editor.instruction(call).origin);
        self.balance(call, target, &holds);
        self.loosen_operands(call);
        self.frontend.splice(self.editor, call, binding, target);
        self.wake(call);
        // A closure that was an argument may now be known, so the copy's calls come next.
        let editor = &*self.editor;
        self.pending.extend((first_new..editor.id_count() as u32).rev().filter(|&id| is_call(editor, id)));
        Ok(Ok(()))
    }

    /// Does to the counts what calling each closure on the way to the function would have done.
    fn balance(&mut self, call: u32, target: &Target, holds: &[Holds]) {
        let mut user = call;
        for (&closure, holds) in target.closures.iter().zip(holds) {
            let held = SmallVec::<Operand, 4>::from(self.editor.operands(closure));
            let value = trace::callee_of(self.editor, user);
            let mut is_borrowed_from = false;
            for (&operand, hold) in held.iter().zip(holds) {
                match hold {
                    Some(hold) if hold.consumed => self.count(call, hold.retain, operand),
                    Some(hold) => is_borrowed_from |= hold.owned,
                    None => {}
                }
            }
            match self.frontend.consumption(self.editor, user, closure) {
                Some(release) if is_borrowed_from => {
                    for after in self.frontend.continuations(self.editor, call) {
                        self.count(after, release, value);
                    }
                }
                Some(release) => self.count(call, release, value),
                None => {}
            }
            user = closure;
        }
    }

    fn wake(&mut self, blocker: u32) {
        if !self.waiting.is_empty() {
            self.pending.extend(self.waiting.remove(&blocker).into_iter().flatten().rev());
        }
    }
}

/// Where a call is, then the calls that it was inlined through. The last is a statement of the function itself.
fn places(editor: &Watched, call: u32, function: Term) -> Vec<Place> {
    editor.instruction(call).origin.places(&editor.sites, function)
}
