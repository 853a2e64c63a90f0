//! The little that inlining must know about Swift's types, read from how they are printed.
//!
//! A *formal* type is one as Swift source has it. A *lowered* type is one after a `$`. They are spelled alike, except
//! that a lowered function type has conventions, a lowered metatype has a representation, and a class's dynamic `Self`
//! is lowered to the class. Lowering reaches into tuples and optionals, but not into other types' arguments.

use std::collections::BTreeMap;

use inferry_compiler::mandatory::Reason;

use crate::scan;

/// Marks the `Self` of a class: the type of `self` at run time, which may be a subclass.
pub(crate) const DYNAMIC_SELF: &str = "@dynamic_self ";

const UNLOWERED: Reason = "a generic argument is a type whose lowering is not known here";

/// The type aliases that a module declares. Generic arguments are printed with them, and associated types are them.
#[derive(Default)]
pub(crate) struct Aliases<'t> {
    declared: Vec<(&'t str, &'t str)>,
    /// For a name, what an alias of that name may stand for or hold.
    pub hiding: BTreeMap<&'t str, Hidden>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Hidden {
    /// A function type or a metatype.
    pub lowered: bool,
    pub existential: bool,
}

impl<'t> Aliases<'t> {
    pub fn declare(&mut self, line: &'t str) {
        if let Some((_, declaration)) = line.split_once("typealias ")
            && let Some((_, meaning)) = declaration.split_once('=')
        {
            self.declared.push((&declaration[..scan::word_end(declaration, 0)], meaning));
        }
    }

    /// Works out `hiding`, once all are declared.
    pub fn close(&mut self) {
        let mut mentions = BTreeMap::<&str, Vec<usize>>::new();
        for (at, (_, meaning)) in self.declared.iter().enumerate() {
            scan::words(meaning).for_each(|word| mentions.entry(word).or_default().push(at));
        }
        let mut pending: Vec<usize> = (0..self.declared.len()).collect();
        while let Some(at) = pending.pop() {
            let (name, meaning) = self.declared[at];
            let (before, found) = (self.hiding.get(name).copied().unwrap_or_default(), self.within(meaning));
            let hidden = Hidden {
                lowered: before.lowered || found.lowered,
                existential: before.existential || found.existential,
            };
            if hidden != before {
                self.hiding.insert(name, hidden);
                pending.extend(mentions.get(name).into_iter().flatten());
            }
        }
    }

    /// What may be anywhere in a formal type.
    pub fn within(&self, ty: &str) -> Hidden {
        let mut hidden = Hidden { lowered: ty.contains("->"), existential: ty.contains('&') };
        for word in scan::words(ty) {
            let alias = self.hiding.get(word).copied().unwrap_or_default();
            hidden.lowered |= alias.lowered || matches!(word, "Type" | "Protocol" | "AnyClass");
            hidden.existential |= alias.existential || matches!(word, "any" | "Any" | "AnyObject" | "AnyClass");
        }
        hidden
    }

    /// The type that generic code uses for a value of this formal type.
    pub fn lower(&self, formal: &str) -> Result<String, Reason> {
        let formal = unparenthesized(formal);
        if !self.within(formal).lowered && !formal.contains(DYNAMIC_SELF) {
            return Ok(formal.to_owned());
        }
        inferry_ir::recurse(|| {
            if let Some(arrow) = scan::find_top_level(formal, "->") {
                self.lower_function(formal[..arrow].trim(), formal[arrow + 2..].trim())
            } else if let Some(payload) = optional_payload(formal) {
                Ok(format!("Optional<{}>", self.lower(payload)?))
            } else if formal.ends_with(".Type") {
                Ok(format!("@thick {formal}"))
            } else if let Some(inside) = inside_of(formal, '(') {
                let element = |element: &str| {
                    let (label, ty) = element.split_at(scan::find_top_level(element, ":").map_or(0, |colon| colon + 1));
                    Ok(format!("{label}{}{}", if label.is_empty() { "" } else { " " }, self.lower(ty)?))
                };
                Ok(format!("({})", scan::elements(inside).map(element).collect::<Result<Vec<_>, _>>()?.join(", ")))
            } else if let Some(class) = class_of_dynamic_self(formal) {
                Ok(class.to_owned())
            } else {
                // Only `Optional` lowers its arguments.
                let outside: String = scan::top_level(formal).filter_map(|at| formal[at..].chars().next()).collect();
                if self.within(&outside).lowered { Err(UNLOWERED) } else { Ok(formal.to_owned()) }
            }
        })
    }

