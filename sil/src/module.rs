//! Splits a file into its functions, its debug scopes, and everything else, which passes through unread.

use std::ops::Range;

use inferry_ir::Location;
use rustc_hash::FxHashMap;

use crate::{
    Refusal, Source, scan,
    types::{self, Aliases},
};

pub(crate) struct Function<'t> {
    pub name: &'t str,
    /// From the `sil` to the end of the line with the closing brace.
    pub text: &'t str,
    /// The line of the `sil`, from 1. An instruction's statement number is how many lines further down it is.
    pub line: u32,
    /// The linkage and attributes.
    attributes: &'t str,
    /// Without the `$`.
    pub ty: &'t str,
    pub has_body: bool,
    pub is_transparent: bool,
    pub is_serialized: bool,
    pub is_async: bool,
}

pub(crate) enum Item<'t> {
    Text(&'t str),
    Function(u32),
    /// A `sil_scope` line, and the function that the scope is in.
    Scope(&'t str, Option<u32>),
}

pub(crate) struct Outline<'t> {
    pub source: &'t Source,
    pub items: Vec<Item<'t>>,
    pub functions: Vec<Function<'t>>,
    pub by_name: FxHashMap<&'t str, u32>,
    /// The functions whose code was inlined into others before, which debug scopes still tell of.
    pub inlined_before: Vec<u32>,
    pub aliases: Aliases<'t>,
}

impl<'t> Function<'t> {
    fn parse(header: &'t str, line: u32) -> Option<Self> {
        let at = scan::find_top_level(header, "@")?;
        let end = scan::name_end(header, at + 1);
        let ty = header[end..].trim_start().strip_prefix(':')?.trim_start().strip_prefix('$')?;
        let (name, attributes, has_body) = (&header[at + 1..end], &header["sil".len()..at], ty.ends_with('{'));
        let (ty, is_transparent) = (ty.trim_end_matches('{').trim_end(), attributes.contains("[transparent]"));
        let (is_serialized, is_async) =
            (attributes.contains("[serialized"), types::attributes(ty).any(|it| it == "@async"));
        let function =
            Self { name, text: header, line, attributes, ty, has_body, is_transparent, is_serialized, is_async };
        (!name.is_empty()).then_some(function)
    }

    /// Takes the attribute with its brackets.
    pub fn is_marked(&self, attribute: &str) -> bool {
        self.attributes.contains(attribute)
    }

    pub fn is_foreign(&self) -> bool {
        let convention = types::attributes(self.ty).find_map(|attribute| attribute.strip_prefix("@convention("));
        matches!(convention.and_then(|it| scan::words(it).next()), Some("c" | "block" | "objc_method" | "cxx_method"))
    }

    /// Whether it goes once nothing refers to it.
    pub fn is_removable(&self) -> bool {
        let linkage = self.attributes.split_whitespace().next().unwrap_or_default();
        let is_internal = matches!(linkage, "hidden" | "shared" | "private") || linkage.ends_with("_external");
        let is_found_at_run_time = self.is_foreign() || self.is_marked("[used]") || self.is_marked("[dynamic");
        self.is_transparent && (is_internal || !self.has_body) && !is_found_at_run_time
    }

    /// The text of each statement, from the header's, which is statement 0.
    pub fn statements(&self) -> impl Iterator<Item = &'t str> + use<'t> {
        scan::lines(self.text).map(|(_, line)| line)
    }
}

