//! Bodies, alone or as part of a module. Callers owe them verified.

use std::{fmt::Write, sync::atomic::AtomicBool};

use rustc_hash::FxHashMap;

use super::{LONGEST_QUOTE, OutputBudget, OutputError, Printer};
use crate::{
    Body, Flags, Instruction, Node, Op, Operand, Origin, Term, TypeName, Universe,
    text::{
        attributes::FLAGS,
        lexer::{Name, is_identifier},
    },
};

/// The column at which a listing's comments start, unless the statement is longer.
const COMMENT_COLUMN: usize = 64;

/// A compiled method instance, for people to read.
pub struct Listing<'a> {
    /// A `Node::Instance`.
    pub instance: Term,
    /// One for each of the method's arguments, the function first.
    pub argument_types: &'a [Term],
    pub return_type: Term,
    pub effects: Flags,
    pub body: Option<&'a Body>,
}

impl Listing<'_> {
    /// `locate` gives the comment on each statement, or an empty string for none.
    pub fn print(&self, universe: &Universe, locate: &dyn Fn(Origin) -> String) -> String {
        let never = AtomicBool::new(false);
        self.print_within(universe, locate, &OutputBudget::new(usize::MAX, &never)).expect("there is no limit")
    }

    /// The same, for code from outside.
    pub fn print_within(
        &self,
        universe: &Universe,
        locate: &dyn Fn(Origin) -> String,
        budget: &OutputBudget,
    ) -> Result<String, OutputError> {
        budget.check(self.least_length(universe))?;
        let mut printer =
            Printer { room: budget.left(), cancelled: Some(budget.cancelled), ..Printer::brief(universe) };
        printer.flags(self.effects);
        printer.end_attributes();
        printer.text("function ");
        let (callee, arguments) = self.argument_types.split_first().unwrap_or((&Term::ANY, &[]));
        printer.callee(*callee);
        printer.list("(", (1..).zip(arguments), ")::", |printer, (index, &ty): (u32, _)| {
            put!(printer, "%arg{index}::");
            printer.term(ty);
        });
        printer.term(self.return_type);
        printer.text("\n");
        if let Node::Instance { method, .. } = universe[self.instance]
            && let Node::Method { signature, .. } = universe[method]
        {
            universe.unwrap(signature).0.iter().for_each(|variable| printer.bind(variable.name));
        }
        self.body.into_iter().for_each(|body| printer.body(body, locate));
        printer.text("end\n");
        budget.spend(if printer.has_stopped { usize::MAX } else { printer.out.len() })?;
        Ok(printer.out)
    }

    /// A lower bound on the length of the text, so that most listings which are far too long are never begun.
    fn least_length(&self, universe: &Universe) -> usize {
        let (instructions, operands) = self.body.map_or_default(|it| (it.instructions(), it.all_operands()));
        let types = instructions.iter().filter(|it| it.op.has_value()).map(|it| it.ty);
        let constants =
            operands.iter().filter_map(|it| if let Operand::Constant(term) = it { Some(*term) } else { None });
        let mut known = FxHashMap::default();
        let lengths = types.chain(constants).chain([self.return_type]).map(|it| least_length(universe, it, &mut known));
        lengths.fold(0, usize::saturating_add)
    }
}

/// Looks at each part once, however often it occurs.
fn least_length(universe: &Universe, term: Term, known: &mut FxHashMap<Term, usize>) -> usize {
    let (own, parts): (_, &[Term]) = match &universe[term] {
        Node::String(bytes) => return bytes.len(),
        Node::Symbol(name) => return name.len(),
        Node::Data { name, parameters } if term != Term::TUPLE => {
            (least_length(universe, universe.head(*name).name, known), parameters)
        }
        Node::Union(members) => (0, members),
        Node::Struct { fields, .. } => (0, fields),
        _ => return 0,
    };
    if parts.is_empty() {
        return own;
    }
    known.get(&term).copied().unwrap_or_else(|| {
        let lengths = parts.iter().map(|&part| crate::recurse(|| least_length(universe, part, known)));
        let length = lengths.fold(own + 2 * parts.len(), usize::saturating_add);
        *known.entry(term).or_insert(length)
    })
}

/// One instruction as a [`Listing`] shows it, if it is at `index`, but cut short at [`LONGEST_QUOTE`] bytes. It must use
/// no slot.
pub fn print_instruction(universe: &Universe, index: u32, instruction: Instruction, operands: &[Operand]) -> String {
    Printer::quote(universe, LONGEST_QUOTE, |printer| printer.statement(index, instruction, operands, &[]))
}

/// One operand, likewise. It must be no slot.
pub fn print_operand(universe: &Universe, operand: Operand) -> String {
    Printer::quote(universe, LONGEST_QUOTE, |printer| printer.operand(operand, &[]))
}

