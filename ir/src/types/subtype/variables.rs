//! The state of one subtyping question: the type variables that have been opened, and what is known of each.
//!
//! A variable from the left of `<:` is *universal*: the relation must hold whatever it is. One from the right is
//! *existential*: it gathers constraints, each checked against the others as it arrives. Terms are never substituted
//! into. A [`Scoped`] term names the variable of its innermost `Where`, and each variable names the next one out.

use std::cell::Cell;

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Node, Term, Universe, Variable};

/// An index into [`Solver::variables`].
pub(super) type Id = u32;

/// Ends a chain of scopes or of constraints.
const END: u32 = u32::MAX;

const STEP_LIMIT: u32 = 1 << 20;

/// A term with the meaning of its loose variables. A variable is always spelt `Term::INNERMOST` in its own scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scoped {
    pub term: Term,
    scope: Id,
    /// Added to a term that is a tuple's length. A plain number is an offset from `Term::UNDEFINED`.
    pub offset: i32,
}

impl Scoped {
    pub const fn closed(term: Term) -> Self {
        Self { term, scope: END, offset: 0 }
    }

    pub const fn of_variable(id: Id) -> Self {
        Self { term: Term::INNERMOST, scope: id, offset: 0 }
    }

    pub fn plus(self, more: i32) -> Self {
        Self { offset: self.offset.saturating_add(more), ..self }
    }

    /// Whether this is an ordinary term that needs no scope.
    pub fn is_closed(self) -> bool {
        self.scope == END && self.offset == 0 && self.term != Term::UNDEFINED
    }

    pub fn variable(self) -> Option<Id> {
        (self.term == Term::INNERMOST && self.scope != END).then_some(self.scope)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Lower,
    Upper,
}

/// What the search has learnt about an existential variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Facts {
    /// What an invariant position has made it equal to.
    pub value: Option<Scoped>,
    /// The latest constraint on each [`Side`].
    latest: [u32; 2],
    /// How often it was met as an element of a tuple, up to 2.
    pub covariant: u8,
    pub invariant: bool,
    /// Every call that the left side covers gives it `value`.
    pub always_equal: bool,
    /// Every such call gives it some value.
    pub always_met: bool,
}

pub(super) struct Opened {
    pub declared: Variable,
    pub body: Term,
    outer: Id,
    pub existential: bool,
    /// How many invariant positions lie around its `Where`. It cannot depend on a variable that lies deeper.
    pub depth: u32,
    pub facts: Facts,
}

/// A state to return to when an alternative fails.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    variables: usize,
    constraints: usize,
    trail: usize,
}

pub(super) struct Solver<'u> {
    pub universe: &'u Universe,
    variables: SmallVec<Opened, 12>,
    /// Each with the index of the one before it on the same side of the same variable.
    constraints: SmallVec<(Scoped, u32), 16>,
    /// Facts as they were before each change.
    trail: SmallVec<(Id, Facts), 24>,
    steps: Cell<u32>,
}

impl<'u> Solver<'u> {
    #[inline]
    pub fn new(universe: &'u Universe) -> Self {
        Self {
            universe,
            variables: SmallVec::new(),
            constraints: SmallVec::new(),
            trail: SmallVec::new(),
            steps: Cell::new(0),
        }
    }

    /// Counts a step, and says whether the search may go on.
    pub fn take_step(&mut self) -> bool {
        self.steps.update(|steps| steps.saturating_add(1));
        !self.has_given_up()
    }

    pub fn has_given_up(&self) -> bool {
        self.steps.get() >= STEP_LIMIT
    }

    /// Takes the answer to a question about closed types. If it has none, this search gives up too.
    pub fn rely_on(&self, answer: Option<bool>) -> bool {
        if answer.is_none() {
            self.steps.set(STEP_LIMIT);
        }
        answer == Some(true)
    }

    /// A proof stands even if some other way to it was given up.
    pub fn verdict(&self, proved: bool) -> Option<bool> {
        (proved || !self.has_given_up()).then_some(proved)
    }

    pub fn get(&self, id: Id) -> &Opened {
        &self.variables[id as usize]
    }

    /// A child of `parent`, in the same scope.
    #[inline]
    pub fn part(&self, parent: Scoped, term: Term) -> Scoped {
        self.in_scope(parent.scope, term)
    }

