//! From a body back to text, by filling the holes of its templates.
//!
//! Printed text names no source location, so that it can be cached. Where the function had locations, each line ends
//! with [`LOCATION`] and a statement's number, and [`attach_locations`] puts that statement's location there.

use std::fmt::Write;

use inferry_ir::{Body, Digester, Instruction, Op, Operand, OutputBudget, OutputError};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    module::Function,
    read::Head,
    scan,
    template::{BLOCK, Kind, Templates, VALUE},
};

const LOCATION: char = VALUE;

pub(crate) fn print(templates: &Templates, name: &str, head: &Head, body: &Body) -> String {
    let template = |index: u32| templates.get(body.instruction(index).ty);
    let mut count = head.arguments.len() as u32..;
    let is_named = |it: &Instruction| {
        let template = templates.get(it.ty);
        it.op == Op::Part || template.has_result() || template.kind == Kind::Argument
    };
    let numbers: Vec<u32> =
        body.instructions().iter().map(|it| is_named(it).then(|| count.next()).flatten().unwrap_or(0)).collect();
    let number = |index: u32| numbers[index as usize];

    let mut out = String::with_capacity(head.preamble.len() + 64 * body.instructions().len());
    out += &head.preamble;
    let mut has_archetype_ids = false;
    for block in 0..body.block_count() {
        let range = body.block(block);
        let arguments = range.clone().take_while(|&index| template(index).kind == Kind::Argument);
        let entry = (0..).zip(&head.arguments).filter(|_| block == 0).map(|(number, ty)| (number, ty.as_str()));
        out += if block == 0 { "bb" } else { "\nbb" };
        push_number(&mut out, block);
        list(&mut out, entry.chain(arguments.map(|index| (number(index), template(index).text))), "");
        out += ":\n";
        for index in range.clone() {
            let (instruction, own) = (body.instruction(index), template(index));
            has_archetype_ids |= own.has_archetype_ids;
            if instruction.op == Op::Part || matches!(own.kind, Kind::Argument | Kind::Outcome) {
                continue;
            }
            out += "  ";
            let parts = (index + 1..range.end).take_while(|&part| body.instruction(part).op == Op::Part);
            list(&mut out, parts.map(|part| (number(part), "")), " = ");
            let mut operands = SmallVec::<Operand, 8>::from(body.operands(index));
            if own.kind == Kind::TryApply {
                operands.extend(body.operands(index + 1));
            }
            fill(&mut out, templates, instruction, number(index), &operands, number);
            // swiftc prints a float's location inside a comment, and cannot read one there.
            if head.has_locations && own.opcode != "float_literal" {
                out.push(LOCATION);
                push_number(&mut out, instruction.origin.statement);
            }
            out.push('\n');
        }
    }
    _ = write!(out, "}} // end sil function '{name}'");
    if has_archetype_ids { with_own_ids(&out, name) } else { out }
}

/// `(%1 a, %2 b)` and then `after`, or nothing for no elements.
fn list<'t>(out: &mut String, elements: impl Iterator<Item = (u32, &'t str)>, after: &str) {
    let start = out.len();
    for (number, rest) in elements {
        *out += if out.len() == start { "(%" } else { ", %" };
        push_number(out, number);
        out.extend([if rest.is_empty() { "" } else { " " }, rest]);
    }
    if out.len() > start {
        out.extend([")", after]);
    }
}

/// Writes one instruction. `own` is the number of its result, and `number` gives those of others.
pub(crate) fn fill(
    out: &mut String,
    templates: &Templates,
    instruction: &Instruction,
    own: u32,
    operands: &[Operand],
    number: impl Fn(u32) -> u32,
) {
    let template = templates.get(instruction.ty);
    let text = match instruction.op {
        Op::Goto => "br \x02",
        Op::Unreachable => "unreachable",
        _ => template.text,
    };
    if template.has_result() {
        out.push('%');
        push_number(out, own);
        out.push(' ');
    }
    let is_block = |operand: &&Operand| matches!(operand, Operand::Block(_));
    let (mut blocks, mut values) = (operands.iter().filter(is_block), operands.iter().filter(|it| !is_block(it)));
    let mut copied = 0;
    for hole in memchr::memchr2_iter(VALUE as u8, BLOCK as u8, text.as_bytes()) {
        *out += &text[std::mem::replace(&mut copied, hole + 1)..hole];
        let operand = match text.as_bytes()[hole].into() {
            BLOCK => blocks.next(),
            _ if instruction.op == Op::StoreBox => values.next_back(),
            _ => values.next(),
        };
        let (prefix, index) = match operand {
            Some(&Operand::Result(index)) => ("%", Some(number(index))),
            Some(&Operand::Argument(index)) => ("%", Some(index)),
            Some(&Operand::Block(block)) => ("bb", Some(block)),
            _ => ("undef", None),
        };
        *out += prefix;
        index.into_iter().for_each(|index| push_number(out, index));
    }
    *out += &text[copied..];
}

fn push_number(out: &mut String, number: u32) {
    *out += itoa::Buffer::new().format(number);
}

/// Gives each archetype an id that depends only on its function's name and on how many come before it there.
fn with_own_ids(text: &str, name: &str) -> String {
    let mut ids = FxHashMap::<String, String>::default();
    scan::map_archetype_ids(text, |id| {
        let ordinal = ids.len() as u64;
        let uuid = || {
            let hex = Digester::new("archetype").bytes(name.as_bytes()).number(ordinal).finish().to_string();
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-").to_uppercase()
        };
        ids.entry(id.to_owned()).or_insert_with(uuid).clone()
    })
}

/// Appends the printed text of `function`, with the locations that the function has now.
pub(crate) fn attach_locations(
    out: &mut String,
    printed: &str,
    function: &Function,
    budget: &OutputBudget,
) -> Result<(), OutputError> {
    let mut pieces = printed.split(LOCATION);
    *out += pieces.next().unwrap_or_default();
    let mut locations = Vec::new();
    for piece in pieces {
        if locations.is_empty() {
            locations.extend(function.statements().map(|line| scan::split_location(scan::code(line)).1));
        }
        let (statement, rest) = piece.split_at(scan::word_end(piece, 0));
        out.extend([statement.parse().ok().and_then(|at: usize| locations.get(at).copied()).unwrap_or_default(), rest]);
        budget.check(out.len())?;
    }
    Ok(())
}
