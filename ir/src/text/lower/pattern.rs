//! Statements as a pattern. A value that no statement defines is a hole, and the last statement is the root.

use rustc_hash::FxHashMap;

use super::{Lowering, names::Source};
use crate::{
    Builtin, Hole, HoleKind, Intrinsic, Meaning, Node, Op, Part, Pattern, Term,
    text::{
        report::{Position, Result, fault},
        syntax::{Action, Expr, Form, Statement},
    },
    verify::{Role, Shape},
};

const WILDCARD: &str = "%_";

/// Matching and filling take time in proportion to the parts.
const MOST_PARTS: usize = 4096;

struct Builder<'l, 'a> {
    lowering: &'l mut Lowering<'a>,
    pattern: Pattern,
    named: FxHashMap<&'a str, u32>,
}

impl<'a> Lowering<'a> {
    /// There must be a statement.
    pub(in crate::text) fn pattern(&mut self, statements: &'a [Statement<'a>]) -> Result<Pattern> {
        let mut builder = Builder { lowering: self, pattern: Pattern::default(), named: FxHashMap::default() };
        let roots = statements.iter().map(|it| builder.statement(it)).collect::<Result<Vec<_>>>()?;
        let parts = &builder.pattern.parts;
        let mut used = vec![false; parts.len()];
        used[roots[roots.len() - 1] as usize] = true;
        for (at, part) in parts.iter().enumerate().rev() {
            if let (Part::Instruction { operands, .. }, true) = (part, used[at]) {
                operands.iter().for_each(|&operand| used[operand as usize] = true);
            }
        }
        match roots.iter().zip(statements).find(|(root, _)| !used[**root as usize]) {
            Some((_, statement)) => fault(statement.position, "the last statement does not use this one"),
            None => Ok(builder.pattern),
        }
    }

    /// What a name means in compiled code, which holds constants in place of their names. An intrinsic needs no path.
    fn named_part(&mut self, expr: &'a Expr<'a>) -> Result<Part> {
        match (self.resolve(expr), &expr.form) {
            (Ok((global, Source::Scope(Meaning::Variable(_)))), _) => Ok(Part::Global(global)),
            (Err(_), Form::Name(name)) if let Some(intrinsic) = Intrinsic::from_name(self.text(name.symbol)) => {
                Ok(Part::Constant(self.universe.intern(Node::Intrinsic(intrinsic))))
            }
            _ => self.constant(expr).map(Part::Constant),
        }
    }
}

