//! An instruction's text, with holes where its values and blocks were. It is the instruction's type in the IR.
//!
//! A template starts with `= ` if the instruction has one result, and with `: ` if it is a block's argument.

use inferry_ir::{Instruction, Op, Origin, Term, Universe};
use rustc_hash::FxHashMap;

use crate::{
    scan,
    substitute::Substitution,
    types::{self, Aliases, FunctionType},
};

pub(crate) const VALUE: char = '\x01';
pub(crate) const BLOCK: char = '\x02';

/// What sets an instruction apart from others with its [`Op`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Argument,
    /// It is followed by an `Outcome`, and its template has that one's blocks.
    TryApply,
    /// The `Jump` to the normal and error blocks of the call before it. It prints as nothing.
    Outcome,
    BeginApply,
    EndApply,
    AbortApply,
    Yield,
    Unwind,
    Throw,
    AllocStack,
    /// Ends the scope of anything on the stack.
    Dealloc,
    Debug,
}

#[derive(Clone, Copy)]
pub(crate) struct Template<'u> {
    pub text: &'u str,
    pub opcode: &'u str,
    pub op: Op,
    pub kind: Kind,
    pub has_archetype_ids: bool,
    /// Whether a type that other instructions are made from names a value or a block.
    pub has_hole_in_type: bool,
}

pub(crate) struct Templates<'u> {
    pub universe: &'u Universe,
    aliases: &'u Aliases<'u>,
    by_text: FxHashMap<&'u str, Term>,
    by_term: Vec<Option<Template<'u>>>,
    /// How many archetype ids have been given out.
    archetypes: u64,
}

const UNWRITTEN: Template = Template {
    text: "",
    opcode: "",
    op: Op::Opaque,
    kind: Kind::Plain,
    has_archetype_ids: false,
    has_hole_in_type: false,
};

impl<'u> Templates<'u> {
    pub fn new(universe: &'u Universe, aliases: &'u Aliases<'u>) -> Self {
        Self { universe, aliases, by_text: FxHashMap::default(), by_term: Vec::new(), archetypes: 0 }
    }

    pub fn intern(&mut self, text: &str) -> Term {
        if let Some(&term) = self.by_text.get(text) {
            return term;
        }
        let term = self.universe.symbol(text);
        let text = self.universe.as_symbol(term).unwrap_or_default();
        self.by_text.insert(text, term);
        self.by_term.resize(self.by_term.len().max(term.index() + 1), None);
        self.by_term[term.index()] = Some(self.classify(text));
        term
    }