impl<'t> Outline<'t> {
    pub fn of(source: &'t Source) -> Result<Self, Refusal> {
        let text = source.text.as_str();
        let (items, functions, by_name, inlined_before, aliases) = Default::default();
        let mut outline = Self { source, items, functions, by_name, inlined_before, aliases };
        let (mut lines, mut copied, mut scopes) = (scan::lines(text).zip(1u32..), 0, Vec::new());
        let mut is_sil = false;
        while let Some(((start, line), number)) = lines.next() {
            let (code, mut end) = (scan::code(line), start + line.len());
            let keyword = &code[..scan::word_end(code, 0)];
            is_sil |= keyword == "sil" || keyword.starts_with("sil_");
            let item = match keyword {
                "sil" => {
                    let malformed = || source.refuse(number, "expected `sil @name : $type`");
                    let mut function = Function::parse(code, number).ok_or_else(malformed)?;
                    if function.has_body {
                        let last = lines.find(|((_, line), _)| line.trim_ascii_start().starts_with('}'));
                        let ((at, last), _) = last.ok_or_else(|| source.refuse(number, "the function has no `}`"))?;
                        end = at + last.len();
                    }
                    function.text = &text[start..end];
                    outline.add(function)?
                }
                "sil_scope" => {
                    scopes.push((outline.items.len() + 1, code));
                    Item::Scope(line, None)
                }
                "sil_stage" if !code.ends_with("canonical") => {
                    return Err(source.refuse(number, "only canonical SIL can be inlined: emit it with `-emit-sil`"));
                }
                _ => {
                    outline.aliases.declare(code);
                    continue;
                }
            };
            outline.items.extend([Item::Text(&text[copied..start]), item]);
            copied = (end + 1).min(text.len());
        }
        if !is_sil && !text.lines().all(|line| scan::code(line).is_empty()) {
            return Err(source.refuse(1, "this is not SIL: it has no `sil_stage` and no function"));
        }
        outline.items.push(Item::Text(&text[copied..]));
        outline.aliases.close();
        outline.place_scopes(&scopes);
        Ok(outline)
    }

    fn add(&mut self, function: Function<'t>) -> Result<Item<'t>, Refusal> {
        let index = self.functions.len() as u32;
        if self.by_name.insert(function.name, index).is_some() {
            return Err(self.source.refuse(function.line, &format!("`{:.200}` is declared twice", function.name)));
        }
        self.functions.push(function);
        Ok(Item::Function(index))
    }

    /// Each scope is given with its position among the items. Its parent comes before it.
    fn place_scopes(&mut self, scopes: &[(usize, &'t str)]) {
        let mut owners = FxHashMap::<&str, Option<u32>>::default();
        for &(position, code) in scopes {
            let parent = code.rsplit_once(" parent ").map_or("", |(_, rest)| rest);
            let owner = match parent.strip_prefix('@') {
                Some(rest) => self.by_name.get(&rest[..scan::name_end(rest, 0)]).copied(),
                None => owners.get(&parent[..scan::word_end(parent, 0)]).copied().flatten(),
            };
            owners.insert(scan::words(code).nth(1).unwrap_or_default(), owner);
            self.inlined_before.extend(owner.filter(|_| parent.contains(" inlined_at ")));
            if let Item::Scope(_, placed) = &mut self.items[position] {
                *placed = owner;
            }
        }
    }

    /// The transparent functions that some text names outside comments, in order and with repeats.
    pub fn transparent_in<'s>(&'s self, text: &'s str) -> impl Iterator<Item = u32> + 's {
        let mut code: Range<usize> = 0..0;
        let mut line_end = 0;
        memchr::memchr_iter(b'@', text.as_bytes()).filter_map(move |at| {
            let index = *self.by_name.get(&text[at + 1..scan::name_end(text, at + 1)])?;
            if at >= line_end {
                let start = memchr::memrchr(b'\n', &text.as_bytes()[..at]).map_or(0, |newline| newline + 1);
                line_end = memchr::memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |length| at + length);
                code = start..start + scan::before_comment(&text[start..line_end]).len();
            }
            (self.functions[index as usize].is_transparent && code.contains(&at)).then_some(index)
        })
    }

    /// Where a statement was written: in the Swift source if it says, and otherwise in the SIL. `line` is its text.
    pub fn locate(&self, function: &Function, statement: u32, line: &str) -> Location {
        let in_swift = || {
            let (file, position) = scan::split_location(scan::code(line)).1.split_once('"')?.1.rsplit_once("\":")?;
            let mut numbers = scan::words(position).map(str::parse);
            Some(Location { file: file.into(), line: numbers.next()?.ok()?, column: numbers.next()?.ok()? })
        };
        in_swift().filter(|location| location.line > 0).unwrap_or_else(|| self.source.at(function.line + statement))
    }
}

/// A function's text after its header.
pub(crate) fn body_of(text: &str) -> &str {
    text.split_once('\n').map_or("", |(_, body)| body)
}
