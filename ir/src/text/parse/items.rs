//! Definitions, and the statements of bodies.

use super::Parser;
use crate::{
    Node, Op, Stage, Term, TypeKind,
    text::{
        lexer::Kind,
        report::{Result, fault},
        syntax::{Action, Attribute, Expr, FieldItem, Form, Item, ItemKind, Statement, TypeItem},
    },
};

impl<'t> Parser<'_, 't> {
    pub(super) fn items(&mut self) -> Result<Vec<Item<'t>>> {
        let (mut items, mut namespace) = (Vec::new(), Term::MAIN);
        loop {
            self.skip_newlines();
            if self.peek().kind == Kind::End {
                return Ok(items);
            }
            if self.keyword() == "module" && self.eat("module") {
                namespace = self.namespace()?;
            } else {
                let attributes = self.attributes()?;
                items.push(Item { position: self.position(), namespace, attributes, kind: self.item()? });
            }
            self.line_end()?;
        }
    }

    fn attributes(&mut self) -> Result<Vec<Attribute<'t>>> {
        let mut attributes = Vec::new();
        while self.peek().text == "@" && self.ahead(1).kind == Kind::Word {
            let (position, name) = (self.advance().position, self.advance().text);
            let arguments = if self.eat_adjacent("(") { self.delimited(")", Self::expression)? } else { Vec::new() };
            attributes.push(Attribute { position, name, arguments });
            self.skip_newlines();
        }
        Ok(attributes)
    }

    fn namespace(&mut self) -> Result<Term> {
        let mut parent = None;
        loop {
            let (position, name) = (self.position(), self.symbol()?);
            let namespace = self.universe.intern_checked(Node::Namespace { parent, name }, Stage::Final);
            let namespace = namespace.map_err(|cause| cause.at(position))?;
            if !self.eat_adjacent(".") {
                return Ok(namespace);
            }
            parent = Some(namespace);
        }
    }

    fn item(&mut self) -> Result<ItemKind<'t>> {
        let keyword = self.keyword();
        self.next += 1;
        Ok(match keyword {
            "using" => ItemKind::Using(self.listed(Self::namespace)?),
            "export" => ItemKind::Export(self.listed(|parser| Ok((parser.position(), parser.symbol()?)))?),
            "abstract" => self.expect("type").and_then(|()| self.type_item(TypeKind::Abstract))?,
            "primitive" => self.expect("type").and_then(|()| self.type_item(TypeKind::Primitive(0)))?,
            "mutable" => self.expect("struct").and_then(|()| self.type_item(TypeKind::Mutable))?,
            "struct" => self.type_item(TypeKind::Struct)?,
            "const" => ItemKind::Constant(self.symbol()?, self.expect("=").and_then(|()| self.expression())?),
            "global" => ItemKind::Variable(self.symbol()?, self.annotation()?),
            "import" => self.import()?,
            "unbind" => ItemKind::Unbind(self.symbol()?),
            "delete" => ItemKind::Delete(self.method_key()?),
            "outranks" => ItemKind::Outranks(self.method_key()?, self.expect(",").and_then(|()| self.method_key())?),
            "compile" => ItemKind::Compile(self.expression()?),
            "function" if self.ahead(1).text == "end" => {
                let name = self.symbol()?;
                self.next += 1;
                ItemKind::Function(name)
            }
            "function" => ItemKind::Method(self.expression()?, self.block(Self::statement)?),
            _ => {
                self.next -= 1;
                self.short_method()?
            }
        })
    }

    /// `head = expression`
    fn short_method(&mut self) -> Result<ItemKind<'t>> {
        if !self.keyword().is_empty() && self.peek().text != "(" {
            return self.expected("a definition");
        }
        let head = self.expression()?;
        self.expect("=")?;
        self.skip_newlines();
        let (position, result) = (self.position(), "%");
        let value = |form| Expr { position, form };
        let statement = |target, action| Statement { position, attributes: Vec::new(), target, action };
        let returning = |result| statement(None, Action::Instruction(Op::Return, vec![result]));
        let attributes = self.attributes()?;
        let statements = match self.action()? {
            Action::Evaluate(result) if attributes.is_empty() => vec![returning(result)],
            action => {
                let named = Statement { attributes, ..statement(Some(value(Form::Value(result))), action) };
                vec![named, returning(value(Form::Value(result)))]
            }
        };
        Ok(ItemKind::Method(head, statements))
    }

    /// `import Namespace.name`, or `import alias = Namespace.name`.
    fn import(&mut self) -> Result<ItemKind<'t>> {
        let alias = (self.ahead(1).text == "=").then(|| self.symbol()).transpose()?;
        self.next += usize::from(alias.is_some());
        let position = self.position();
        match self.universe[self.namespace()?] {
            Node::Namespace { parent: Some(parent), name } => Ok(ItemKind::Import(alias.unwrap_or(name), parent, name)),
            _ => fault(position, "expected a name with its namespace, such as `Base.abs`"),
        }
    }

    fn annotation(&mut self) -> Result<Option<Expr<'t>>> {
        self.eat("::").then(|| self.expression()).transpose()
    }

    /// Lines up to and including an `end`.
    fn block<T>(&mut self, mut line: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut lines = Vec::new();
        loop {
            self.skip_newlines();
            if self.peek().kind == Kind::End || self.peek().text == "end" {
                return self.expect("end").map(|()| lines);
            }
            lines.push(line(self)?);
        }
    }

    fn type_item(&mut self, mut kind: TypeKind) -> Result<ItemKind<'t>> {
        let name = self.symbol()?;
        let parameters = if self.eat_adjacent("{") { self.delimited("}", Self::parameter)? } else { Vec::new() };
        let supertype = self.eat("<:").then(|| self.postfix()).transpose()?;
        if let TypeKind::Primitive(bits) = &mut kind {
            *bits = self.peek().text.parse().or_else(|_| self.expected("the size in bits"))?;
            self.next += 1;
        }
        Ok(ItemKind::Type(TypeItem { name, kind, parameters, supertype, fields: self.block(Self::field)? }))
    }

    fn field(&mut self) -> Result<FieldItem<'t>> {
        let atomic = self.eat("@");
        if atomic {
            self.expect("atomic")?;
        }
        let constant = self.eat("const");
        let field = FieldItem { name: self.symbol()?, ty: self.annotation()?, constant, atomic };
        self.line_end().map(|()| field)
    }

    pub(super) fn statement(&mut self) -> Result<Statement<'t>> {
        let position = self.position();
        if self.peek().kind == Kind::Word && self.ahead(1).text == ":" && self.ahead(1).adjacent {
            let action = Action::Label(self.symbol()?);
            self.next += 1;
            return Ok(Statement { position, attributes: Vec::new(), target: None, action });
        }
        let mut attributes = self.attributes()?;
        let target = match (self.peek().kind, self.ahead(1).text) {
            (Kind::Value, "=" | "::") => Some(self.argument()?),
            _ if self.peek().text == "$" && self.ahead(2).text == "=" => Some(self.postfix()?),
            _ => None,
        };
        if target.is_some() {
            self.expect("=")?;
            attributes.extend(self.attributes()?);
        }
        let action = match self.keyword() {
            "local" if target.is_none() && self.eat("local") => {
                Action::Locals(self.listed(|parser| parser.expect("$").and_then(|()| parser.slot_name()))?)
            }
            "inlined" if target.is_none() && self.eat("inlined") => Action::Inlined(self.expression()?),
            _ => self.action()?,
        };
        self.line_end().map(|()| Statement { position, attributes, target, action })
    }

    fn action(&mut self) -> Result<Action<'t>> {
        let op = Op::from_name(self.keyword()).filter(|op| Op::PORTABLE.contains(op));
        let Some(op) = op else { return self.expression().map(Action::Evaluate) };
        self.next += 1;
        let mut operands = Vec::new();
        match op {
            Op::Call => return self.expression().map(Action::Evaluate),
            Op::Invoke | Op::New | Op::SplatNew | Op::Opaque | Op::PartialApply => {
                let call = self.postfix()?;
                let Form::Call(callee, arguments) = call.form else { return self.expected("`(`") };
                if op == Op::Invoke {
                    self.expect("as")?;
                    let (position, instance) = (self.position(), self.instance()?);
                    let term = Expr { position, form: Form::Special("instance", vec![instance]) };
                    operands.push(Expr { position, form: Form::Constant(term.into()) });
                }
                operands.extend([*callee].into_iter().chain(arguments));
            }
            Op::Phi => {
                let edge = |parser: &mut Self| {
                    Ok([parser.postfix()?, parser.expect("=>").and_then(|()| parser.expression())?])
                };
                operands.extend(self.listed(edge)?.into_iter().flatten());
            }
            _ => operands = self.listed(Self::expression)?,
        }
        Ok(Action::Instruction(op, operands))
    }
}