impl Printer<'_> {
    pub(super) fn flags(&mut self, flags: Flags) {
        FLAGS.iter().filter(|(_, flag)| flags.contains(*flag)).for_each(|(name, _)| put!(self, "@{name} "));
    }

    /// Ends the line of attributes, if there are any.
    pub(super) fn end_attributes(&mut self) {
        if self.out.ends_with(' ') {
            self.out.pop();
            self.text("\n");
        }
    }

    /// The method's static parameters must be in scope.
    pub(super) fn body(&mut self, body: &Body, comment: &dyn Fn(Origin) -> String) {
        let mut seen = FxHashMap::default();
        let name = |&symbol| Name { symbol, primes: *seen.entry(symbol).and_modify(|count| *count += 1).or_insert(0) };
        let slots: Vec<Name> = body.slots.iter().map(name).collect();
        if !slots.is_empty() {
            self.list("    local ", slots.iter().copied(), "\n", Self::slot);
        }
        for site in body.sites.iter().filter(|_| self.exact.is_some()).collect::<Vec<_>>() {
            put!(self, "    @at({}, {}) inlined ", site.call.site, site.call.statement);
            self.term(site.callee);
            self.text("\n");
        }
        for block in 0..body.block_count() {
            if body.block_count() > 1 {
                self.operand(Operand::Block(block), &slots);
                self.text(":\n");
            }
            for index in body.block(block) {
                if self.must_stop() {
                    return;
                }
                let line = self.written(|printer| {
                    printer.statement(index, *body.instruction(index), body.operands(index), &slots)
                });
                match comment(body.instruction(index).origin).as_str() {
                    "" => put!(self, "    {line}\n"),
                    comment => put!(self, "    {line:COMMENT_COLUMN$} # {comment}\n"),
                }
            }
        }
    }

    fn statement(&mut self, index: u32, instruction: Instruction, operands: &[Operand], slots: &[Name]) {
        let (op, exact) = (instruction.op, self.exact.is_some());
        let typed = if exact { instruction.ty != Term::ANY } else { op.has_value() };
        if typed || op.has_value() || matches!(op, Op::Enter | Op::Upsilon) {
            self.operand(Operand::Result(index), slots);
            if typed {
                self.text("::");
                self.closed_term(instruction.ty);
            }
            self.text(" = ");
        }
        let shown = if exact { Flags::all() } else { Flags::INBOUNDS | Flags::NOINLINE | Flags::GUARANTEED };
        self.flags(instruction.flags & shown);
        if exact && instruction.origin != (Origin { site: 0, statement: index + 1 }) {
            put!(self, "@at({}, {}) ", instruction.origin.site, instruction.origin.statement);
        }
        if op != Op::Call {
            put!(self, "{}{}", op.name(), if operands.is_empty() { "" } else { " " });
        }
        match (op, operands) {
            (Op::Invoke, &[Operand::Constant(instance), ref call @ ..]) => {
                self.call(call, slots);
                self.text(" as ");
                self.instance(instance);
            }
            (Op::Call | Op::New | Op::SplatNew | Op::Opaque | Op::PartialApply, _) => self.call(operands, slots),
            (Op::Phi, _) => self.list("", operands.as_chunks().0, "", |printer, &[block, value]| {
                printer.operand(block, slots);
                printer.text(" => ");
                printer.operand(value, slots);
            }),
            _ => self.list("", operands, "", |printer, &operand| printer.operand(operand, slots)),
        }
    }

    fn call(&mut self, operands: &[Operand], slots: &[Name]) {
        let callee = self.written(|printer| printer.operand(operands[0], slots));
        if callee.starts_with("const ") || callee.starts_with("global ") {
            put!(self, "({callee})");
        } else {
            self.text(&callee);
        }
        self.list("(", &operands[1..], ")", |printer, &operand| printer.operand(operand, slots));
    }

    fn slot(&mut self, name: Name) {
        self.text("$");
        match self.universe.as_symbol(name.symbol).unwrap_or_default() {
            text if is_identifier(text) => self.text(text),
            text => self.quoted("var", text.as_bytes()),
        }
        self.out.extend((0..name.primes).map(|_| '\''));
    }

    fn operand(&mut self, operand: Operand, slots: &[Name]) {
        match operand {
            Operand::Result(index) => put!(self, "%{}", index + 1),
            Operand::Argument(0) => self.text("%self"),
            Operand::Argument(index) => put!(self, "%arg{index}"),
            Operand::Constant(term) => {
                let text = self.written(|printer| printer.closed_term(term));
                let literal = match self.universe[term] {
                    Node::Bits { .. } => !text.ends_with(')'),
                    Node::Struct { ty, .. } => self.universe.name_of(ty) == Some(TypeName::NOTHING_TYPE),
                    ref node => matches!(node, Node::Symbol(_) | Node::String(_)),
                };
                put!(self, "{}{text}", if literal || self.exact.is_none() { "" } else { "const " });
            }
            Operand::Slot(index) => self.slot(slots[index as usize]),
            Operand::Global(global) => {
                let Node::Global { namespace, name } = self.universe[global] else { return self.term(global) };
                if self.exact.is_some_and(|names| !names.is_known(namespace, name)) {
                    self.text("global ");
                } else if self.exact.is_some() && namespace == self.namespace && !self.is_shadowed(name) {
                    return self.symbol_name(name);
                }
                self.qualified(namespace, name);
            }
            Operand::Static(index) => match self.variables.get(index as usize) {
                Some(&name) => self.name(name),
                None => put!(self, "_{}", index + 1),
            },
            Operand::Block(0) => self.text("entry"),
            Operand::Block(block) => put!(self, "b{block}"),
        }
    }
}
