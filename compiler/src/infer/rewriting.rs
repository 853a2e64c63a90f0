//! Applies a context's rules. A body is inferred, rewritten and inferred again until no rule applies, and only then do
//! its callers learn anything of it. So a rule may change a type.
//!
//! The requested instance's inlined code gets the same treatment, as a body of its own. That code already relies on
//! its types, so there a rule must keep them.

use std::{sync::Arc, time::Instant};

use inferry_ir::{
    Body, Editor, Filler, Flags, HoleKind, Instruction, Match, Matcher, Meaning, Method, Op, Operand, Origin, Part,
    Pattern, Rule, Source, Term, Terms, Value,
};
use rustc_hash::FxHashMap;

use super::{Run, Typed, call::Call, solve::Stack};
use crate::{
    Change, Compiled, Compiler, Context, Error, Pass, Watch, Watched,
    cache::{Key, Outcome, Variant},
    effects::Effects,
    lattice::{Fact, Facts},
    prepare::MethodId,
};

/// Rules that rewrite one statement, and what they made of it, this often are taken to loop.
const MOST_REWRITES: u32 = 200;

#[derive(Default)]
pub(crate) struct Rewriting {
    /// The position in the context of each rule that was applied.
    pub rules: Vec<usize>,
    pub changes: Vec<Change>,
    /// Where a rule matches the final body, but applying it would lose or move an effect.
    pub refused: Vec<Origin>,
    /// How often each statement was rewritten.
    counts: FxHashMap<Origin, u32>,
}

impl Rewriting {
    pub fn as_loop(&self, context: &Context) -> Error {
        Error::RulesLoop { rules: self.rules.iter().map(|&at| context.rules[at].text.clone()).collect(), call: None }
    }
}

/// One body on its way through the rules.
struct Turn<'t> {
    key: &'t Key,
    typed: &'t Typed,
    body: &'t Body,
    /// Made at the first match.
    editor: Option<Watched>,
    rewriting: &'t mut Rewriting,
    /// The rules that were applied to statements which were halfway to being a loop.
    suspects: &'t mut Vec<usize>,
}

impl Compiler {
    /// A method whose body is the result's code, if that has anything that a rule might apply to.
    pub(crate) fn stand_in_for_rules(&self, context: &Context, compiled: &Compiled) -> Option<MethodId> {
        let code = compiled.body.as_ref().filter(|_| !context.rules.is_empty())?;
        let mut matcher = Matcher::typed(&self.universe, code, &compiled.argument_types);
        let indices = || 0..code.instructions().len() as u32;
        indices().find(|&index| context.rules.iter().any(|rule| matcher.at(&rule.pattern, index).is_some()))?;
        // Findings would pass for promises, and what was not inlined is to stay so.
        let mut body = Body::with_capacity(code.instructions().len(), code.all_operands().len());
        for index in indices() {
            let instruction = *code.instruction(index);
            let kept = if matches!(instruction.op, Op::Call | Op::Invoke) { Flags::NOINLINE } else { Flags::empty() };
            let flags = instruction.flags & Flags::GUARANTEED | kept;
            body.push(Instruction { flags, ..instruction }, code.operands(index).iter().copied());
        }
        body.sites.clone_from(&code.sites);
        Some(self.stand_in(self.cache.get(compiled.instance).typed.as_ref()?.owner, body))
    }

    fn stand_in(&self, owner: MethodId, body: Body) -> MethodId {
        let Method { head, location, .. } = &*self.methods.get(owner).method;
        let source = Source { body, positions: Vec::new() };
        self.methods.intern(&Arc::new(Method::new(head.clone(), location.clone(), Some(source))))
    }
}

