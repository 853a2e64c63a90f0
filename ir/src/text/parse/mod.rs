//! From tokens to the syntax tree, by recursive descent. Keywords count only where they can, so `copy(%x)` is a
//! call while `copy %x` is an instruction.

mod expressions;
mod items;

use super::{
    lexer::{Kind, Token, tokenize},
    report::{Position, Result, fault},
    syntax::{Expr, Item, Statement},
};
use crate::{Term, Universe};

pub(super) fn module<'t>(universe: &Universe, text: &'t str) -> Result<Vec<Item<'t>>> {
    Parser::new(universe, text)?.items()
}

pub(super) fn expression<'t>(universe: &Universe, text: &'t str) -> Result<Expr<'t>> {
    let mut parser = Parser::new(universe, text)?;
    parser.skip_newlines();
    let expression = parser.expression()?;
    parser.skip_newlines();
    if parser.peek().kind == Kind::End { Ok(expression) } else { parser.expected("nothing more") }
}

/// `SIDES` lists of statements, with `=>` between them.
pub(super) fn sides<'t, const SIDES: usize>(universe: &Universe, text: &'t str) -> Result<[Vec<Statement<'t>>; SIDES]> {
    let (mut parser, mut sides) = (Parser::new(universe, text)?, [const { Vec::new() }; SIDES]);
    for (index, side) in sides.iter_mut().enumerate() {
        if index > 0 {
            parser.expect("=>")?;
        }
        parser.skip_newlines();
        while side.is_empty() || !parser.at_line_end() {
            side.push(parser.statement()?);
            parser.skip_newlines();
        }
    }
    if parser.peek().kind == Kind::End { Ok(sides) } else { parser.expected("nothing more") }
}

struct Parser<'u, 't> {
    universe: &'u Universe,
    tokens: Vec<Token<'t>>,
    next: usize,
    /// How deep the expression being read is.
    depth: u32,
}

impl<'u, 't> Parser<'u, 't> {
    fn new(universe: &'u Universe, text: &'t str) -> Result<Self> {
        Ok(Self { universe, tokens: tokenize(text)?, next: 0, depth: 0 })
    }

    fn ahead(&self, by: usize) -> Token<'t> {
        self.tokens[(self.next + by).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token<'t> {
        self.ahead(0)
    }

    fn position(&self) -> Position {
        self.peek().position
    }

    fn advance(&mut self) -> Token<'t> {
        let token = self.peek();
        self.next += 1;
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    /// Takes a mark only if no space comes before it.
    fn eat_adjacent(&mut self, text: &str) -> bool {
        self.peek().adjacent && self.eat(text)
    }

    /// The next token, unless a bracket or dot right after it shows it to be a name and no keyword.
    fn keyword(&self) -> &'t str {
        let after = self.ahead(1);
        if after.adjacent && matches!(after.text, "(" | "{" | ".") { "" } else { self.peek().text }
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let token = self.peek();
        match token.kind {
            Kind::End => fault(token.position, format!("expected {what}, but the text ends")),
            Kind::Newline => fault(token.position, format!("expected {what}, but the line ends")),
            _ => fault(token.position, format!("expected {what}, found `{}`", token.text)),
        }
    }

    fn at_line_end(&self) -> bool {
        matches!(self.peek().kind, Kind::Newline | Kind::End) || matches!(self.peek().text, "end" | "=>")
    }

    fn line_end(&mut self) -> Result<()> {
        if self.at_line_end() { Ok(()) } else { self.expected("the end of the line") }
    }

    fn skip_newlines(&mut self) {
        while self.peek().kind == Kind::Newline {
            self.next += 1;
        }
    }

    /// A name with no primes.
    fn symbol(&mut self) -> Result<Term> {
        if !self.peek().is_name() || self.peek().text.ends_with('\'') {
            return self.expected("a name");
        }
        Ok(self.advance().name(self.universe)?.symbol)
    }

    /// Items with commas between them, up to and including `close`.
    fn delimited<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.peek().text != close {
                return self.expected(&format!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }

    /// Items with commas between them, if the line has any.
    fn listed<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut more = !self.at_line_end();
        while more {
            items.push(item(self)?);
            more = self.eat(",");
        }
        Ok(items)
    }
}