    /// Generic code passes everything to a function by address.
    fn lower_function(&self, before_arrow: &str, result: &str) -> Result<String, Reason> {
        let list = before_arrow.strip_suffix("throws").map_or(before_arrow, str::trim_end);
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for (at, parameter) in scan::elements(inside_of(list, '(').ok_or(UNLOWERED)?).enumerate() {
            let parameter =
                parameter.strip_prefix("_ ").and_then(|it| it.split_once(": ")).map_or(parameter, |it| it.1);
            let (convention, ty) =
                parameter.strip_prefix("inout ").map_or(("in_guaranteed", parameter), |it| ("inout", it));
            parameters.push(format!("@{convention} τ_0_{at}"));
            arguments.push(ty);
        }
        arguments.push(result);
        let has_modifier = |ty: &str| scan::find_top_level(ty, " ").is_some() && !ty.starts_with("any ");
        if arguments.iter().any(|ty| self.within(ty).lowered || has_modifier(ty) || ty.ends_with("...")) {
            return Err(UNLOWERED);
        }
        let names: Vec<String> = (0..arguments.len()).map(|at| format!("τ_0_{at}")).collect();
        let out = format!("@out {}", names[parameters.len()]);
        let results = if list.len() < before_arrow.len() { format!("({out}, @error any Error)") } else { out };
        let [names, parameters, arguments] = [names.join(", "), parameters.join(", "), arguments.join(", ")];
        Ok(format!("@callee_guaranteed @substituted <{names}> ({parameters}) -> {results} for <{arguments}>"))
    }
}

/// What is inside the brackets, if the type is one pair of them.
fn inside_of(ty: &str, open: char) -> Option<&str> {
    ty.starts_with(open).then(|| scan::group(ty, 0)).filter(|&(_, end)| end == ty.len()).map(|(inside, _)| inside)
}

fn optional_payload(ty: &str) -> Option<&str> {
    ty.strip_suffix('?').or_else(|| inside_of(ty.strip_prefix("Optional")?, '<'))
}

/// The class whose dynamic `Self` the type is. The attribute is printed before an optional or a metatype of it too.
pub(crate) fn class_of_dynamic_self(ty: &str) -> Option<&str> {
    ty.strip_prefix(DYNAMIC_SELF).filter(|class| !class.ends_with('?') && !class.ends_with(".Type"))
}

pub(crate) fn unparenthesized(mut ty: &str) -> &str {
    ty = ty.trim();
    while let Some(inside) = inside_of(ty, '(')
        && scan::elements(inside).count() == 1
        && scan::find_top_level(inside, ":").is_none()
    {
        ty = inside.trim();
    }
    ty
}

/// A lowered function type.
#[derive(Default)]
pub(crate) struct FunctionType<'t> {
    /// With their `@`s, and without what they have in brackets.
    attributes: Vec<&'t str>,
    /// The names of its generic parameters.
    pub generics: Vec<&'t str>,
    /// In a `@substituted` type, the names that its parameters and results use, each with what it stands for.
    pub pattern: Vec<(&'t str, &'t str)>,
    /// Each with its convention. Indirect results are not among them.
    pub parameters: Vec<&'t str>,
    pub results: Vec<&'t str>,
}

impl<'t> FunctionType<'t> {
    /// Takes the type without its `$`.
    pub fn parse(text: &'t str) -> Option<Self> {
        let (mut ty, mut rest, mut pattern) = (Self::default(), text.trim(), Vec::new());
        while !rest.starts_with('(') {
            let end = if rest.starts_with('<') {
                let (signature, end) = scan::group(rest, 0);
                let names = &signature[..scan::find_top_level(signature, " where ").unwrap_or(signature.len())];
                if ty.has("@substituted") { &mut pattern } else { &mut ty.generics }.extend(scan::elements(names));
                end
            } else {
                let end = scan::word_end(rest, rest.starts_with('@').then_some(1)?);
                ty.attributes.push(&rest[..end]);
                if rest[end..].starts_with('(') { scan::group_end(rest, end) } else { end }
            };
            rest = rest[end..].trim_start();
        }
        let (parameters, end) = scan::group(rest, 0);
        let mut results = rest[end..].trim_start().strip_prefix("->")?.trim_start();
        if ty.has("@substituted") {
            let at = scan::top_level(results).filter(|&at| results[at..].starts_with(" for <")).last()?;
            ty.pattern = pattern.into_iter().zip(scan::elements(scan::group(results, at + " for ".len()).0)).collect();
            results = &results[..at];
        }
        ty.parameters = scan::elements(parameters).collect();
        ty.results = inside_of(results, '(').map_or_else(|| vec![results], |inside| scan::elements(inside).collect());
        Some(ty)
    }

    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.contains(&attribute)
    }

    /// Whether a call uses up a reference to the function. One that cannot escape has no count.
    pub fn is_consumed(&self) -> bool {
        self.has("@callee_owned") && !self.has("@noescape")
    }
}

/// The attributes that a lowered type starts with.
pub(crate) fn attributes(ty: &str) -> impl Iterator<Item = &str> {
    ty.split(' ').take_while(|word| word.starts_with('@'))
}
