//! Expressions. Operators have no precedence, so one that is written between its operands stands alone.

use super::Parser;
use crate::{
    Node, Term,
    text::{
        lexer::{Kind, Name, Token, quoted_symbol, unescape},
        report::{Result, fault},
        syntax::{Expr, Form, Number, Parameter},
    },
};

/// Times the limit on nesting, this is enough for the text of any term, and little enough to drop a tree without
/// running out of stack.
const LEVELS_PER_TERM: u32 = 4;

impl<'t> Parser<'_, 't> {
    /// Runs `parse`, which may call [`Self::deepen`], and restores the depth after it.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let parsed = crate::recurse(|| parse(self));
        self.depth = depth;
        parsed
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > LEVELS_PER_TERM * self.universe.max_nesting {
            fault(self.position(), "this expression is nested too deeply")
        } else {
            Ok(())
        }
    }

    pub(super) fn expression(&mut self) -> Result<Expr<'t>> {
        let position = self.position();
        let mut inner = self.postfix()?;
        if self.peek().kind == Kind::Operator {
            let operator = self.advance();
            let callee = Expr { position: operator.position, form: Form::Name(operator.name(self.universe)?) };
            inner = Expr { position, form: Form::Call(callee.into(), vec![inner, self.postfix()?]) };
            if self.peek().kind == Kind::Operator {
                return fault(self.position(), "operators have no precedence: add parentheses");
            }
        }
        // A later clause is further out.
        let mut clauses = Vec::new();
        while self.eat("where") {
            clauses.push(if self.eat("{") { self.delimited("}", Self::parameter)? } else { vec![self.parameter()?] });
        }
        if !clauses.is_empty() {
            inner = Expr { position, form: Form::Where(inner.into(), clauses.into_iter().rev().flatten().collect()) };
        }
        Ok(inner)
    }

    /// `signature`, perhaps `in table`.
    pub(super) fn method_key(&mut self) -> Result<Expr<'t>> {
        let (position, signature) = (self.position(), self.expression()?);
        Ok(if self.eat("in") {
            Expr { position, form: Form::Overlay(signature.into(), self.postfix()?.into()) }
        } else {
            signature
        })
    }

    /// `signature`, perhaps `of method`.
    pub(super) fn instance(&mut self) -> Result<Expr<'t>> {
        let (position, signature) = (self.position(), self.method_key()?);
        Ok(if self.eat("of") {
            Expr { position, form: Form::Of(signature.into(), self.method_key()?.into()) }
        } else {
            signature
        })
    }

    pub(super) fn parameter(&mut self) -> Result<Parameter<'t>> {
        let (mut name, mut lower, mut upper) = (self.postfix()?, None, None);
        if self.eat(">:") {
            lower = Some(self.postfix()?);
        } else if self.eat("<:") {
            let second = self.postfix()?;
            upper = Some(if self.eat("<:") {
                lower = Some(std::mem::replace(&mut name, second));
                self.postfix()?
            } else {
                second
            });
        }
        match name {
            Expr { position, form: Form::Name(name) } => Ok(Parameter { position, name, lower, upper }),
            Expr { position, .. } => fault(position, "expected the name of a type variable"),
        }
    }

    /// An expression between parentheses, where it may have a type or be splatted.
    pub(super) fn argument(&mut self) -> Result<Expr<'t>> {
        let position = self.position();
        let name = (self.peek().kind == Kind::Value && self.ahead(1).text == "::").then(|| self.advance().text);
        let argument = match self.eat("::") {
            true => Expr { position, form: Form::Typed(name, self.expression()?.into()) },
            false => self.expression()?,
        };
        Ok(if self.eat("...") { Expr { position, form: Form::Splat(argument.into()) } } else { argument })
    }

    fn type_argument(&mut self) -> Result<Expr<'t>> {
        let position = self.position();
        if self.eat("<:") {
            Ok(Expr { position, form: Form::Below(self.postfix()?.into()) })
        } else {
            self.expression()
        }
    }

    pub(super) fn postfix(&mut self) -> Result<Expr<'t>> {
        self.nested(|parser| {
            let mut inner = parser.primary()?;
            loop {
                let position = inner.position;
                let form = if parser.eat_adjacent("(") {
                    Form::Call(inner.into(), parser.delimited(")", Self::argument)?)
                } else if parser.eat_adjacent("{") {
                    Form::Apply(inner.into(), parser.delimited("}", Self::type_argument)?)
                } else if parser.eat_adjacent(".") {
                    Form::Dot(inner.into(), parser.symbol()?)
                } else {
                    return Ok(inner);
                };
                inner = Expr { position, form };
                parser.deepen()?;
            }
        })
    }

    fn primary(&mut self) -> Result<Expr<'t>> {
        let token @ Token { position, text, .. } = self.advance();
        let form = match (token.kind, text) {
            (Kind::Word, "true" | "false") => Form::Literal(Term::bool(text == "true")),
            (Kind::Word, "nothing") => Form::Literal(Term::NOTHING),
            (Kind::Word, "Vararg") => Form::Literal(Term::VARARG),
            (Kind::Word, "const") => Form::Constant(self.postfix()?.into()),
            (Kind::Word, "global") => Form::Global(self.postfix()?.into()),
            (Kind::Word, "Union") if self.eat_adjacent("{") => Form::Union(self.delimited("}", Self::expression)?),
            (Kind::Word, "typeof") if self.eat_adjacent("(") => {
                let value = self.expression()?;
                self.expect(")")?;
                Form::TypeOf(value.into())
            }
            _ if token.is_name() && text != "end" => Form::Name(token.name(self.universe)?),
            (Kind::Value, _) => Form::Value(text),
            (Kind::Integer, _) => Form::Number(Number::Decimal(text)),
            (Kind::Hexadecimal, _) => Form::Number(Number::Hexadecimal(&text["0x".len()..])),
            (Kind::Float, _) => Form::Literal(self.float(token)?),
            (Kind::String, _) => Form::Literal(self.universe.intern(Node::String(unescape(text, position)?.into()))),
            (Kind::Character, _) => {
                // A `Char` holds its UTF-8 bytes from the top down.
                let bytes = text[1..text.len() - 1].bytes().chain([0; 3]).take(4);
                Form::Literal(self.universe.bits(Term::CHAR, bytes.fold(0, |bits, byte| bits << 8 | u128::from(byte))))
            }
            (_, ":") if self.peek().kind == Kind::String => {
                Form::Literal(quoted_symbol(self.universe, self.advance().text, position)?)
            }
            (_, ":") => Form::Literal(self.symbol()?),
            (_, "$") => Form::Slot(self.slot_name()?),
            (_, "@") if self.peek().kind == Kind::Word => {
                let name = self.advance().text;
                Form::Special(
                    name,
                    if self.eat_adjacent("(") { self.delimited(")", Self::instance)? } else { Vec::new() },
                )
            }
            (_, "(") => {
                let mut elements = self.delimited(")", Self::argument)?;
                let lone = elements.len() == 1 && self.tokens[self.next - 2].text != ",";
                match elements.pop_if(|_| lone) {
                    Some(inner) => return Ok(inner),
                    None => Form::Tuple(elements),
                }
            }
            _ => {
                self.next -= 1;
                return self.expected("an expression");
            }
        };
        Ok(Expr { position, form })
    }

    /// What follows a `$`.
    pub(super) fn slot_name(&mut self) -> Result<Name> {
        if self.peek().is_name() { self.advance().name(self.universe) } else { self.expected("the name of a slot") }
    }

    fn float(&self, token: Token) -> Result<Term> {
        let (ty, bits) = if token.text.contains('f') {
            let value = token.text.replace('f', "e").parse().ok().filter(|value: &f32| value.is_finite());
            (Term::FLOAT32, value.map(|value| value.to_bits().into()))
        } else {
            let value = token.text.parse().ok().filter(|value: &f64| value.is_finite());
            (Term::FLOAT64, value.map(|value| value.to_bits().into()))
        };
        bits.map_or_else(|| fault(token.position, "this number is too large"), |bits| Ok(self.universe.bits(ty, bits)))
    }
}
