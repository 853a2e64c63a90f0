//! Terms and signatures, either exactly, so that they parse again, or briefly, for people.

use std::fmt::{self, Write};

use super::{LONGEST_QUOTE, Printer, identifier};
use crate::{Builtin, Node, Term, TypeKind, TypeName, Universe, Variable, text::lexer::Name};

impl Universe {
    /// The term as Julia would show it, without namespaces. It is cut short at the format's precision, or else at
    /// [`LONGEST_QUOTE`] bytes.
    pub fn display(&self, term: Term) -> impl fmt::Display {
        self.displayed(move |printer| printer.term(term))
    }

    /// A signature as a call, such as `norm(Float64, Float64)`. It is cut short likewise.
    pub fn display_signature(&self, signature: Term) -> impl fmt::Display {
        self.displayed(move |printer| printer.signature(signature))
    }

    fn displayed(&self, write: impl Fn(&mut Printer)) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let room = f.precision().map_or(LONGEST_QUOTE, |characters| characters * char::MAX_LEN_UTF8);
            f.pad(&Printer::quote(self, room, &write))
        })
    }

    /// The `f` of a function's type, which is named `#f` and has neither parameters nor fields.
    pub(crate) fn function_name(&self, name: TypeName) -> Option<&str> {
        let head = self.head(name);
        let plain = head.kind == TypeKind::Struct && head.arity == 0 && self.definition(name).fields.is_empty();
        self.as_symbol(head.name)?.strip_prefix('#').filter(|_| plain)
    }
}

