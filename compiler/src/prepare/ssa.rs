//! Replaces a body's slots by SSA values.
//!
//! A read looks backwards for the stores that reach it and makes phis on the way, so only live variables get any.
//! Whether a slot is defined is a second, boolean variable, made only for slots that need it. A handler sees the
//! slots that its region assigns through `PhiC` and `Upsilon`.

use inferry_ir::{Body, Editor, Flags, Instruction, Op, Operand, Origin, Term};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::regions;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variable {
    slot: u32,
    /// Whether the slot is defined, rather than its value.
    definedness: bool,
}

/// A use of a slot: by the instruction at `index` of the source, in `block`.
struct Read {
    block: u32,
    index: u32,
    position: usize,
    slot: u32,
}

struct Converter<'b> {
    source: &'b Body,
    editor: Editor,
    predecessors: Vec<SmallVec<u32, 2>>,
    enclosing: Vec<Option<u32>>,
    /// For each slot, the indices of its `Store`s and `Clear`s, in order.
    writes: Vec<SmallVec<u32, 2>>,
    at_entry: FxHashMap<(u32, Variable), Operand>,
    /// The phis made here, of both kinds.
    phis: Vec<u32>,
}

/// `Editor::load` numbers the instructions from 1, then the labels of the blocks after the first.
fn id(index: u32) -> u32 {
    index + 1
}

pub(super) fn convert(source: &Body) -> Body {
    let mut converter = Converter {
        source,
        editor: Editor::load(source),
        predecessors: Vec::new(),
        enclosing: Vec::new(),
        writes: vec![SmallVec::new(); source.slots.len()],
        at_entry: FxHashMap::default(),
        phis: Vec::new(),
    };
    if !source.slots.is_empty() {
        converter.replace_slots();
    }
    let mut editor = converter.editor;
    for (index, instruction) in (0..).zip(source.instructions()) {
        let is_alias = |operand: Operand| !matches!(operand, Operand::Global(_) | Operand::Static(_));
        let is_live = editor.is_live(id(index));
        match (instruction.op, editor.operands(id(index))) {
            (Op::Store | Op::Clear, _) => editor.erase(id(index)),
            (Op::Copy, &[value]) if is_alias(value) && is_live => editor.replace(id(index), value),
            _ => {}
        }
    }
    editor.slots.clear();
    let blocks = editor.prune();
    editor.remove_unused(|it| matches!(it.op, Op::Phi | Op::PhiC | Op::Upsilon));
    editor.finish(&blocks)
}

