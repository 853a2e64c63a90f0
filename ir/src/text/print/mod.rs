//! Printing. Exact text parses back to what was printed. Brief text is for people and leaves out namespaces.

/// Appends formatted text to a printer.
macro_rules! put {
    ($printer:expr, $($format:tt)+) => {
        write!($printer.out, $($format)+).expect("writing to a string succeeds")
    };
}

mod body;
mod module;
mod terms;

pub use body::{Listing, print_instruction, print_operand};
use module::ExactNames;
pub use module::print_module;

use super::lexer::{Name, RESERVED, is_identifier as identifier, is_operator};
use crate::{Term, Universe};

struct Printer<'a> {
    universe: &'a Universe,
    /// What names will mean to the parser, if the text is to be exact.
    exact: Option<&'a ExactNames<'a>>,
    namespace: Term,
    /// The type variables in scope, outermost first.
    variables: Vec<Name>,
    out: String,
}

impl<'a> Printer<'a> {
    fn brief(universe: &'a Universe) -> Self {
        Self { universe, exact: None, namespace: Term::MAIN, variables: Vec::new(), out: String::new() }
    }

    fn text(&mut self, text: &str) {
        self.out.push_str(text);
    }

    /// Returns what `write` writes, in place of keeping it.
    fn written(&mut self, write: impl FnOnce(&mut Self)) -> String {
        let start = self.out.len();
        write(self);
        self.out.split_off(start)
    }

    fn list<T>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = T>,
        close: &str,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.text(open);
        for (index, item) in items.into_iter().enumerate() {
            self.text(if index > 0 { ", " } else { "" });
            write(self, item);
        }
        self.text(close);
    }

    fn name(&mut self, name: Name) {
        let text = self.universe.as_symbol(name.symbol).unwrap_or_default();
        let reserved = self.exact.is_some() && RESERVED.contains(&text);
        if !reserved && (identifier(text) || name.primes == 0 && is_operator(text)) {
            self.text(text);
        } else {
            self.quoted("var", text.as_bytes());
        }
        self.out.extend((0..name.primes).map(|_| '\''));
    }

    fn symbol_name(&mut self, symbol: Term) {
        self.name(Name { symbol, primes: 0 });
    }

    fn is_shadowed(&self, symbol: Term) -> bool {
        self.variables.iter().any(|name| name.symbol == symbol)
    }
}
