//! Statements as a verified body. Each nested expression becomes an instruction, and each instruction is a statement
//! of its own in origins and positions.

use rustc_hash::FxHashMap;

use super::Lowering;
use crate::{
    Body, Builtin, Flags, Instruction, Op, Operand, Origin, Site, Source, Term,
    text::{
        lexer::Name,
        report::{Position, Result, fault},
        syntax::{Action, Attribute, Expr, Form, Statement},
    },
    verify,
    verify::{Role, Shape},
};

/// An operand, or a name that may be defined further down.
#[derive(Clone, Copy)]
enum Pending<'a> {
    Ready(Operand),
    Value(Position, &'a str),
    Label(Position, Term),
}

struct Builder<'l, 'a> {
    lowering: &'l mut Lowering<'a>,
    code: Vec<(Instruction, Vec<Pending<'a>>)>,
    positions: Vec<Position>,
    values: FxHashMap<&'a str, Operand>,
    labels: FxHashMap<Term, u32>,
    /// The block that the next instruction goes into.
    block: u32,
    /// Whether that block has begun: it is the entry or has a label.
    open: bool,
    /// Each slot's name, and its first use if nothing declares or assigns it.
    slots: Vec<(Name, Option<Position>)>,
    slot_names: FxHashMap<Name, usize>,
    sites: Vec<Site>,
}

impl<'a> Lowering<'a> {
    /// The method's static parameters must be the variables in scope.
    pub(super) fn body(
        &mut self,
        position: Position,
        arguments: &[(Position, Option<&'a str>)],
        statements: &'a [Statement<'a>],
    ) -> Result<Source> {
        let (universe, static_parameters) = (self.universe, self.variables.len() as u32);
        let (code, positions, values, labels, slots, slot_names, sites) = Default::default();
        let mut builder =
            Builder { lowering: self, code, positions, values, labels, block: 0, open: true, slots, slot_names, sites };
        for (index, &(position, name)) in (0..).zip(arguments) {
            name.map_or(Ok(()), |name| builder.define(name, Operand::Argument(index), position))?;
        }
        statements.iter().try_for_each(|statement| builder.statement(statement))?;
        if builder.open && builder.at_block_start() && !builder.code.is_empty() {
            return fault(statements[statements.len() - 1].position, "the last block has no instructions");
        }
        builder.labels.entry(universe.symbol("entry")).or_insert(0);
        let source = builder.finish()?;
        match verify(universe, &source.body, arguments.len() as u32, static_parameters) {
            Ok(()) => Ok(source),
            Err(error) => fault(error.instruction.map_or(position, |at| source.positions[at as usize]), error.message),
        }
    }
}

impl<'a> Builder<'_, 'a> {
    fn at_block_start(&self) -> bool {
        self.code.last().is_none_or(|(last, _)| last.op.is_terminator())
    }

    fn emit(&mut self, op: Op, operands: Vec<Pending<'a>>, position: Position) -> Result<usize> {
        if !self.open {
            return fault(position, "the block has ended, so this needs a label before it");
        }
        self.code.push((Instruction::new(op, Origin { site: 0, statement: self.code.len() as u32 + 1 }), operands));
        self.positions.push(position);
        if op.is_terminator() {
            (self.block, self.open) = (self.block + 1, false);
        }
        Ok(self.code.len() - 1)
    }

    fn define(&mut self, name: &'a str, operand: Operand, position: Position) -> Result<()> {
        match self.values.insert(name, operand) {
            Some(_) => fault(position, format!("`{name}` is already defined; use a slot for a value that changes")),
            None => Ok(()),
        }
    }

    fn slot(&mut self, name: Name, read_at: Option<Position>) -> Pending<'a> {
        let index = *self.slot_names.entry(name).or_insert_with(|| {
            self.slots.push((name, read_at));
            self.slots.len() - 1
        });
        self.slots[index].1 = read_at.and(self.slots[index].1);
        Pending::Ready(Operand::Slot(index as u32))
    }