impl<'a> Builder<'_, 'a> {
    fn add(&mut self, part: Part, position: Position) -> Result<u32> {
        if self.pattern.parts.len() >= MOST_PARTS {
            return fault(position, format!("a pattern may have at most {MOST_PARTS} parts"));
        }
        self.pattern.parts.push(part);
        Ok(self.pattern.parts.len() as u32 - 1)
    }

    fn statement(&mut self, statement: &'a Statement<'a>) -> Result<u32> {
        let position = statement.position;
        let root = match &statement.action {
            _ if !statement.attributes.is_empty() => return fault(position, "a pattern has no attributes"),
            Action::Evaluate(expr) => self.expression(expr, HoleKind::Value)?,
            Action::Instruction(op, operands) => self.instruction(*op, Vec::new(), operands, position)?,
            _ => return fault(position, "a pattern has only instructions"),
        };
        let (name, annotation) = match statement.target.as_ref().map(|target| &target.form) {
            None => return Ok(root),
            Some(&Form::Value(name)) => (name, None),
            Some(Form::Typed(Some(name), ty)) => (*name, Some(self.lowering.ty(ty)?)),
            Some(_) => return fault(position, "a pattern has no slots"),
        };
        match (&mut self.pattern.parts[root as usize], annotation) {
            (Part::Instruction { ty, .. }, _) => *ty = annotation.unwrap_or(*ty),
            _ => return fault(position, "only an instruction can be named"),
        }
        if name != WILDCARD && self.named.insert(name, root).is_some() {
            return fault(position, format!("`{name}` is already in use"));
        }
        Ok(root)
    }

    fn instruction(
        &mut self,
        op: Op,
        mut operands: Vec<u32>,
        mut written: &'a [Expr<'a>],
        at: Position,
    ) -> Result<u32> {
        let is_rest = |expr: &Expr| matches!(&expr.form, Form::Splat(it) if matches!(it.form, Form::Value(WILDCARD)));
        let open = written.last().is_some_and(is_rest);
        written = &written[..written.len() - usize::from(open)];
        let mut roles = Shape::of(op).roles().skip(operands.len());
        for expr in written {
            operands.push(match roles.next() {
                Some(Role::Block) => self.add(Part::Wildcard, expr.position)?,
                _ => self.expression(expr, HoleKind::Value)?,
            });
        }
        self.add(Part::Instruction { op, ty: Term::ANY, operands, open }, at)
    }

    /// `kind` is what a hole with no type stands for here.
    fn expression(&mut self, expr: &'a Expr<'a>, kind: HoleKind) -> Result<u32> {
        let position = expr.position;
        crate::recurse(|| match &expr.form {
            Form::Value(name) => self.hole(name, kind, position),
            Form::Typed(Some(name), ty) => {
                self.lowering.ty(ty).and_then(|ty| self.hole(name, HoleKind::Typed(ty), position))
            }
            Form::Call(callee, arguments) => {
                let callee = self.expression(callee, HoleKind::Callee)?;
                self.instruction(Op::Call, vec![callee], arguments, position)
            }
            Form::Tuple(elements) => self.builtin(Builtin::Tuple, elements, position),
            Form::TypeOf(value) if is_code(value) => {
                self.builtin(Builtin::TypeOf, std::slice::from_ref(value), position)
            }
            Form::Dot(value, field) if is_code(value) => {
                let getfield = self.add(Part::Constant(Builtin::GetField.term()), position)?;
                let value = self.expression(value, HoleKind::Value)?;
                let operands = vec![getfield, value, self.add(Part::Constant(*field), position)?];
                self.instruction(Op::Call, operands, &[], position)
            }
            Form::Splat(_) => fault(position, "only `%_...` can be splatted, as the last operand"),
            Form::Slot(_) => fault(position, "a pattern has no slots"),
            Form::Name(_) | Form::Dot(..) => self.lowering.named_part(expr).and_then(|part| self.add(part, position)),
            _ => self.lowering.constant(expr).and_then(|value| self.add(Part::Constant(value), position)),
        })
    }

    fn builtin(&mut self, builtin: Builtin, arguments: &'a [Expr<'a>], position: Position) -> Result<u32> {
        let callee = self.add(Part::Constant(builtin.term()), position)?;
        self.instruction(Op::Call, vec![callee], arguments, position)
    }

    fn hole(&mut self, name: &'a str, kind: HoleKind, position: Position) -> Result<u32> {
        let is_typed = matches!(kind, HoleKind::Typed(_));
        match self.named.get(name) {
            Some(_) if is_typed => fault(position, format!("give the type of `{name}` where it first appears")),
            Some(&part) => Ok(part),
            None if name == WILDCARD && is_typed => fault(position, "a hole with a type needs a name"),
            None if name == WILDCARD => self.add(Part::Wildcard, position),
            None => {
                let part = self.add(Part::Hole(self.pattern.holes.len() as u32), position)?;
                self.pattern.holes.push(Hole { name: name["%".len()..].to_owned(), kind });
                self.named.insert(name, part);
                Ok(part)
            }
        }
    }
}

fn is_code(mut expr: &Expr) -> bool {
    while let Form::Dot(inner, _) = &expr.form {
        expr = inner;
    }
    matches!(expr.form, Form::Value(_) | Form::Typed(..) | Form::Call(..))
}
