//! From the text of a function to a body. Block arguments are instructions at the top of their block, and the values
//! that a branch passes are its operands, so a body has no phis.

use inferry_ir::{Body, Instruction, Op, Operand, Origin, Term, verify_flow};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    scan,
    template::{BLOCK, Kind, OUTCOME, Templates, VALUE},
};

/// SIL's `undef`.
pub(crate) const UNDEF: Operand = Operand::Constant(Term::NOTHING);

/// What a function has besides its instructions.
#[derive(Clone, Default)]
pub(crate) struct Head {
    /// The header and the lines of effects.
    pub preamble: String,
    /// For each argument of the entry block, what follows its name.
    pub arguments: Vec<String>,
    pub has_locations: bool,
}

/// A statement, and what is wrong with it.
pub(crate) type Fault = (u32, String);

struct Line<'t> {
    statement: u32,
    code: &'t str,
    /// If the line starts a block, its name.
    label: Option<&'t str>,
}

/// swiftc numbers values, so most names need no hashing.
#[derive(Default)]
struct Names<'t> {
    numbered: Vec<Option<Operand>>,
    others: FxHashMap<&'t str, Operand>,
}

impl<'t> Names<'t> {
    fn number(&self, name: &str) -> Option<usize> {
        name.parse().ok().filter(|&number| number < self.numbered.len() && (name == "0" || !name.starts_with('0')))
    }

    /// Takes the name with its `%`.
    fn define(&mut self, name: &'t str, value: Operand, statement: u32) -> Result<(), Fault> {
        let bare = name.strip_prefix('%').ok_or_else(|| (statement, "expected a value's name, such as `%0`".into()))?;
        let earlier = match self.number(bare) {
            Some(number) => self.numbered[number].replace(value),
            None => self.others.insert(bare, value),
        };
        earlier.map_or(Ok(()), |_| Err((statement, format!("`{name:.200}` is defined twice"))))
    }

    fn get(&self, name: &str) -> Option<Operand> {
        self.number(name).map_or_else(|| self.others.get(name).copied(), |number| self.numbered[number])
    }
}

struct Reader<'r, 't, 'u> {
    templates: &'r mut Templates<'u>,
    values: Names<'t>,
    labels: FxHashMap<&'t str, u32>,
    archetypes: FxHashMap<String, u64>,
    body: Body,
    template: String,
}

pub(crate) fn read(templates: &mut Templates, text: &str) -> Result<(Head, Body), Fault> {
    let (mut head, mut lines) = (Head::default(), Vec::new());
    for ((_, line), statement) in scan::lines(text).zip(0..) {
        let (code, location) = scan::split_location(scan::code(line));
        head.has_locations |= !location.is_empty();
        if memchr::memchr2(VALUE as u8, BLOCK as u8, code.as_bytes()).is_some() {
            return Err((statement, "the line has a control character".into()));
        } else if statement == 0 || lines.is_empty() && code.starts_with('[') {
            head.preamble.extend([code, "\n"]);
        } else if !code.is_empty() && !code.starts_with('}') {
            lines.push(Line { statement, code, label: code.ends_with(':').then(|| &code[..scan::word_end(code, 0)]) });
        }
    }
    if lines.first().is_none_or(|line| line.label.is_none()) {
        return Err((lines.first().map_or(0, |line| line.statement), "expected a block, such as `bb0:`".into()));
    }
    let (values, labels, archetypes, template) = Default::default();
    let body = Body::with_capacity(lines.len(), 2 * lines.len());
    let mut reader = Reader { templates, values, labels, archetypes, body, template };
    reader.declare(&lines, &mut head)?;
    for (at, line) in lines.iter().enumerate().skip(1) {
        let is_last = lines.get(at + 1).is_none_or(|next| next.label.is_some());
        match line.label {
            Some(_) => block_arguments(line.code).for_each(|(_, ty)| _ = reader.push(ty, [], line.statement)),
            None => reader.instruction(line, is_last)?,
        }
    }
    let body = reader.body;
    let statement = |index: Option<u32>| index.map_or(0, |index| body.instruction(index).origin.statement);
    if let Some(second) = (0..).zip(body.instructions()).filter(|(_, it)| it.op == Op::Return).nth(1) {
        return Err((statement(Some(second.0)), "a function has at most one `return`".into()));
    }
    verify_flow(&body).map_err(|error| (statement(error.instruction), error.message))?;
    Ok((head, body))
}

/// The name of each, and the rest from its colon.
fn block_arguments(label: &str) -> impl Iterator<Item = (&str, &str)> {
    let list = label.find('(').map_or("", |open| scan::group(label, open).0);
    scan::elements(list)
        .map(|argument| argument.split_at(argument.find(':').unwrap_or(0)))
        .map(|(name, ty)| (name.trim(), ty))
}

/// The names before the `=`, and the instruction after it.
fn split_results(code: &str) -> (&str, &str) {
    let equals = code.starts_with(['%', '(']).then(|| code.split_once('=')).flatten();
    equals.map_or(("", code), |(results, instruction)| (results.trim_ascii_end(), instruction.trim_ascii_start()))
}

fn several(results: &str) -> impl Iterator<Item = &str> {
    scan::elements(if results.starts_with('(') { scan::group(results, 0).0 } else { "" })
}

