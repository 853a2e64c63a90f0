//! Puts generic arguments in place of generic parameters in the text of an instruction.
//!
//! Parameters are replaced by name. What takes care is where a name is: under a generic signature of its own it is
//! another parameter, and in a lowered type the argument must be lowered too.

use inferry_compiler::mandatory::Reason;

use crate::{
    scan,
    types::{Aliases, DYNAMIC_SELF, Hidden, class_of_dynamic_self, unparenthesized},
};

/// Nothing that Swift prints comes near these.
const DEEPEST_TYPE: u32 = 256;
const LONGEST_ARGUMENT: usize = 1 << 12;
const LONGEST_INSTRUCTION: usize = 1 << 16;

const TOO_LARGE: Reason = "the types grow too large when the generic arguments are put in";

pub(crate) struct Substitution<'s> {
    /// Each parameter's name, with its argument.
    pub arguments: &'s [(&'s str, &'s str)],
    /// The caller's own parameters. Any other type of the same name would be mistaken for one.
    pub reserved: &'s [&'s str],
    pub aliases: &'s Aliases<'s>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    /// Among the operands, where a type without a `$` is formal.
    Operands,
    Formal,
    Lowered,
    /// Among the arguments of a box or a `@substituted` function type. These are formal, but swiftc rereads a function
    /// type or a metatype there as another type.
    Pattern,
}

struct Writer<'s> {
    substitution: &'s Substitution<'s>,
    out: String,
    /// How many more `$`s come before one that marks a formal type.
    until_formal: Option<u8>,
}

impl Substitution<'_> {
    /// `opcode` is the instruction's. For a lowered type alone, pass none and keep the `$`.
    pub fn apply(&self, opcode: &str, text: &str) -> Result<String, Reason> {
        let until_formal = match opcode {
            "witness_method" => Some(0),
            "init_existential_addr" | "init_existential_ref" | "init_existential_value" => Some(1),
            "alloc_existential_box" | "dealloc_existential_box" => Some(1),
            _ => None,
        };
        let mut writer = Writer { substitution: self, out: String::with_capacity(text.len()), until_formal };
        writer.sequence(text, Position::Operands, 0)?;
        Ok(writer.out)
    }
}

