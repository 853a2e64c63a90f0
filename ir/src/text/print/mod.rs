//! Printing. Exact text parses back to what was printed. Brief text is for people and leaves out namespaces.

/// Appends formatted text to a printer.
macro_rules! put {
    ($printer:expr, $($format:tt)+) => {
        write!($printer.out, $($format)+).expect("writing to a string succeeds")
    };
}

mod body;
mod budget;
mod module;
mod terms;

use std::sync::atomic::{AtomicBool, Ordering};

pub use body::{Listing, print_instruction, print_operand};
pub use budget::{LONGEST_QUOTE, OutputBudget, OutputError, abridge};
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
    /// Once `out` is longer than this, or `cancelled` is set, terms are left out. The caller must then discard the rest.
    room: usize,
    cancelled: Option<&'a AtomicBool>,
    has_stopped: bool,
}

impl<'a> Printer<'a> {
    fn brief(universe: &'a Universe) -> Self {
        let (variables, out, namespace) = (Vec::new(), String::new(), Term::MAIN);
        Self { universe, exact: None, namespace, variables, out, room: usize::MAX, cancelled: None, has_stopped: false }
    }

    /// What `write` writes, or about its first `room` bytes and `...`. The time that it takes is bounded likewise.
    fn quote(universe: &'a Universe, room: usize, write: impl FnOnce(&mut Self)) -> String {
        let mut printer = Self { room, ..Self::brief(universe) };
        write(&mut printer);
        if printer.must_stop() {
            printer.out.truncate(printer.out.floor_char_boundary(room));
            printer.text("...");
        }
        printer.out
    }

    fn must_stop(&mut self) -> bool {
        self.has_stopped |= self.out.len() > self.room || self.cancelled.is_some_and(|it| it.load(Ordering::Relaxed));
        self.has_stopped
    }

    /// How much of a long name or string is enough to fill the room.
    fn enough(&self) -> usize {
        self.room.saturating_sub(self.out.len()).saturating_add(1)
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
            if self.must_stop() {
                return;
            }
            self.text(if index > 0 { ", " } else { "" });
            write(self, item);
        }
        self.text(close);
    }

    fn name(&mut self, name: Name) {
        let text = self.universe.as_symbol(name.symbol).unwrap_or_default();
        let text = &text[..text.ceil_char_boundary(self.enough())];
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