    /// The jumps that the editor makes have an empty template.
    #[inline]
    pub fn get(&self, term: Term) -> &Template<'u> {
        self.by_term.get(term.index()).and_then(Option::as_ref).unwrap_or(&UNWRITTEN)
    }

    pub fn instruction(&mut self, text: &str, origin: Origin) -> Instruction {
        let ty = self.intern(text);
        Instruction { ty, ..Instruction::new(self.get(ty).op, origin) }
    }

    /// The text with archetype ids that are used nowhere else. `renamed` keeps them consistent within one body.
    pub fn with_fresh_ids(&mut self, text: &str, renamed: &mut FxHashMap<String, u64>) -> String {
        scan::map_archetype_ids(text, |id| {
            self.archetypes += 1;
            renamed.entry(id.to_owned()).or_insert(self.archetypes).to_string()
        })
    }

    fn classify(&self, text: &'u str) -> Template<'u> {
        let code = text.strip_prefix("= ").unwrap_or(text);
        let (opcode, rest) = code.split_at(scan::word_end(code, 0));
        let [values, blocks] = [VALUE, BLOCK].map(|hole| text.matches(hole).count());
        let is_unqualified = rest.trim_start().starts_with(VALUE);
        let is_uncounted = || types::attributes(operand_type(text)).any(|attribute| attribute == "@noescape");
        let plain = |op| (op, Kind::Plain);
        let (op, kind) = match (opcode, values, blocks) {
            ("", ..) if text.starts_with(':') => (Op::Opaque, Kind::Argument),
            ("", ..) if text == OUTCOME => (Op::Jump, Kind::Outcome),
            ("apply", 1.., 0) => plain(Op::Call),
            ("try_apply", 1.., 2) => (Op::Call, Kind::TryApply),
            ("begin_apply", 1.., 0) => (Op::Call, Kind::BeginApply),
            ("end_apply", 1, 0) => (Op::Opaque, Kind::EndApply),
            ("abort_apply", 1, 0) => (Op::Opaque, Kind::AbortApply),
            ("function_ref", 0, 0) => plain(Op::FunctionRef),
            ("partial_apply", 1.., 0) => plain(Op::PartialApply),
            ("thin_to_thick_function", 1, 0) => plain(Op::ThinToThick),
            ("alloc_box", 0, 0) => plain(Op::AllocBox),
            ("alloc_stack", 0, 0) => (Op::AllocBox, Kind::AllocStack),
            ("load", 1, 0) if is_unqualified => plain(Op::LoadBox),
            ("store", 2, 0) if !rest.contains("to [") => plain(Op::StoreBox),
            ("strong_retain" | "retain_value" | "strong_release" | "release_value", 1, 0) if is_uncounted() => {
                plain(Op::Note)
            }
            ("strong_retain" | "retain_value", 1, 0) => plain(Op::Retain),
            ("strong_release" | "release_value" | "destroy_addr", 1, 0) => plain(Op::Release),
            ("project_box", 1, 0) if rest.ends_with(", 0") => plain(Op::View),
            ("begin_access" | "convert_escape_to_noescape", 1, 0) | ("mark_dependence", 2, 0) => plain(Op::View),
            ("convert_function", 1, 0) if self.keeps_signature(operand_type(text)) == Some(true) => plain(Op::View),
            ("end_access" | "dealloc_box", 1, 0) => plain(Op::Note),
            ("dealloc_stack", 1, 0) => (Op::Note, Kind::Dealloc),
            ("dealloc_stack_ref" | "dealloc_pack" | "dealloc_pack_metadata", 1, 0) => (Op::Opaque, Kind::Dealloc),
            ("debug_value", 1, 0) => (Op::Note, Kind::Debug),
            ("return", 1, 0) => plain(Op::Return),
            ("unreachable", 0, 0) => plain(Op::Unreachable),
            ("br", 0, 1) => plain(Op::Goto),
            ("yield", _, 2) => (Op::Jump, Kind::Yield),
            ("unwind", 0, 0) => (Op::Jump, Kind::Unwind),
            ("throw", 1, 0) | ("throw_addr", 0, 0) => (Op::Jump, Kind::Throw),
            (_, _, 1..) => plain(Op::Jump),
            _ => plain(Op::Opaque),
        };
        let has_archetype_ids = scan::archetype_ids(text).next().is_some();
        let template = Template { text, opcode, op, kind, has_archetype_ids, has_hole_in_type: false };
        let has_hole = |ty: &str| ty.contains([VALUE, BLOCK]);
        let has_hole_in_type = match op {
            Op::Call | Op::PartialApply => has_hole(template.callee_type()) || has_hole(template.generic_arguments()),
            Op::StoreBox => has_hole(operand_type(text)),
            _ => false,
        };
        Template { has_hole_in_type, ..template }
    }

    /// Whether a conversion, `A to $B`, leaves what a call passes and gets as it is. It may allow an error.
    fn keeps_signature(&self, conversion: &str) -> Option<bool> {
        let at = scan::find_top_level(conversion, " to ")?;
        let target = conversion[at..].split_once('$').filter(|(between, _)| !between.contains('['))?.1;
        let [from, to] = [&conversion[..at], target].map(FunctionType::parse);
        let (from, to) = (from?, to?);
        let spelled = |ty: &FunctionType, parts: &[&str]| {
            let substitution = Substitution { arguments: &ty.pattern, reserved: &[], aliases: self.aliases };
            parts.iter().map(|part| substitution.apply("", &format!("${part}")).ok()).collect::<Option<Vec<_>>>()
        };
        let (results, mut widened) = (spelled(&from, &from.results)?, spelled(&to, &to.results)?);
        widened.pop_if(|last| last.starts_with("$@error ") && results.last() != Some(last));
        let is_alike = ["@async", "@yield_once", "@callee_owned"].iter().all(|it| from.has(it) == to.has(it));
        Some(is_alike && results == widened && spelled(&from, &from.parameters)? == spelled(&to, &to.parameters)?)
    }
}

pub(crate) const OUTCOME: &str = "(outcome)";

/// What follows the first ` : $`.
pub(crate) fn operand_type(text: &str) -> &str {
    let at =
        scan::top_level(text).find(|&at| text[at..].starts_with(':') && text[at + 1..].trim_start().starts_with('$'));
    at.and_then(|at| text[at..].split_once('$')).map_or("", |(_, ty)| ty)
}

impl<'u> Template<'u> {
    pub fn has_result(&self) -> bool {
        self.text.starts_with('=')
    }

    /// The list in angle brackets after the callee of a call or a partial application.
    pub fn generic_arguments(&self) -> &'u str {
        let after_callee = self.text.split_once(VALUE).map_or("", |(_, rest)| rest);
        if after_callee.starts_with('<') { scan::group(after_callee, 0).0 } else { "" }
    }

    /// The type of that callee, without the `$`.
    pub fn callee_type(&self) -> &'u str {
        scan::elements(operand_type(self.text)).next().unwrap_or_default()
    }

    /// The name in a `function_ref`.
    pub fn referenced(&self) -> Option<&'u str> {
        self.text.split_once('@').map(|(_, rest)| &rest[..scan::name_end(rest, 0)])
    }
}
