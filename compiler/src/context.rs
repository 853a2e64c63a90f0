//! What a tool changes about compilation.

use inferry_ir::{Digest, Digester, Interner, Rule, Term, Universe};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BoundsChecks {
    /// As the code's inbounds marks say.
    #[default]
    Marked,
    Always,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Context {
    /// Signatures of the calls that stay calls.
    pub primitives: Vec<Term>,
    /// Exclusions from the primitives. Of the entries of both lists that contain a call, the most specific decides.
    pub not_primitives: Vec<Term>,
    /// The name of an overlay table, whose methods hide the ordinary ones.
    pub method_table: Option<Term>,
    /// How many methods a call may match and still be inferred.
    pub max_methods: u32,
    /// How many cases a call with union arguments is split into.
    pub max_union_split: u32,
    /// How many elements of a splatted argument are tracked.
    pub max_splat: u32,
    /// The highest cost of a callee that is inlined without being asked.
    pub inline_cost: u32,
    /// When off, only transparent calls are inlined.
    pub inlining: bool,
    pub bounds_checks: BoundsChecks,
    /// Where several match, the first applies.
    pub rules: Vec<Rule>,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            primitives: Vec::new(),
            not_primitives: Vec::new(),
            method_table: None,
            max_methods: 3,
            max_union_split: 4,
            max_splat: 32,
            inline_cost: 100,
            inlining: true,
            bounds_checks: BoundsChecks::Marked,
            rules: Vec::new(),
        }
    }
}

impl Context {
    /// The same in every process, and whatever the order of the primitives.
    pub fn digest(&self, universe: &Universe) -> Digest {
        let mut digester = Digester::new("context");
        for terms in [&self.primitives[..], &self.not_primitives[..], self.method_table.as_slice()] {
            let mut digests: Vec<_> = terms.iter().map(|&term| universe.digest(term)).collect();
            digests.sort_unstable();
            digests.dedup();
            digester.number(digests.len() as u64);
            digests.into_iter().for_each(|digest| _ = digester.digest(digest));
        }
        let limits = [self.max_methods, self.max_union_split, self.max_splat, self.inline_cost];
        for number in limits.into_iter().chain([self.inlining.into(), self.bounds_checks as u32]) {
            digester.number(number.into());
        }
        for rule in &self.rules {
            rule.pattern.digest_into(universe, &mut digester);
            rule.template.digest_into(universe, &mut digester);
        }
        digester.finish()
    }

    /// Whether some call with this signature is a primitive. Entries that overlap without one containing the other
    /// leave the call a primitive.
    pub(crate) fn may_be_primitive(&self, universe: &Universe, signature: Term) -> bool {
        self.primitives.iter().any(|&primitive| {
            let calls = universe.intersect(signature, primitive);
            let excludes = |&exclusion: &Term| {
                universe.is_subtype(exclusion, primitive)
                    && (universe.is_subtype(calls, exclusion) || universe.is_subtype(signature, exclusion))
            };
            calls != Term::BOTTOM && !self.not_primitives.iter().any(excludes)
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ContextId(u32);

#[derive(Default)]
pub(crate) struct Contexts(Interner<Digest, Context>);

impl Contexts {
    pub fn intern(&self, universe: &Universe, context: &Context) -> ContextId {
        ContextId(self.0.intern(context.digest(universe), |_| context.clone()))
    }

    #[inline]
    pub fn get(&self, id: ContextId) -> &Context {
        &self.0.get(id.0).1
    }

    /// The context that differs from the default one only in what it makes of calls: primitives, overlays and rules.
    pub fn with_default_limits(&self, universe: &Universe, id: ContextId) -> ContextId {
        let Context { primitives, not_primitives, method_table, bounds_checks, rules, .. } = self.get(id).clone();
        let context = Context { primitives, not_primitives, method_table, bounds_checks, rules, ..Context::default() };
        self.intern(universe, &context)
    }

    /// The context that describes native code, which has no overlays and no rules.
    pub fn native(&self, universe: &Universe, id: ContextId) -> ContextId {
        self.intern(universe, &Context { rules: Vec::new(), method_table: None, ..self.get(id).clone() })
    }
}