impl Converter<'_> {
    fn replace_slots(&mut self) {
        let source = self.source;
        self.enclosing = regions::enclosing(source);
        self.predecessors = vec![SmallVec::new(); source.block_count() as usize];
        let (mut reads, mut pending) = (Vec::new(), vec![0]);
        while let Some(block) = pending.pop() {
            for successor in source.successors(block) {
                let predecessors = &mut self.predecessors[successor as usize];
                if predecessors.is_empty() {
                    pending.push(successor);
                }
                if predecessors.last() != Some(&block) {
                    predecessors.push(block);
                }
            }
        }
        for block in (0..source.block_count()).filter(|&it| it == 0 || !self.predecessors[it as usize].is_empty()) {
            for index in source.block(block) {
                let op = source.instruction(index).op;
                let mut reader = (block, index);
                for (position, &operand) in source.operands(index).iter().enumerate() {
                    match operand {
                        Operand::Slot(slot) if position == 0 && matches!(op, Op::Store | Op::Clear) => {
                            self.writes[slot as usize].push(index);
                        }
                        Operand::Slot(slot) => {
                            reads.push((index, Read { block: reader.0, index: reader.1, position, slot }))
                        }
                        Operand::Block(from) if op == Op::Phi => reader = (from, source.block(from).end - 1),
                        _ => {}
                    }
                }
            }
        }
        // Each read and each stored value becomes a `Copy`, so that lookups can name them before they are settled.
        let mut copies = Vec::with_capacity(reads.len());
        for (user, read) in &reads {
            let is_copy = matches!(source.instruction(*user).op, Op::Copy | Op::IsDefined);
            let copy = if is_copy { id(*user) } else { self.insert(id(read.index), Op::Copy, read.index, &[]) };
            if !is_copy {
                self.editor.set_operand(id(*user), read.position, Operand::Result(copy));
            }
            copies.push(copy);
        }
        for &index in self.writes.clone().iter().flatten() {
            if let [_, value @ (Operand::Global(_) | Operand::Static(_))] = *source.operands(index) {
                let copy = self.insert(id(index), Op::Copy, index, &[value]);
                self.editor.set_operand(id(index), 1, Operand::Result(copy));
            }
        }
        let values: Vec<_> = reads.iter().map(|(_, it)| self.before(it.block, it.index, it.variable(false))).collect();
        let unsure = self.maybe_undefined();
        let mut settled = Vec::with_capacity(reads.len());
        for (((user, read), copy), mut value) in reads.iter().zip(copies).zip(values) {
            let is_unsure = match value {
                Operand::Result(phi) => unsure.contains(&phi),
                other => other == Operand::UNDEFINED,
            };
            let defined = if is_unsure {
                self.before(read.block, read.index, read.variable(true))
            } else {
                Operand::Constant(Term::TRUE)
            };
            if source.instruction(*user).op == Op::IsDefined {
                value = defined;
            } else if is_unsure {
                let name = Operand::Constant(source.slots[read.slot as usize]);
                self.insert(copy, Op::CheckDefined, read.index, &[name, defined]);
            }
            settled.push((copy, value));
        }
        settled.into_iter().for_each(|(copy, value)| self.editor.replace(copy, value));
        self.remove_trivial_phis();
    }

    fn insert(&mut self, before: u32, op: Op, like: u32, operands: &[Operand]) -> u32 {
        let instruction = Instruction::new(op, self.source.instruction(like).origin);
        self.editor.insert(before, instruction, operands.iter().copied())
    }

    /// What the `Store` or `Clear` at `index` makes of the variable.
    fn written(&mut self, index: u32, variable: Variable) -> Operand {
        match (self.editor.operands(id(index)).get(1), variable.definedness) {
            (value, true) => Operand::Constant(Term::bool(value.is_some())),
            (value, false) => value.copied().unwrap_or(Operand::UNDEFINED),
        }
    }

    /// The variable just before the instruction at `index`.
    fn before(&mut self, block: u32, index: u32, variable: Variable) -> Operand {
        let writes = &self.writes[variable.slot as usize];
        match writes[..writes.partition_point(|&write| write < index)].last() {
            Some(&write) if write >= self.source.block(block).start => self.written(write, variable),
            _ => inferry_ir::recurse(|| self.on_entry(block, variable)),
        }
    }

    fn on_exit(&mut self, block: u32, variable: Variable) -> Operand {
        self.before(block, self.source.block(block).end, variable)
    }

    fn on_entry(&mut self, block: u32, variable: Variable) -> Operand {
        if let Some(&value) = self.at_entry.get(&(block, variable)) {
            return value;
        }
        let predecessors = self.predecessors[block as usize].clone();
        let value = match predecessors[..] {
            [] if variable.definedness => Operand::Constant(Term::FALSE),
            [] => Operand::UNDEFINED,
            [only] => match self.writes_in_region(only, block, variable) {
                writes if writes.is_empty() => self.on_exit(only, variable),
                writes => return self.catch(only, block, variable, &writes),
            },
            _ => {
                let phi = self.new_phi(Op::Phi, block, variable);
                let mut edges = SmallVec::<Operand, 4>::new();
                for from in predecessors {
                    edges.extend([Operand::Block(id(self.source.block(from).end - 1)), self.on_exit(from, variable)]);
                }
                self.editor.set_operands(phi, edges);
                Operand::Result(phi)
            }
        };
        self.at_entry.insert((block, variable), value);
        value
    }

    fn new_phi(&mut self, op: Op, block: u32, variable: Variable) -> u32 {
        let label = self.source.instructions().len() as u32 + block;
        let instruction = Instruction { flags: Flags::TOTAL, ..Instruction::new(op, Origin::default()) };
        let phi = self.editor.insert(self.editor.next(label), instruction, []);
        self.at_entry.insert((block, variable), Operand::Result(phi));
        self.phis.push(phi);
        phi
    }

    /// If `block` is the handler of the region that `from` enters: the writes to the variable inside that region.
    fn writes_in_region(&self, from: u32, block: u32, variable: Variable) -> Vec<u32> {
        let enter = self.source.block(from).end - 1;
        if self.source.instruction(enter).op != Op::Enter || self.source.successors(from).nth(1) != Some(block) {
            return Vec::new();
        }
        let outwards = |&index: &u32| self.enclosing[index as usize];
        let inside = |write: &u32| std::iter::successors(outwards(write), outwards).any(|region| region == enter);
        self.writes[variable.slot as usize].iter().copied().filter(inside).collect()
    }

    fn catch(&mut self, from: u32, handler: u32, variable: Variable, writes: &[u32]) -> Operand {
        let phi = self.new_phi(Op::PhiC, handler, variable);
        let (enter, initial) = (self.source.block(from).end - 1, self.on_exit(from, variable));
        let mut upsilons = vec![Operand::Result(self.insert(id(enter), Op::Upsilon, enter, &[initial]))];
        for &write in writes {
            let value = self.written(write, variable);
            upsilons.push(Operand::Result(self.insert(id(write), Op::Upsilon, write, &[value])));
        }
        self.editor.set_operands(phi, upsilons);
        Operand::Result(phi)
    }

    /// The values that a phi made here may take.
    fn inputs(&mut self, phi: u32) -> SmallVec<Operand, 4> {
        let operands = SmallVec::<Operand, 8>::from(self.editor.operands(phi));
        if self.editor.instruction(phi).op == Op::Phi {
            return operands.into_iter().skip(1).step_by(2).collect();
        }
        let upsilons = operands.into_iter().filter_map(|it| if let Operand::Result(id) = it { Some(id) } else { None });
        upsilons.map(|upsilon| self.editor.operands(upsilon)[0]).collect()
    }

    /// For each value, the phis made here that take it.
    fn phi_users(&mut self) -> FxHashMap<Operand, SmallVec<u32, 2>> {
        let mut users = FxHashMap::<_, SmallVec<_, 2>>::default();
        for phi in self.phis.clone() {
            self.inputs(phi).into_iter().for_each(|input| users.entry(input).or_default().push(phi));
        }
        users
    }

    /// The phis that an undefined value reaches. It stops at a read, which would have thrown.
    fn maybe_undefined(&mut self) -> FxHashSet<u32> {
        let (users, mut unsure, mut pending) = (self.phi_users(), FxHashSet::default(), vec![Operand::UNDEFINED]);
        while let Some(value) = pending.pop() {
            let reached = users.get(&value).into_iter().flatten().filter(|&&phi| unsure.insert(phi));
            pending.extend(reached.map(|&phi| Operand::Result(phi)));
        }
        unsure
    }

    fn remove_trivial_phis(&mut self) {
        let (mut users, mut pending) = (self.phi_users(), self.phis.clone());
        while let Some(phi) = pending.pop() {
            if !self.editor.is_live(phi) || self.editor.instruction(phi).op != Op::Phi {
                continue;
            }
            let inputs = self.inputs(phi);
            let mut others = inputs.iter().filter(|&&input| input != Operand::Result(phi));
            let only = others.next().copied().unwrap_or(Operand::UNDEFINED);
            if others.all(|&input| input == only) {
                self.editor.replace(phi, only);
                let affected = users.remove(&Operand::Result(phi)).unwrap_or_default();
                pending.extend_from_slice(&affected);
                if matches!(only, Operand::Result(other) if self.editor.instruction(other).op == Op::Phi) {
                    users.entry(only).or_default().extend(affected);
                }
            }
        }
    }
}

impl Read {
    fn variable(&self, definedness: bool) -> Variable {
        Variable { slot: self.slot, definedness }
    }
}