    fn statement(&mut self, statement: &'a Statement<'a>) -> Result<()> {
        let position = statement.position;
        let (flags, origin) = marks(&statement.attributes)?;
        let store = match statement.target {
            Some(Expr { form: Form::Slot(name), .. }) => Some(self.slot(name, None)),
            _ => None,
        };
        let index = match &statement.action {
            &Action::Label(name) => return self.label(name, position),
            Action::Locals(names) => return Ok(names.iter().for_each(|&name| _ = self.slot(name, None))),
            Action::Inlined(callee) => {
                self.sites.push(Site { call: origin.unwrap_or_default(), callee: self.lowering.term(callee)? });
                return Ok(());
            }
            Action::Instruction(op, operands) => self.instruction(*op, operands, position)?,
            Action::Evaluate(expr) => match (self.computation(expr)?, store) {
                (Some(index), _) => index,
                (None, Some(slot)) => {
                    let value = self.atom(expr)?;
                    self.emit(Op::Store, vec![slot, value], position)?
                }
                (None, None) => self.instruction(Op::Copy, std::slice::from_ref(expr), position)?,
            },
        };
        let result = Operand::Result(index as u32);
        let instruction = &mut self.code[index].0;
        (instruction.flags, instruction.origin) = (flags, origin.unwrap_or(instruction.origin));
        match (statement.target.as_ref().map(|target| &target.form), store) {
            (_, Some(slot)) if instruction.op != Op::Store => {
                self.emit(Op::Store, vec![slot, Pending::Ready(result)], position).map(drop)
            }
            (Some(&Form::Value(name)), _) => self.define(name, result, position),
            (Some(Form::Typed(Some(name), ty)), _) => {
                instruction.ty = self.lowering.ty(ty)?;
                self.define(name, result, position)
            }
            (Some(_), None) => fault(position, "only `%name`, `%name::Type` or `$name` can be assigned"),
            _ => Ok(()),
        }
    }

    /// A block that runs into a label jumps to it.
    fn label(&mut self, name: Term, position: Position) -> Result<()> {
        if self.open && !(self.code.is_empty() && self.labels.is_empty()) {
            self.emit(Op::Goto, vec![Pending::Label(position, name)], position)?;
        }
        self.open = true;
        match self.labels.insert(name, self.block) {
            Some(_) => fault(position, format!("the label `{}` is already defined", self.lowering.text(name))),
            None => Ok(()),
        }
    }