    fn in_scope(&self, scope: Id, term: Term) -> Scoped {
        if scope == END || self.universe.summary(term).loose == 0 {
            return Scoped::closed(term);
        }
        match self.universe[term] {
            Node::Bound(index) => {
                self.scopes(scope).nth(index as usize).map_or(Scoped::closed(term), Scoped::of_variable)
            }
            _ => Scoped { term, scope, offset: 0 },
        }
    }

    fn scopes(&self, innermost: Id) -> impl Iterator<Item = Id> {
        let present = |id: Id| (id != END).then_some(id);
        std::iter::successors(present(innermost), move |&id| present(self.get(id).outer))
    }

    /// Opens all the outer `Where`s of `ty`, and returns their variables and the body.
    pub fn open(&mut self, ty: Scoped, existential: bool, depth: u32) -> (Range<Id>, Scoped) {
        let first = self.variables.len() as Id;
        let (mut term, mut scope) = (ty.term, ty.scope);
        while let Node::Where { variable, body } = self.universe[term] {
            (term, scope) = (body, self.push(variable, body, scope, existential, depth));
        }
        (first..self.variables.len() as Id, self.in_scope(scope, term))
    }

    /// A universal variable for the length of a `Vararg` that has no count.
    pub fn any_length(&mut self, depth: u32) -> Scoped {
        let unbounded = Variable { name: Term::T_NAME, lower: Term::BOTTOM, upper: Term::ANY };
        Scoped::of_variable(self.push(unbounded, Term::ANY, END, false, depth))
    }

    fn push(&mut self, declared: Variable, body: Term, outer: Id, existential: bool, depth: u32) -> Id {
        let facts = Facts {
            value: None,
            latest: [END; 2],
            covariant: 0,
            invariant: false,
            always_equal: false,
            always_met: false,
        };
        self.variables.push(Opened { declared, body, outer, existential, depth, facts });
        self.variables.len() as Id - 1
    }

    pub fn existential(&self, ty: Scoped) -> Option<Id> {
        ty.variable().filter(|&id| self.get(id).existential)
    }

    /// `ty`, or its value if it is a variable that has one.
    pub fn resolve(&self, mut ty: Scoped) -> Scoped {
        while let Some(value) = ty.variable().and_then(|id| self.get(id).facts.value) {
            ty = value.plus(ty.offset);
        }
        ty
    }

    /// The declared bound of an opened or `Free` variable.
    pub fn declared_bound(&self, ty: Scoped, side: Side) -> Option<Scoped> {
        let (variable, scope) = match (ty.variable(), &self.universe[ty.term]) {
            (Some(id), _) => (self.get(id).declared, self.get(id).outer),
            (None, &Node::Free { variable, .. }) => (variable, END),
            _ => return None,
        };
        Some(self.in_scope(scope, if side == Side::Lower { variable.lower } else { variable.upper }))
    }

    /// A variable's declared bound on one side, unless that says nothing, and then its constraints in order.
    pub fn bounds(&self, id: Id, side: Side) -> SmallVec<Scoped, 4> {
        let trivial = if side == Side::Lower { Term::BOTTOM } else { Term::ANY };
        let mut bounds = SmallVec::new();
        let mut at = self.get(id).facts.latest[side as usize];
        while let Some(&(bound, earlier)) = self.constraints.get(at as usize) {
            bounds.push(bound);
            at = earlier;
        }
        bounds.extend(self.declared_bound(Scoped::of_variable(id), side).filter(|bound| bound.term != trivial));
        bounds.reverse();
        bounds
    }

    pub fn add_bound(&mut self, id: Id, side: Side, bound: Scoped) {
        let at = self.constraints.len() as u32;
        self.constraints.push((bound, self.get(id).facts.latest[side as usize]));
        self.learn(id, |facts| facts.latest[side as usize] = at);
    }

    #[inline]
    pub fn learn(&mut self, id: Id, change: impl FnOnce(&mut Facts)) {
        let facts = &mut self.variables[id as usize].facts;
        let before = *facts;
        change(facts);
        if *facts != before {
            self.trail.push((id, before));
        }
    }