impl Run<'_> {
    /// What `infer` gives for the body of `owner`, once the rules have done with it.
    pub(super) fn with_rules(
        &mut self,
        key: &Key,
        mut owner: MethodId,
        mut infer: impl FnMut(&mut Self, MethodId) -> (Outcome, Option<Typed>),
    ) -> (Outcome, Option<Typed>) {
        let (mut rewriting, mut suspects, mut as_written) = (Rewriting::default(), Vec::new(), None);
        loop {
            let (mut outcome, typed) = infer(self, owner);
            let Some(mut typed) = typed.filter(|_| !self.stack.is_tainted()) else { return (Outcome::UNKNOWN, None) };
            let written: Outcome = *as_written.get_or_insert(outcome);
            let body = &self.compiler.methods.get(owner).prepared(self.universe).expect("it was inferred").body;
            let turn =
                Turn { key, typed: &typed, body, editor: None, rewriting: &mut rewriting, suspects: &mut suspects };
            if let Some(rewritten) = self.apply_rules(turn) {
                owner = self.compiler.stand_in(owner, rewritten);
                continue;
            }
            // A call that is not inlined may run the code as it was written.
            outcome.effects &= written.effects;
            if outcome.fact != written.fact {
                outcome.effects -= Effects::HOLDS_NATIVELY;
            }
            let has_matched = rewriting.rules.len() + rewriting.refused.len() > 0;
            typed.rewriting = has_matched.then(|| Arc::new(rewriting));
            return (outcome, Some(typed));
        }
    }

    /// The body after each rewrite that can be decided from these findings, if there is any.
    fn apply_rules(&mut self, mut turn: Turn) -> Option<Body> {
        let (lattice, body, typed, started) = (self.lattice, turn.body, turn.typed, Instant::now());
        let value_at = |at: usize| {
            let fact = typed.operands[at];
            Value { operand: body.all_operands()[at], ty: lattice.type_of(fact), constant: fact.constant() }
        };
        let findings = |index: u32| {
            let Outcome { fact, effects } = typed.findings[index as usize].outcome;
            (lattice.type_of(fact), (effects | Effects::NO_PRIMITIVE).flags())
        };
        let mut matcher = Matcher::new(self.universe, body, value_at, findings);
        // What follows from a value whose type has changed waits for the next inference.
        let (mut is_stale, mut inferring) = (vec![false; body.instructions().len()], std::time::Duration::ZERO);
        turn.rewriting.refused.clear();
        for index in (0..body.block_count()).flat_map(|block| typed.reached(body, block)) {
            let uses_stale = |operand: &Operand| matches!(*operand, Operand::Result(at) if is_stale[at as usize]);
            if body.operands(index).iter().any(uses_stale) {
                is_stale[index as usize] = true;
                continue;
            }
            for (position, rule) in self.context().rules.iter().enumerate() {
                let Some(found) = matcher.at(&rule.pattern, index).filter(|found| turn.admits(found)) else { continue };
                let before = Instant::now();
                let (ty, is_recursive) = Stack::watch_cycles(self, |run| run.type_of_template(rule, &found));
                inferring += before.elapsed();
                // The template's own implementation may well be what the pattern describes.
                if is_recursive || self.stack.is_tainted() {
                    continue;
                }
                is_stale[index as usize] = !self.universe.is_subtype(ty, findings(index).0);
                if is_stale[index as usize] && matches!(turn.key.variant, Variant::Inlined { .. }) {
                    self.fail(Error::RuleChangesType { rule: rule.text.clone() });
                }
                self.replace(&mut turn, position, &found);
                break;
            }
        }
        let rewritten = turn.editor.filter(|_| !self.stack.is_tainted()).map(|mut editor| {
            let (edits, changes) = editor.observer.take();
            self.statistics.edits[Pass::Rewrite as usize] += edits;
            turn.rewriting.changes.extend(changes);
            let blocks = editor.prune();
            editor.finish(&blocks)
        });
        let size = |body: &Body| body.instructions().len();
        self.statistics.resize(Pass::Rewrite, size(body), size(rewritten.as_ref().unwrap_or(body)));
        self.statistics.bytes += rewritten.as_ref().map_or(0, |it| crate::cache::Cache::size_of(1, size(it))) as u64;
        self.statistics.time[Pass::Rewrite as usize] += started.elapsed().saturating_sub(inferring);
        rewritten
    }

    fn type_of_template(&mut self, rule: &Rule, found: &Match) -> Term {
        let mut facts = Vec::<Fact>::new();
        for part in rule.template.parts() {
            facts.push(match part {
                &Part::Hole(hole) => {
                    let Value { ty, constant, .. } = binding(rule, found, hole as usize);
                    constant.map_or_else(|| self.lattice.of_type(ty), Fact::Constant)
                }
                Part::Instruction { operands, .. } => {
                    let arguments: Facts = operands.iter().map(|&at| facts[at as usize]).collect();
                    let call = Call { arguments: &arguments, subjects: &[], flags: Flags::empty(), used: true };
                    if arguments.contains(&Fact::BOTTOM) { Fact::BOTTOM } else { self.call(&call).outcome.fact }
                }
                &Part::Constant(value) => Fact::Constant(value),
                _ => Fact::ANY,
            });
        }
        self.lattice.type_of(facts[facts.len() - 1])
    }

    fn replace(&mut self, turn: &mut Turn, position: usize, found: &Match) {
        let (rules, root) = (&self.context().rules, found.instructions[0] + 1);
        let editor = turn.editor.get_or_insert_with(|| {
            let mut editor = Watch::over(Editor::load(turn.body), true);
            editor.observer.take();
            editor
        });
        let (rule, origin) = (&rules[position], editor.instruction(root).origin);
        let fillers = rule.template.holes().iter().enumerate().map(|(at, hole)| {
            let value = match editor.resolve(Editor::loaded(binding(rule, found, at).operand)) {
                // The template may use it twice, or not at all.
                read @ (Operand::Global(_) | Operand::Static(_)) => {
                    Operand::Result(editor.insert(root, Instruction::new(Op::Copy, origin), [read]))
                }
                value => value,
            };
            if hole.kind == HoleKind::Callee { Filler::Callee(value) } else { Filler::Value(value) }
        });
        let fillers: Vec<_> = fillers.collect();
        let value = rule.template.fill(self.universe, editor, root, &fillers).expect("the parser checks templates");
        editor.replace(root, value);
        for &index in &found.instructions[1..] {
            let is_removable =
                (turn.typed.findings[index as usize].outcome.effects | Effects::NO_PRIMITIVE).is_removable();
            if is_removable && editor.is_live(index + 1) && !editor.is_used(index + 1) {
                editor.erase(index + 1);
            }
        }

        self.statistics.rules_applied += 1;
        let note = |list: &mut Vec<usize>| _ = list.binary_search(&position).map_err(|at| list.insert(at, position));
        note(&mut turn.rewriting.rules);
        let count = *turn.rewriting.counts.entry(origin).and_modify(|count| *count += 1).or_insert(1);
        if count > MOST_REWRITES / 2 {
            note(turn.suspects);
        }
        if count > MOST_REWRITES {
            let own = self.compiler.methods.get(turn.key.method).method.head.key;
            let rules = turn.suspects.iter().map(|&at| rules[at].text.clone()).collect();
            self.fail(Error::RulesLoop { rules, call: Some(origin.place(&turn.body.sites, own)) });
        }
    }

    /// Whether a rule may apply to this call or within its method. The interpreter knows no rules, so it must not fold.
    pub(super) fn rules_may_touch(&mut self, call: Term, owner: MethodId) -> bool {
        let (universe, rules) = (self.universe, &self.context().rules);
        let source = self.compiler.methods.get(owner).method.source(universe);
        rules.iter().any(|Rule { pattern, .. }| {
            let (Some(Source { body, .. }), Part::Instruction { op, operands, open, .. }) = (source, pattern.root())
            else {
                return false;
            };
            match operands.first().map(|&at| &pattern.parts()[at as usize]) {
                _ if *op != Op::Call => body.instructions().iter().any(|instruction| instruction.op == *op),
                Some(&Part::Constant(callee)) if universe.isa(callee, Term::BUILTIN) => {
                    body.all_operands().iter().any(|&operand| match operand {
                        Operand::Global(global) => self.read_global(global) == Meaning::Constant(callee),
                        _ => operand == Operand::Constant(callee),
                    })
                }
                Some(Part::Constant(_)) => universe.may_intersect(call, self.calls_like(pattern, operands, *open)),
                _ => true,
            }
        })
    }

    /// A signature that has all the calls whose operands these parts can match.
    fn calls_like(&self, pattern: &Pattern, operands: &[u32], open: bool) -> Term {
        let bound = |&at: &u32| match pattern.parts()[at as usize] {
            Part::Hole(hole) => pattern.holes()[hole as usize].kind.bound(),
            Part::Constant(value) => self.universe.dispatch_type_of(value),
            Part::Instruction { ty, .. } => ty,
            _ => Term::ANY,
        };
        let types: Terms = operands.iter().map(bound).chain(open.then(|| self.universe.vararg(Term::ANY))).collect();
        self.universe.tuple_type(&types)
    }
}

impl Turn<'_> {
    /// Whether the match is still there, and the template can take its place. The root goes, so it must have no effect.
    /// The template does the work of the rest again at the root, so those must also give the same there.
    fn admits(&mut self, found: &Match) -> bool {
        let effects = |&index: &u32| self.typed.findings[index as usize].outcome.effects;
        let (root, inner) = (&found.instructions[0], &found.instructions[1..]);
        let is_pure = effects(root).contains(Effects::EFFECT_FREE)
            && inner.iter().all(|it| effects(it).contains(Effects::EFFECT_FREE | Effects::CONSISTENT));
        if !is_pure {
            self.rewriting.refused.push(self.body.instruction(*root).origin);
        }
        is_pure && self.editor.as_ref().is_none_or(|editor| inner.iter().all(|&index| editor.is_live(index + 1)))
    }
}

/// What the match has for one of the template's holes.
fn binding(rule: &Rule, found: &Match, hole: usize) -> Value {
    found.bindings[rule.pattern.hole_named(&rule.template.holes()[hole].name).expect("the parser checks templates")]
}
