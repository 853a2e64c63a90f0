//! A value with all that it is computed from: walking it, comparing it and replacing it.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{Body, Editor, Instruction, Op, Operand, Term};

#[derive(Clone, Copy)]
pub struct Expression<'a> {
    pub body: &'a Body,
    pub value: Operand,
}

impl<'a> Expression<'a> {
    /// The value, then each operand's expression from left to right. A value that is used twice is met once, so the
    /// walk ends in a loop too. It does no more work than its caller asks for.
    pub fn preorder(self) -> impl Iterator<Item = Operand> + 'a {
        let (mut pending, mut seen) = (vec![self.value], FxHashSet::default());
        std::iter::from_fn(move || {
            let next = std::iter::from_fn(|| pending.pop()).find(|&value| seen.insert(value))?;
            if let Operand::Result(index) = next {
                pending.extend(self.body.operands(index).iter().rev().filter(|it| !matches!(it, Operand::Block(_))));
            }
            Some(next)
        })
    }

    pub fn any(self, test: impl FnMut(Operand) -> bool) -> bool {
        self.preorder().any(test)
    }

    pub fn all(self, test: impl FnMut(Operand) -> bool) -> bool {
        self.preorder().all(test)
    }

    /// Whether both apply the same instructions to the same arguments and constants, whatever their values are called
    /// and wherever they stand. Loops are equal if no walk round them finds a difference.
    pub fn equals(self, other: Expression) -> bool {
        let (mut pending, mut assumed) = (vec![(self.value, other.value)], FxHashSet::default());
        while let Some(pair) = pending.pop() {
            match pair {
                (Operand::Result(a), Operand::Result(b)) if assumed.insert((a, b)) => {
                    if label(self.body, a) != label(other.body, b) {
                        return false;
                    }
                    pending.extend(self.body.operands(a).iter().copied().zip(other.body.operands(b).iter().copied()));
                }
                (Operand::Result(_), Operand::Result(_)) => {}
                (a, b) if a != b => return false,
                _ => {}
            }
        }
        true
    }
}

/// What there is to an instruction besides its operands. Its type is only a finding, except in a `Pi`.
fn label(body: &Body, index: u32) -> (Op, Term, usize) {
    let Instruction { op, ty, .. } = *body.instruction(index);
    (op, if op == Op::Pi { ty } else { Term::ANY }, body.operands(index).len())
}

/// `body` with `new` in place of each use of an expression that equals `old`. `new` must be available at all of them,
/// and its own operands are left as they are. What is no longer used stays, since it may have effects.
pub fn substitute(body: &Body, old: Operand, new: Operand) -> Body {
    let expression = |value| Expression { body, value };
    let inside_new: FxHashSet<_> = expression(new).preorder().collect();
    let (mut editor, mut verdicts) = (Editor::load(body), FxHashMap::default());
    for index in (0..body.instructions().len() as u32).filter(|&it| !inside_new.contains(&Operand::Result(it))) {
        for (position, &operand) in body.operands(index).iter().enumerate() {
            if *verdicts.entry(operand).or_insert_with(|| expression(operand).equals(expression(old))) {
                editor.set_operand(index + 1, position, Editor::loaded(new));
            }
        }
    }
    let blocks = editor.prune();
    editor.finish(&blocks)
}

/// Numbers values so that two with one number are certain to be the same when the code runs. Each is numbered once.
#[derive(Default)]
pub(super) struct Numbering {
    known: FxHashMap<u32, Operand>,
    first: FxHashMap<(Op, SmallVec<Operand, 4>), u32>,
}

impl Numbering {
    /// The number is the first such value. `is_pure` says which instructions depend on their operands alone.
    pub(super) fn of(&mut self, body: &Body, is_pure: &dyn Fn(u32) -> bool, value: Operand) -> Operand {
        let value @ Operand::Result(index) = origin(body, value) else { return origin(body, value) };
        if let Some(&number) = self.known.get(&index) {
            return number;
        }
        self.known.insert(index, value);
        let op = body.instruction(index).op;
        if !matches!(op, Op::Call | Op::Invoke | Op::New) || !is_pure(index) {
            return value;
        }
        let operands = crate::recurse(|| body.operands(index).iter().map(|&it| self.of(body, is_pure, it)).collect());
        let number = Operand::Result(*self.first.entry((op, operands)).or_insert(index));
        self.known.insert(index, number);
        number
    }
}

/// The value that `value` is another name for. Only code that cannot run has longer chains than are followed.
pub(super) fn origin(body: &Body, value: Operand) -> Operand {
    let renamed = |value: &Operand| match *value {
        Operand::Result(index) if matches!(body.instruction(index).op, Op::Pi | Op::Copy) => {
            Some(body.operands(index)[0]).filter(|it| !matches!(it, Operand::Global(_) | Operand::Slot(_)))
        }
        _ => None,
    };
    std::iter::successors(Some(value), renamed).take(256).last().unwrap_or(value)
}