impl Writer<'_> {
    fn sequence(&mut self, text: &str, base: Position, depth: u32) -> Result<(), Reason> {
        let (mut position, mut at) = (base, 0);
        while at < text.len() {
            if depth > DEEPEST_TYPE || self.out.len().max(text.len()) > LONGEST_INSTRUCTION {
                return Err(TOO_LARGE);
            }
            let (before, byte) = (&text[..at], text.as_bytes()[at]);
            let inner = match byte {
                b'(' => Some(position),
                b'[' => Some(position.inside()),
                b'<' if before.ends_with("Optional") && position == Position::Lowered => Some(position),
                b'<' if [" for ", "} ", ") "].iter().any(|word| before.ends_with(word)) && !is_signature(text, at) => {
                    Some(Position::Pattern)
                }
                b'<' if !before.is_empty() && !before.ends_with([' ', '$', '*']) => Some(position.inside()),
                _ => None,
            };
            if let Some(inner) = inner {
                let (inside, end) = scan::group(text, at);
                self.out.push(byte.into());
                self.sequence(inside, inner, depth + 1)?;
                self.out += &text[at + 1 + inside.len()..end];
                at = end;
                continue;
            }
            let end = match byte {
                b'<' => end_of_own_scope(text, at),
                b'#' => end_of_declaration(text, at),
                b'@' => {
                    let end = scan::name_end(text, at + 1);
                    if matches!(&text[at..end], "@thick" | "@thin" | "@objc_metatype") {
                        position = position.inside();
                    }
                    if &text[at..end] != "@opened" && text[end..].starts_with('(') {
                        scan::group_end(text, end)
                    } else {
                        end
                    }
                }
                b'$' => {
                    position = if self.until_formal == Some(0) { Position::Formal } else { Position::Lowered };
                    self.until_formal = self.until_formal.and_then(|count| count.checked_sub(1));
                    at + 1
                }
                b',' => {
                    position = base;
                    at + 1
                }
                _ if scan::is_word_byte(byte) => {
                    let end = scan::word_end(text, at);
                    let is_name = !before.ends_with('.') && !before.ends_with(") ") && !text[end..].starts_with(':');
                    if is_name && let Some(after) = self.name(text, at, position)? {
                        at = after;
                        continue;
                    }
                    position = if matches!(&text[at..end], "to" | "in") { base } else { position };
                    end
                }
                _ => scan::group_end(text, at),
            };
            self.out += &text[at..end];
            at = end;
        }
        Ok(())
    }

    /// If a parameter starts here, writes what it and its associated types stand for, and says where they end.
    fn name(&mut self, text: &str, start: usize, position: Position) -> Result<Option<usize>, Reason> {
        let Substitution { arguments, reserved, aliases } = *self.substitution;
        let name_end = scan::word_end(text, start);
        let name = &text[start..name_end];
        let Some(&(_, argument)) = arguments.iter().find(|(parameter, _)| *parameter == name) else {
            let hidden = "the callee names a type that a generic parameter of the caller hides";
            return if reserved.contains(&name) { Err(hidden) } else { Ok(None) };
        };
        if argument.len() > LONGEST_ARGUMENT {
            return Err(TOO_LARGE);
        }
        let member = |at: usize| text[at..].starts_with('.').then(|| &text[at..scan::word_end(text, at + 1)]);
        let mut end = name_end;
        while let Some(associated) = member(end).filter(|&it| !matches!(it, "." | ".Type" | ".Protocol")) {
            end += associated.len();
        }
        let (argument, path, is_metatype) =
            (unparenthesized(argument), &text[name_end..end], member(end) == Some(".Type"));
        // A subclass inherits its associated types, so those of `Self` are the class's.
        let argument = class_of_dynamic_self(argument).filter(|_| !path.is_empty()).unwrap_or(argument);
        let needs_parentheses = argument.starts_with('@') && !path.is_empty();
        let ty = if needs_parentheses { format!("({argument}){path}") } else { format!("{argument}{path}") };
        // An opened existential is an archetype, as are its associated types.
        let hidden = if argument.starts_with("@opened") && argument.ends_with(" Self") {
            Hidden::default()
        } else {
            aliases.within(&ty)
        };
        let is_simple = scan::find_top_level(&ty, " ").is_none();
        // What an associated type or an alias stands for is not known, only what it may be.
        let last = scan::top_level(&ty).last().and_then(|at| scan::words(&ty[..=at]).last());
        let is_opaque = !path.is_empty() || is_simple && last.is_some_and(|word| aliases.hiding.contains_key(word));
        if hidden.lowered && (position == Position::Pattern || position == Position::Lowered && !path.is_empty()) {
            return Err("a generic argument holds a function type or a metatype where swiftc could not reread it");
        } else if position == Position::Lowered && !path.is_empty() && argument.contains(DYNAMIC_SELF) {
            return Err(
                "an associated type of a generic argument may be a dynamic `Self`, which swiftc would not lower",
            );
        } else if hidden.existential && is_metatype && is_opaque {
            return Err("the callee takes the metatype of a type that may be an existential");
        }
        self.out += &match ty.as_str() {
            _ if position == Position::Lowered && !is_metatype => aliases.lower(&ty)?,
            "Any" | "AnyObject" | "Any.Type" | "AnyObject.Type" if is_metatype => format!("(any {ty})"),
            _ if !is_simple && (is_metatype || text[end..].starts_with(['?', '!'])) => format!("({ty})"),
            _ => ty,
        };
        Ok(Some(end))
    }
}

impl Position {
    /// The position of a nominal type's arguments, or of a metatype's instance type.
    fn inside(self) -> Self {
        if self == Self::Pattern { self } else { Self::Formal }
    }
}

/// Whether the angle brackets here declare parameters for what follows them, and are not a list of arguments.
fn is_signature(text: &str, start: usize) -> bool {
    let rest = &text[scan::group_end(text, start)..];
    rest.starts_with('<') || rest.starts_with(" @") || rest.starts_with(" (") && !text.contains("(root ")
}

/// Where the part of a type ends in which only the parameters declared at `start` are named.
fn end_of_own_scope(text: &str, start: usize) -> usize {
    let after = scan::group_end(text, start);
    let rest = &text[after..];
    if rest.starts_with(" {") || rest.starts_with(" (root ") {
        return scan::group_end(text, after + 1);
    }
    let (is_pattern, mut open_patterns) = (text[..start].ends_with("@substituted "), 0);
    let is_end = |&at: &usize| match &rest[at..] {
        next if next.starts_with("@substituted") => {
            open_patterns += 1;
            false
        }
        next if next.starts_with(" for <") => {
            open_patterns -= 1;
            is_pattern && open_patterns < 0
        }
        next => [",", " to ", " : ", " on "].iter().any(|word| next.starts_with(word)),
    };
    after + scan::top_level(rest).find(is_end).unwrap_or(rest.len())
}

/// Where a reference such as `#Shape.area : <Self> (Self) -> () -> Int` ends. Its type is the declaration's own.
fn end_of_declaration(text: &str, start: usize) -> usize {
    let until = |from: usize, ends: &[&str]| {
        let rest = &text[from..];
        from + scan::top_level(rest)
            .find(|&at| ends.iter().any(|end| rest[at..].starts_with(end)))
            .unwrap_or(rest.len())
    };
    let end = until(start, &[" ", ","]);
    let has_type = text[end..].strip_prefix(" : ").is_some_and(|ty| !ty.starts_with('$'));
    if has_type { until(end + " : ".len(), &[",", " : "]) } else { end }
}
