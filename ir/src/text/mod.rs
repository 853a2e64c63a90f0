//! The text form, which docs/ir.md describes. Text is split into tokens, parsed to a syntax tree and lowered to
//! definitions; the first fault ends the work.

mod attributes;
mod lexer;
mod lower;
mod parse;
mod print;
mod report;
mod syntax;

use std::sync::Arc;

use lower::Lowering;
pub use print::{
    LONGEST_QUOTE, Listing, OutputBudget, OutputError, abridge, print_instruction, print_module, print_operand,
};
pub use report::{TextError, render_error};

use crate::{Definitions, HoleKind, Op, Part, Pattern, Rule, Scope, Term, Universe};

/// A small standard library, as a module for the root world. It defines `Base`, and has `Main` use it.
pub const PRELUDE: &str = include_str!("prelude.ir");

/// Reads a module that extends `scope`, and verifies its bodies. `path` is only for locations. If the module has no
/// `compile` line, its entries are its methods' own signatures.
pub fn parse_module(universe: &Universe, scope: &dyn Scope, path: &str, text: &str) -> Result<Definitions, TextError> {
    let file = Arc::from(path);
    let lowered = parse::module(universe, text)
        .and_then(|items| Lowering::new(universe, scope, Arc::clone(&file)).module(&items));
    lowered.map_err(|fault| fault.in_file(&file, text))
}

/// Reads a call such as `norm(Float64, Float64)`, or a tuple type, with names as `Main` sees them.
pub fn parse_signature(universe: &Universe, scope: &dyn Scope, text: &str) -> Result<Term, TextError> {
    parse_alone(universe, scope, "<signature>", text, |lowering, expr| lowering.signature(expr))
}

/// Reads a type or a constant, with names as `Main` sees them.
pub fn parse_term(universe: &Universe, scope: &dyn Scope, text: &str) -> Result<Term, TextError> {
    parse_alone(universe, scope, "<term>", text, |lowering, expr| lowering.constant(expr))
}

/// Reads a call on constants, such as `norm(3.0, 4.0)`, as the function and its arguments.
pub fn parse_call(universe: &Universe, scope: &dyn Scope, text: &str) -> Result<Vec<Term>, TextError> {
    parse_alone(universe, scope, "<call>", text, |lowering, expr| match &expr.form {
        syntax::Form::Call(function, arguments) => {
            let values = [&**function].into_iter().chain(arguments).map(|value| lowering.constant(value));
            values.collect::<report::Result<Vec<_>>>()
        }
        _ => report::fault(expr.position, "expected a call, such as `main(1, 2.0)`"),
    })
}

/// Reads a pattern or a template, with names as `Main` sees them.
pub fn parse_pattern(universe: &Universe, scope: &dyn Scope, text: &str) -> Result<Pattern, TextError> {
    let file = Arc::from("<pattern>");
    let lowered = parse::sides(universe, text).and_then(|[side]| outside_module(universe, scope, &file).pattern(&side));
    lowered.map_err(|fault| fault.in_file(&file, text))
}

/// Reads `pattern => template`.
pub fn parse_rule(universe: &Universe, scope: &dyn Scope, text: &str) -> Result<Rule, TextError> {
    let file = Arc::from("<rule>");
    let lowered = parse::sides(universe, text).and_then(|[left, right]| {
        let mut lowering = outside_module(universe, scope, &file);
        let (pattern, template) = (lowering.pattern(&left)?, lowering.pattern(&right)?);
        let is_plain = |part: &Part| match part {
            Part::Instruction { op, ty, open, .. } => (*op, *ty, *open) == (Op::Call, Term::ANY, false),
            Part::Hole(hole) => !matches!(template.holes[*hole as usize].kind, HoleKind::Typed(_)),
            part => matches!(part, Part::Constant(_)),
        };
        let gives_value = |op: Op| op.has_value() && !op.is_ownership() && !matches!(op, Op::Phi | Op::PhiC);
        let computes = |part: &Part| !matches!(*part, Part::Instruction { op, .. } if !gives_value(op));
        if !matches!(pattern.root(), Part::Instruction { .. }) || !pattern.parts.iter().all(computes) {
            report::fault(left[0].position, "a rule's pattern must compute a value, without phis, closures or boxes")
        } else if !template.parts.iter().all(is_plain) {
            report::fault(right[0].position, "a rule's template has only calls, constants, and holes without types")
        } else if let Some(stray) = template.holes.iter().find(|hole| pattern.hole_named(&hole.name).is_none()) {
            report::fault(right[0].position, format!("`%{}` is no hole of the pattern", stray.name))
        } else {
            Ok(Rule { text: text.trim().to_owned(), pattern, template })
        }
    });
    lowered.map_err(|fault| fault.in_file(&file, text))
}

fn outside_module<'a>(universe: &'a Universe, scope: &'a dyn Scope, file: &Arc<str>) -> Lowering<'a> {
    let mut lowering = Lowering::new(universe, scope, file.clone());
    lowering.follows_constants = true;
    lowering
}

fn parse_alone<T>(
    universe: &Universe,
    scope: &dyn Scope,
    path: &str,
    text: &str,
    lower: for<'a> fn(&mut Lowering<'a>, &'a syntax::Expr<'a>) -> report::Result<T>,
) -> Result<T, TextError> {
    let file = Arc::from(path);
    let parsed = parse::expression(universe, text);
    let lowered = parsed.and_then(|expr| lower(&mut outside_module(universe, scope, &file), &expr));
    lowered.map_err(|fault| fault.in_file(&file, text))
}