impl Printer<'_> {
    pub(super) fn term(&mut self, term: Term) {
        if !self.must_stop() {
            crate::recurse(|| self.node(term));
        }
    }

    /// A term that a `where` or an argument list may follow.
    pub(super) fn closed_term(&mut self, term: Term) {
        if matches!(self.universe[term], Node::Where { .. }) && self.as_wrapper(term).is_none() {
            self.list("(", [term], ")", Self::term);
        } else {
            self.term(term);
        }
    }

    fn node(&mut self, term: Term) {
        let universe = self.universe;
        match universe[term] {
            Node::Bottom => self.text("Union{}"),
            Node::Undefined => self.text("@undefined"),
            Node::Data { name, ref parameters } => {
                if !self.function("typeof(", term, ")") {
                    self.type_name(name);
                }
                if !parameters.is_empty() && term != Term::TUPLE || term == Term::EMPTY_TUPLE_TYPE {
                    self.terms("{", parameters, "}");
                }
            }
            Node::Union(ref members) => self.terms("Union{", members, "}"),
            Node::Where { .. } => match self.as_wrapper(term) {
                Some(name) => self.type_name(name),
                None => self.quantified(term, Self::term),
            },
            Node::Bound(index) => match self.variables.iter().rev().nth(index as usize) {
                Some(&name) => self.name(name),
                None => put!(self, "_{}", index as usize - self.variables.len() + 1),
            },
            Node::Free { variable, .. } => self.symbol_name(variable.name),
            Node::Vararg { element: Term::UNDEFINED, .. } => self.text("Vararg"),
            Node::Vararg { element, count } => {
                self.list("Vararg{", [element].into_iter().chain(count), "}", Self::term)
            }
            Node::Bits { ty, bits: [low, high] } => self.bits(ty, u128::from(high) << 64 | u128::from(low)),
            Node::Struct { ty: Term::NOTHING_TYPE, .. } => self.text("nothing"),
            Node::Struct { ty, ref fields } if universe.name_of(ty) == Some(TypeName::TUPLE) && self.is_tuple(term) => {
                self.terms("(", fields, if fields.len() == 1 { ",)" } else { ")" });
            }
            Node::Struct { ty, ref fields } => {
                if !self.function("", ty, "") {
                    self.term(ty);
                    self.terms("(", fields, ")");
                }
            }
            Node::Symbol(ref name) if name.len() <= self.enough() && identifier(name) => put!(self, ":{name}"),
            Node::Symbol(ref name) => self.quoted(":", name.as_bytes()),
            Node::String(ref bytes) => self.quoted("", bytes),
            Node::Namespace { .. } => self.form("@module(", |printer| printer.path(term)),
            Node::Intrinsic(intrinsic) => {
                if !self.constant_name("", Term::CORE, universe.symbol(intrinsic.name()), term) {
                    put!(self, "@intrinsic(:{})", intrinsic.name());
                }
            }
            Node::Name(name) => self.list("@typename(", [name], ")", Self::type_name),
            Node::Object { ty, .. } if self.exact.is_none() => self.terms("@object(", &[ty], ")"),
            Node::Object { ty, holder, ref fields } => {
                self.terms("@object(", &[&[ty, holder], &fields[..]].concat(), ")")
            }
            Node::Global { namespace, name } => self.form("@global(", |printer| printer.qualified(namespace, name)),
            Node::Method { .. } => self.form("@method(", |printer| printer.method_key(term)),
            Node::Instance { .. } => self.form("@instance(", |printer| printer.instance(term)),
            Node::Syntax { head, ref arguments } => self.terms("@syntax(", &[&[head], &arguments[..]].concat(), ")"),
        }
    }

    pub(super) fn terms(&mut self, open: &str, terms: &[Term], close: &str) {
        self.list(open, terms.iter().copied(), close, Self::term);
    }

    /// Wraps what `inside` writes in a form such as `@module(…)`, which only exact text needs.
    fn form(&mut self, open: &str, inside: impl FnOnce(&mut Self)) {
        let (open, close) = if self.exact.is_some() { (open, ")") } else { ("", "") };
        self.text(open);
        inside(self);
        self.text(close);
    }

    fn is_tuple(&self, value: Term) -> bool {
        self.universe.as_fields(value).is_some_and(|fields| self.universe.tuple(fields) == value)
    }

    fn as_wrapper(&self, term: Term) -> Option<TypeName> {
        self.universe.name_of(term).filter(|&name| self.universe.wrapper(name) == term)
    }

    fn bits(&mut self, ty: Term, bits: u128) {
        let (double, single) = (f64::from_bits(bits as u64), f32::from_bits(bits as u32));
        let character =
            char::from_u32(bits as u32 >> 24).filter(|c| c.is_ascii_alphanumeric() && bits.is_multiple_of(1 << 24));
        let width = self.universe.primitive_width(ty).unwrap_or(128);
        let digits = width as usize / 4;
        match (ty, character) {
            (Term::BOOL, _) => put!(self, "{}", bits != 0),
            (Term::INT64, _) => put!(self, "{}", bits as i64),
            (Term::UINT8 | Term::UINT16 | Term::UINT32 | Term::UINT64 | Term::UINT128, _) => {
                put!(self, "0x{bits:0digits$x}")
            }
            (Term::FLOAT64, _) if double.is_finite() => put!(self, "{double:?}"),
            (Term::FLOAT64, _) if self.exact.is_none() => self.text(&double.to_string().replace("inf", "Inf")),
            (Term::FLOAT32, _) if single.is_finite() => {
                let decimal = format!("{single:?}");
                let (mantissa, exponent) = decimal.split_once('e').unwrap_or((&decimal, "0"));
                put!(self, "{mantissa}f{exponent}");
            }
            (Term::CHAR, Some(character)) => put!(self, "'{character}'"),
            (Term::INT8 | Term::INT16 | Term::INT32 | Term::INT128, _) => {
                self.term(ty);
                put!(self, "({})", (bits << (128 - width)) as i128 >> (128 - width));
            }
            _ => {
                self.term(ty);
                put!(self, "(0x{bits:0digits$x})");
            }
        }
    }

    pub(super) fn quoted(&mut self, prefix: &str, bytes: &[u8]) {
        put!(self, "{prefix}\"");
        for chunk in bytes[..bytes.len().min(self.enough())].utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' => put!(self, "\\{character}"),
                    '\n' => self.text("\\n"),
                    _ if character.is_control() => self.escaped(character.encode_utf8(&mut [0; 4]).as_bytes()),
                    _ => self.out.push(character),
                }
            }
            self.escaped(chunk.invalid());
        }
        self.text("\"");
    }

    fn escaped(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| put!(self, "\\x{byte:02x}"));
    }

    pub(super) fn path(&mut self, namespace: Term) {
        match self.universe[namespace] {
            Node::Namespace { parent: Some(parent), name } => crate::recurse(|| self.qualified(parent, name)),
            Node::Namespace { parent: None, name } => self.symbol_name(name),
            _ => self.term(namespace),
        }
    }

    pub(super) fn qualified(&mut self, namespace: Term, name: Term) {
        self.path(namespace);
        self.text(".");
        self.symbol_name(name);
    }

    /// Writes `prefix` and a global's name, unless that name would not be read back as `value`.
    fn constant_name(&mut self, prefix: &str, namespace: Term, name: Term, value: Term) -> bool {
        let short = self.exact.is_none_or(|names| names.means(self.namespace, name, value) && !self.is_shadowed(name));
        if short {
            self.text(prefix);
            self.symbol_name(name);
        } else if self.exact.is_some_and(|names| names.means(namespace, name, value)) {
            self.text(prefix);
            self.qualified(namespace, name);
        } else {
            return false;
        }
        true
    }

    /// Writes the name of the function whose type is `ty`, between `open` and `close`, if it has one.
    fn function(&mut self, open: &str, ty: Term, close: &str) -> bool {
        let universe = self.universe;
        let Node::Data { name, .. } = universe[ty] else { return false };
        let named = universe.function_name(name).zip(universe.sole_instance(ty)).is_some_and(|(function, value)| {
            self.constant_name(open, universe.head(name).namespace, universe.symbol(function), value)
        });
        self.text(if named { close } else { "" });
        named
    }

    fn type_name(&mut self, name: TypeName) {
        let head = *self.universe.head(name);
        if !self.constant_name("", head.namespace, head.name, self.universe.wrapper(name)) {
            self.text("@type(");
            self.qualified(head.namespace, head.name);
            if self.exact.is_some_and(|names| names.latest(head.namespace, head.name) != Some(name)) {
                put!(self, ", \"{}\"", self.universe.identity(name));
            }
            self.text(")");
        }
    }

    /// Brings a variable into scope, with enough primes to tell it from the others.
    pub(super) fn bind(&mut self, symbol: Term) {
        let primes = self.variables.iter().filter(|name| name.symbol == symbol).count() as u32;
        self.variables.push(Name { symbol, primes });
    }

    /// Declares a variable with its bounds and brings it into scope.
    pub(super) fn declare(&mut self, variable: Variable) {
        let lower =
            (variable.lower != Term::BOTTOM).then(|| self.written(|printer| printer.closed_term(variable.lower)));
        let bounded = lower.is_some() || variable.upper != Term::ANY;
        let upper = bounded.then(|| self.written(|printer| printer.closed_term(variable.upper)));
        self.bind(variable.name);
        lower.into_iter().for_each(|lower| put!(self, "{lower} <: "));
        self.name(self.variables[self.variables.len() - 1]);
        upper.into_iter().for_each(|upper| put!(self, " <: {upper}"));
    }

    /// Writes the body of `term` inside its outer `Where`s with `inside`, and then their variables.
    pub(super) fn quantified(&mut self, term: Term, inside: impl FnOnce(&mut Self, Term)) {
        let (variables, body) = self.universe.unwrap(term);
        let (open, close) = match variables.len() {
            0 => ("", ""),
            1 => (" where ", ""),
            _ => (" where {", "}"),
        };
        let outer = self.variables.len();
        let clause = self.written(|printer| printer.list(open, variables, close, Self::declare));
        inside(self, body);
        self.text(&clause);
        self.variables.truncate(outer);
    }

    pub(super) fn signature(&mut self, signature: Term) {
        self.quantified(signature, |printer, tuple| match printer.universe.parameters_of(tuple, TypeName::TUPLE) {
            Some([callee, arguments @ ..]) if !matches!(printer.universe[*callee], Node::Vararg { .. }) => {
                printer.callee(*callee);
                printer.terms("(", arguments, ")");
            }
            _ => printer.term(tuple),
        });
    }

    /// What is called, given its type: a function, a type, or else `(::Type)`.
    pub(super) fn callee(&mut self, ty: Term) {
        let universe = self.universe;
        let builtin = self.exact.is_some() && universe.sole_instance(ty).and_then(Builtin::from_term).is_some();
        match universe.as_singleton_type(ty) {
            Some(constructed) if universe.is_type_or_variable(constructed) => self.closed_term(constructed),
            _ if !builtin && self.function("", ty, "") => {}
            _ => self.terms("(::", &[ty], ")"),
        }
    }

    pub(super) fn method_key(&mut self, key: Term) {
        let Node::Method { table, signature } = self.universe[key] else { return self.term(key) };
        self.signature(signature);
        if let Some(table) = table {
            self.text(" in ");
            self.closed_term(table);
        }
    }

    pub(super) fn instance(&mut self, instance: Term) {
        let Node::Instance { method, signature } = self.universe[instance] else { return self.term(instance) };
        self.signature(signature);
        if self.universe[method] != (Node::Method { table: None, signature }) {
            self.text(" of ");
            self.method_key(method);
        }
    }
}