    fn instruction(&mut self, op: Op, written: &'a [Expr<'a>], position: Position) -> Result<usize> {
        let (mut roles, mut operands) = (Shape::of(op).roles(), Vec::new());
        for expr in written {
            operands.push(match (roles.next(), &expr.form) {
                (Some(Role::Block), Form::Name(name)) => Pending::Label(expr.position, name.symbol),
                (Some(Role::Slot), &Form::Slot(name)) => self.slot(name, None),
                (Some(Role::Incoming), _) => self.atom(expr)?,
                _ => self.operand(expr)?,
            });
        }
        self.emit(op, operands, position)
    }

    fn operand(&mut self, expr: &'a Expr<'a>) -> Result<Pending<'a>> {
        match crate::recurse(|| self.computation(expr))? {
            Some(index) => Ok(Pending::Ready(Operand::Result(index as u32))),
            None => self.atom(expr),
        }
    }

    /// An operand that needs no instruction.
    fn atom(&mut self, expr: &'a Expr<'a>) -> Result<Pending<'a>> {
        let lowering = &mut *self.lowering;
        Ok(Pending::Ready(match &expr.form {
            Form::Value(name) => return Ok(Pending::Value(expr.position, name)),
            &Form::Slot(name) => return Ok(self.slot(name, Some(expr.position))),
            Form::Name(name) if let Some(index) = lowering.variables.iter().rposition(|it| it == name) => {
                Operand::Static(index as u32)
            }
            Form::Name(_) | Form::Dot(..) => Operand::Global(lowering.resolve(expr)?.0),
            Form::Global(path) => {
                let (namespace, name) = lowering.spelled(path)?;
                Operand::Global(lowering.universe.global(namespace, name))
            }
            Form::Call(..) => return fault(expr.position, "a phi cannot make a call; write `const` before a constant"),
            _ => Operand::Constant(lowering.term(expr)?),
        }))
    }

    /// Emits the call that works out `expr`, if it takes one, and returns its index.
    fn computation(&mut self, expr: &'a Expr<'a>) -> Result<Option<usize>> {
        let constant = |term| Pending::Ready(Operand::Constant(term));
        let builtin = |builtin: Builtin| constant(builtin.term());
        let (mut operands, arguments) = match &expr.form {
            Form::Call(callee, arguments) => (vec![self.operand(callee)?], &arguments[..]),
            Form::Tuple(elements) => (vec![builtin(Builtin::Tuple)], &elements[..]),
            Form::TypeOf(value) => (vec![builtin(Builtin::TypeOf)], std::slice::from_ref(&**value)),
            _ if !self.varies(expr) => return Ok(None),
            Form::Dot(value, field) => {
                (vec![builtin(Builtin::GetField), self.operand(value)?, constant(*field)], &[][..])
            }
            Form::Apply(head, parameters) => (vec![builtin(Builtin::ApplyType), self.operand(head)?], &parameters[..]),
            Form::Union(members) => (vec![builtin(Builtin::ApplyType), constant(Term::UNION)], &members[..]),
            _ => return Ok(None),
        };
        let splats = arguments.iter().any(|argument| matches!(argument.form, Form::Splat(_)));
        if splats {
            let iterate = self.lowering.universe.global(Term::BASE, self.lowering.universe.symbol("iterate"));
            operands.splice(..0, [builtin(Builtin::ApplyIterate), Pending::Ready(Operand::Global(iterate))]);
        }
        for argument in arguments {
            operands.push(match &argument.form {
                Form::Splat(inner) => self.operand(inner)?,
                _ if splats => {
                    let wrapping = vec![builtin(Builtin::Tuple), self.operand(argument)?];
                    Pending::Ready(Operand::Result(self.emit(Op::Call, wrapping, argument.position)? as u32))
                }
                _ => self.operand(argument)?,
            });
        }
        self.emit(Op::Call, operands, expr.position).map(Some)
    }

    /// Whether a type or dotted name depends on something that is only known when the body runs.
    fn varies(&self, expr: &Expr) -> bool {
        crate::recurse(|| match &expr.form {
            Form::Value(_) | Form::Slot(_) | Form::Call(..) => true,
            Form::Name(name) => self.lowering.variables.contains(name),
            Form::Dot(namespace, _) if matches!(namespace.form, Form::Name(_)) => false,
            Form::Dot(inner, _) | Form::TypeOf(inner) => self.varies(inner),
            Form::Apply(head, parts) => self.varies(head) || parts.iter().any(|part| self.varies(part)),
            Form::Union(parts) | Form::Tuple(parts) => parts.iter().any(|part| self.varies(part)),
            _ => false,
        })
    }

    fn resolve(&self, pending: Pending) -> Result<Operand> {
        match pending {
            Pending::Ready(operand) => Ok(operand),
            Pending::Value(position, name) => match self.values.get(name) {
                Some(&operand) => Ok(operand),
                None => fault(position, format!("`{name}` is not defined")),
            },
            Pending::Label(position, name) => match self.labels.get(&name) {
                Some(&block) => Ok(Operand::Block(block)),
                None => fault(position, format!("there is no label `{}`", self.lowering.text(name))),
            },
        }
    }

    fn finish(self) -> Result<Source> {
        let mut body = Body::default();
        for (instruction, operands) in &self.code {
            body.push(*instruction, operands.iter().map(|&it| self.resolve(it)).collect::<Result<Vec<_>>>()?);
        }
        for (name, only_read) in self.slots {
            if let Some(position) = only_read {
                return fault(position, format!("`${}` is never assigned", self.lowering.text(name.symbol)));
            }
            body.slots.push(name.symbol);
        }
        body.sites = self.sites;
        Ok(Source { body, positions: self.positions })
    }
}

/// A statement's flags, and the origin that its `@at(site, statement)` gives.
fn marks(attributes: &[Attribute]) -> Result<(Flags, Option<Origin>)> {
    let (mut flags, mut origin) = (Flags::empty(), None);
    for attribute in attributes {
        if attribute.name == "at" {
            let [site, statement] = attribute.numbers(0, u32::MAX)?;
            origin = Some(Origin { site, statement });
        } else {
            flags |= attribute.flag()?;
        }
    }
    Ok((flags, origin))
}