    /// Whether `ty` mentions a variable that has no value and passes `test`.
    pub fn mentions(&self, ty: Scoped, test: &dyn Fn(Id) -> bool) -> bool {
        let loose = self.universe.summary(ty.term).loose;
        (0..loose).zip(self.scopes(ty.scope)).any(|(index, id)| {
            self.universe.occurs(index, ty.term)
                && self
                    .get(id)
                    .facts
                    .value
                    .map_or_else(|| test(id), |value| crate::recurse(|| self.mentions(value, test)))
        })
    }

    /// A closed type that contains `ty`, whatever its variables are. It is `Any` if `ty` need not be a type.
    pub fn covering(&self, ty: Scoped) -> Term {
        let universe = self.universe;
        let outward = |term, id| universe.quantify_covering(self.get(id).declared, term);
        let closed = self.scopes(ty.scope).fold(ty.term, outward);
        if ty.offset == 0 && universe.is_type(closed) && universe.is_closed(closed) { closed } else { Term::ANY }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { variables: self.variables.len(), constraints: self.constraints.len(), trail: self.trail.len() }
    }

    /// Whether anything has been learnt since `checkpoint` about a variable that was open then.
    pub fn has_learnt(&self, checkpoint: Checkpoint) -> bool {
        self.trail[checkpoint.trail..].iter().any(|&(id, _)| (id as usize) < checkpoint.variables)
    }

    pub fn restore(&mut self, checkpoint: Checkpoint) {
        for (id, facts) in self.trail.drain(checkpoint.trail..).rev() {
            self.variables[id as usize].facts = facts;
        }
        self.variables.truncate(checkpoint.variables);
        self.constraints.truncate(checkpoint.constraints);
    }

    /// The diagonal rule: a variable that is met twice in tuples, and occurs in no invariant position, stands only
    /// for concrete types.
    pub fn diagonals_hold(&self, mut variables: Range<Id>) -> bool {
        variables.all(|id| {
            let opened = self.get(id);
            opened.facts.covariant < 2
                || opened.facts.value.is_some()
                || self.has_leaf_below(id)
                || !self.can_be_diagonal(id)
        })
    }

    fn can_be_diagonal(&self, id: Id) -> bool {
        let Opened { declared, body, .. } = *self.get(id);
        (declared.lower == Term::BOTTOM || self.is_leaf(declared.lower)) && !self.universe.occurs_invariantly(0, body)
    }

    /// Whether one concrete type contains all that a variable must contain.
    fn has_leaf_below(&self, id: Id) -> bool {
        let below = self.bounds(id, Side::Lower);
        if below.iter().all(|bound| bound.is_closed()) {
            return below.is_empty() || self.common_leaf(&below).is_some();
        }
        let contains = |high: Scoped, low: Scoped| {
            let is_below = |floor: Scoped| {
                low.is_closed() && floor.is_closed() && self.rely_on(self.universe.decide_subtype(low.term, floor.term))
            };
            low == high
                || self.declared_bound(low, Side::Upper) == Some(high)
                || self.declared_bound(high, Side::Lower).is_some_and(|floor| floor == low || is_below(floor))
        };
        let wider = |a: Scoped, &b: &Scoped| if contains(a, b) { Some(a) } else { contains(b, a).then_some(b) };
        match below.iter().try_fold(below[0], wider) {
            Some(widest) => match self.resolve(widest).variable() {
                // A universal variable gets here by occurring twice itself.
                Some(other) => self.can_be_diagonal(other) || self.is_leaf(self.get(other).declared.upper),
                None => self.is_leaf(self.resolve(widest).term),
            },
            None => false,
        }
    }

    /// The concrete type, or value, that contains all of `types`. A type's own type is its kind.
    pub fn common_leaf(&self, types: &[Scoped]) -> Option<Term> {
        let universe = self.universe;
        let contains_all =
            |leaf: Term| types.iter().all(|ty| ty.is_closed() && self.rely_on(universe.decide_subtype(ty.term, leaf)));
        let widen = |ty: Term| universe.as_singleton_type(ty).map_or(ty, |value| universe.type_of(value));
        types.iter().map(|ty| widen(ty.term)).find(|&leaf| self.is_leaf(leaf) && contains_all(leaf))
    }

    fn is_leaf(&self, term: Term) -> bool {
        let universe = self.universe;
        universe.is_concrete(term)
            || universe.as_singleton_type(term).is_some()
            || !universe.is_type(term) && !universe.is_variable(term)
    }
}
