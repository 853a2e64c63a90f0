//! Random definitions, built without the parser, with awkward names and arbitrary bits.

use std::sync::Arc;

use fastrand::Rng;
use inferry_ir::{
    Binding, BindingKind, Body, Builtin, Definitions, Flags, Instruction, Intrinsic, Location, Method, MethodHead,
    Node, Op, Operand, Origin, Source, Term, TypeName, Universe, Variable,
};

use crate::world::World;

const NAMES: &[&str] = &[
    "T", "S", "Int64", "Core", "abs", "+", "<:", "end", "where", "in", "of", "as", "true", "Union", "typeof", "const",
    "new", "return", "local", "module", "var", "entry", "", "a b", "x'", "#1", "\"", "λ", "1", "\0\n", "=", "a.b", "-",
];

const PRIMITIVES: &[Term] =
    &[Term::INT8, Term::INT64, Term::INT128, Term::UINT16, Term::CHAR, Term::FLOAT16, Term::FLOAT32, Term::FLOAT64];

struct Generator<'u> {
    universe: &'u Universe,
    random: Rng,
}

pub fn module(world: &World, seed: u64) -> Definitions {
    let universe = &world.universe;
    let mut generator = Generator { universe, random: Rng::with_seed(seed) };
    let mut definitions = world.accept("f(%a, %b...) = 1\ncompile f()");
    let template = definitions.methods[0].head.clone();
    definitions.methods.extend((0..3).map(|_| Arc::new(generator.method(&template))));
    for _ in 0..3 {
        let (global, value) = (generator.global(), generator.value(3));
        if definitions.bindings.iter().all(|binding| binding.global != global) {
            definitions.bindings.push(Binding {
                global,
                kind: BindingKind::Constant(value),
                exported: generator.random.bool(),
            });
        }
    }
    definitions
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn several<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.u32(..4)).map(|_| make(self)).collect()
    }

    fn symbol(&mut self) -> Term {
        self.universe.symbol(self.pick(NAMES))
    }

    fn namespace(&mut self) -> Term {
        let (parent, name) = (self.pick(&[None, Some(Term::BASE)]), self.symbol());
        self.pick(&[Term::MAIN, Term::MAIN, Term::CORE, self.universe.intern(Node::Namespace { parent, name })])
    }

    fn global(&mut self) -> Term {
        self.universe.global(self.namespace(), self.symbol())
    }

    fn flags(&mut self) -> Flags {
        Flags::from_bits_truncate(self.random.u16(..) & self.random.u16(..))
    }

    fn variable(&mut self, depth: u32, variables: u32) -> Variable {
        let (lower, upper) = (self.ty(depth, variables), self.ty(depth, variables));
        Variable {
            name: self.symbol(),
            lower: self.pick(&[lower, Term::BOTTOM]),
            upper: self.pick(&[upper, Term::ANY]),
        }
    }

    /// A type that may mention the innermost `variables` variables.
    fn ty(&mut self, depth: u32, variables: u32) -> Term {
        let universe = self.universe;
        match self.random.u32(..if depth == 0 { 3 } else { 8 }) {
            0 if variables > 0 => universe.intern(Node::Bound(self.random.u32(..variables))),
            0 | 1 => self.pick(&[Term::ANY, Term::INT64, Term::UNION, Term::TUPLE, Term::TYPE, Term::NOTHING_TYPE]),
            2 => universe.wrapper(self.pick(&TypeName::built_in().collect::<Vec<_>>())),
            3 => universe.data(TypeName::PAIR, &[self.ty(depth - 1, variables), self.bits()]),
            4 => universe.union(&[self.ty(depth - 1, variables), self.ty(depth - 1, variables)]),
            5 => {
                let mut elements = self.several(|it| it.ty(depth - 1, variables));
                elements.extend(self.random.bool().then(|| universe.vararg(self.ty(depth - 1, variables))));
                universe.tuple_type(&elements)
            }
            _ => universe.quantify(self.variable(depth - 1, variables), self.ty(depth - 1, variables + 1)),
        }
    }

    fn bits(&mut self) -> Term {
        let ty = self.pick(PRIMITIVES);
        self.universe.bits(ty, self.random.u128(..) >> (128 - self.universe.primitive_width(ty).unwrap()))
    }

    fn value(&mut self, depth: u32) -> Term {
        let universe = self.universe;
        match self.random.u32(..if depth == 0 { 8 } else { 12 }) {
            0 => self.bits(),
            1 => self.symbol(),
            2 => universe.intern(Node::String(self.several(|it| it.random.u8(..)).into())),
            3 => self.pick(Builtin::ALL).term(),
            4 => universe.intern(Node::Intrinsic(self.pick(Intrinsic::ALL))),
            5 => self.namespace(),
            6 => self.global(),
            7 => self.ty(depth, 0),
            8 => universe.tuple(&self.several(|it| it.bits())),
            9 => universe.svec(&self.several(|it| it.value(depth - 1))),
            10 => universe.intern(Node::Object {
                ty: Term::EXPR,
                holder: self.value(depth - 1),
                fields: [self.symbol()][..].into(),
            }),
            _ => universe
                .intern(Node::Syntax { head: self.symbol(), arguments: self.several(|it| it.value(depth - 1)).into() }),
        }
    }

    fn method(&mut self, template: &MethodHead) -> Method {
        let universe = self.universe;
        let variables = [self.variable(1, 0), self.variable(1, 1)];
        let constructed = universe.singleton_type(self.ty(1, 2));
        let callee = [constructed, self.ty(1, 2), universe.type_of(self.pick(Builtin::ALL).term())];
        let tuple = universe.tuple_type(&[self.pick(&callee), self.ty(2, 2), universe.vararg(self.ty(1, 2))]);
        let signature =
            variables.into_iter().rfold(tuple, |body, variable| universe.intern(Node::Where { variable, body }));
        let head = MethodHead {
            key: universe.intern(Node::Method { table: self.random.bool().then(|| self.value(1)), signature }),
            name: self.symbol(),
            namespace: self.namespace(),
            flags: self.flags(),
            unspecialized: self.random.u32(..),
            called: self.random.u32(..4),
            ..template.clone()
        };
        Method::new(head, Location::default(), Some(Source { body: self.body(), positions: Vec::new() }))
    }

    fn body(&mut self) -> Body {
        let mut body = Body::default();
        body.slots = (0..3).map(|_| self.symbol()).collect();
        let count = self.random.u32(..6);
        for index in 0..=count {
            let op = if index == count { Op::Return } else { self.pick(&[Op::Call, Op::New, Op::Copy, Op::Pi]) };
            let mut operands = vec![self.operand(index)];
            if matches!(op, Op::Call | Op::New) {
                operands.extend(self.several(|it| it.operand(index)));
            }
            let origin = Origin { site: 0, statement: self.random.u32(..4) };
            body.push(Instruction { op, flags: self.flags(), ty: self.ty(2, 0), origin }, operands);
        }
        body
    }

    fn operand(&mut self, index: u32) -> Operand {
        match self.random.u32(..7) {
            0 if index > 0 => Operand::Result(self.random.u32(..index)),
            1 => Operand::Argument(self.random.u32(..3)),
            2 => Operand::Slot(self.random.u32(..3)),
            3 => Operand::Global(self.global()),
            4 => Operand::Static(self.random.u32(..2)),
            _ => Operand::Constant(self.value(2)),
        }
    }
}