impl<'t> Reader<'_, 't, '_> {
    /// Numbers the values and the blocks, which may be used before the lines that define them.
    fn declare(&mut self, lines: &[Line<'t>], head: &mut Head) -> Result<(), Fault> {
        self.values.numbered = vec![None; 2 * lines.len() + 16];
        let mut count = 0..;
        for (at, &Line { statement, code, label }) in lines.iter().enumerate() {
            let mut next = || Operand::Result(count.next().unwrap_or_default());
            let Some(label) = label else {
                let ((results, instruction), own) = (split_results(code), next());
                if results.starts_with('%') {
                    self.values.define(results, own, statement)?;
                } else if instruction.starts_with("try_apply") {
                    next();
                }
                several(results).try_for_each(|name| self.values.define(name, next(), statement))?;
                continue;
            };
            if self.labels.insert(label, self.labels.len() as u32).is_some() {
                return Err((statement, format!("the block `{label:.200}` is defined twice")));
            } else if lines.get(at + 1).is_none_or(|next| next.label.is_some()) {
                return Err((statement, "the block has no instructions".into()));
            }
            for (position, (name, ty)) in (0..).zip(block_arguments(code)) {
                head.arguments.extend((at == 0).then(|| ty.to_owned()));
                self.values.define(name, if at == 0 { Operand::Argument(position) } else { next() }, statement)?;
            }
        }
        Ok(())
    }

    fn push(&mut self, template: &str, operands: impl IntoIterator<Item = Operand>, statement: u32) -> u32 {
        let instruction = self.prepare(template, statement);
        self.body.push(instruction, operands)
    }

    fn prepare(&mut self, template: &str, statement: u32) -> Instruction {
        let origin = Origin { site: 0, statement };
        let written = self.templates.instruction(template, origin);
        if !self.templates.get(written.ty).has_archetype_ids {
            return written;
        }
        let renamed = self.templates.with_fresh_ids(template, &mut self.archetypes);
        self.templates.instruction(&renamed, origin)
    }

    fn instruction(&mut self, &Line { statement, code, .. }: &Line, is_last: bool) -> Result<(), Fault> {
        let (results, code) = split_results(code);
        let mut template = std::mem::take(&mut self.template);
        template.replace_range(.., if results.starts_with('%') { "= " } else { "" });
        let mut operands = self.cut_holes(code, is_last, &mut template).map_err(|message| (statement, message))?;
        let instruction = self.prepare(&template, statement);
        self.template = template;

        let template = self.templates.get(instruction.ty);
        let (kind, op) = (template.kind, instruction.op);
        let is_terminator = op.is_terminator() || kind == Kind::TryApply;
        let fault = match () {
            () if !code.starts_with(|first: char| first.is_ascii_lowercase()) => "expected an instruction",
            () if is_last && (!is_terminator || !results.is_empty()) => {
                "a block must end with a terminator whose blocks exist"
            }
            () if is_terminator && !is_last => "a terminator must be the last instruction of its block",
            () if code.starts_with("try_apply") && kind != Kind::TryApply => {
                "`try_apply` needs a normal and an error block"
            }
            () if template.has_hole_in_type => "a type cannot name a value or a block",
            () if operands.contains(&Operand::Block(0)) => "nothing may jump to the entry block",
            () if results.starts_with('(') && op != Op::Opaque && kind != Kind::BeginApply => {
                "this has at most one result"
            }
            () => "",
        };
        if !fault.is_empty() {
            return Err((statement, fault.into()));
        }
        if op == Op::StoreBox {
            operands.swap(0, 1);
        }
        let is_block = |operand: &Operand| matches!(operand, Operand::Block(_));
        let own = operands.iter().copied().filter(|operand| kind != Kind::TryApply || !is_block(operand));
        let own = Operand::Result(self.body.push(instruction, own));
        if kind == Kind::TryApply {
            self.push(OUTCOME, operands.into_iter().filter(is_block), statement);
        }
        several(results).for_each(|_| _ = self.body.push(Instruction::new(Op::Part, instruction.origin), [own]));
        Ok(())
    }

    /// Appends `code` to `template` with holes, and gives the operands that fill them. Only a terminator names blocks.
    fn cut_holes(
        &self,
        code: &str,
        is_terminator: bool,
        template: &mut String,
    ) -> Result<SmallVec<Operand, 8>, String> {
        let (bytes, mut operands, mut copied, mut at) = (code.as_bytes(), SmallVec::new(), 0, 0);
        let has_words = is_terminator || code.contains("undef");
        while at < bytes.len() {
            if !has_words {
                at += memchr::memchr2(b'%', b'"', &bytes[at..]).unwrap_or(bytes.len() - 1 - at);
            }
            let starts_operand = at > 0 && matches!(bytes[at - 1], b' ' | b'\t' | b'(' | b',');
            let (end, operand) = match bytes[at] {
                b'"' => (scan::group_end(code, at), None),
                b'%' => {
                    let end = scan::word_end(code, at + 1);
                    let undefined = || format!("`{:.200}` is not defined", &code[at..end]);
                    (end, Some(self.values.get(&code[at + 1..end]).ok_or_else(undefined)?))
                }
                byte if has_words && starts_operand && scan::is_word_byte(byte) => {
                    let end = scan::word_end(code, at);
                    let block = self.labels.get(&code[at..end]).filter(|_| is_terminator && ends_label(&code[end..]));
                    let is_undef = &code[at..end] == "undef" && !code[end..].starts_with(':');
                    (end, block.map(|&block| Operand::Block(block)).or(is_undef.then_some(UNDEF)))
                }
                _ => (at + 1, None),
            };
            if let Some(operand) = operand {
                template.push_str(&code[copied..at]);
                template.push(if matches!(operand, Operand::Block(_)) { BLOCK } else { VALUE });
                operands.push(operand);
                copied = end;
            }
            at = end;
        }
        template.push_str(&code[copied..]);
        Ok(operands)
    }
}

/// A word that is spelled like a label may also be a keyword, as in `error error`.
fn ends_label(rest: &str) -> bool {
    rest.is_empty() || rest.trim_start().starts_with([',', '(', '!'])
}
