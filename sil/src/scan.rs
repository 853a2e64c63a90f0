//! The lexical rules of SIL text: comments, strings, brackets, words, and the location that ends an instruction.
//! Every position that these return is on a character boundary.

use std::ops::Range;

pub(crate) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// Where the word that starts at `start` ends.
pub(crate) fn word_end(text: &str, start: usize) -> usize {
    start + text.as_bytes()[start..].iter().take_while(|&&byte| is_word_byte(byte)).count()
}

/// As [`word_end`], for the name after an `@`, which may hold `$`.
pub(crate) fn name_end(text: &str, start: usize) -> usize {
    start + text.as_bytes()[start..].iter().take_while(|&&byte| is_word_byte(byte) || byte == b'$').count()
}

/// Where the string or the bracket that opens at `start` has closed, or the end of the text if it never does.
pub(crate) fn group_end(text: &str, start: usize) -> usize {
    let (bytes, mut depth, mut at) = (text.as_bytes(), 0usize, start);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => {
                at += 1;
                while at < bytes.len() && bytes[at] != b'"' {
                    at += 1 + usize::from(bytes[at] == b'\\');
                }
            }
            b'-' if bytes.get(at + 1) == Some(&b'>') => at += 1,
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
        if depth == 0 {
            break;
        }
    }
    text.ceil_char_boundary(at)
}

/// What is inside the bracket that opens at `start`, and where it has closed.
pub(crate) fn group(text: &str, start: usize) -> (&str, usize) {
    let end = group_end(text, start);
    let inside = &text[start + 1..end];
    (inside.strip_suffix([')', ']', '}', '>']).unwrap_or(inside), end)
}

/// The positions of the characters that are outside all brackets and strings, and of those that open one.
pub(crate) fn top_level(text: &str) -> impl Iterator<Item = usize> {
    let first = (!text.is_empty()).then_some(0);
    std::iter::successors(first, |&at| Some(group_end(text, at)).filter(|&next| next < text.len()))
}

pub(crate) fn find_top_level(text: &str, wanted: &str) -> Option<usize> {
    top_level(text).find(|&at| text[at..].starts_with(wanted))
}

/// The trimmed elements of a list with commas.
pub(crate) fn elements(text: &str) -> impl Iterator<Item = &str> {
    let commas = top_level(text).filter(|&at| text.as_bytes()[at] == b',');
    let ends = commas.chain((!text.trim().is_empty()).then_some(text.len()));
    ends.scan(0, |start, end| Some(text[std::mem::replace(start, end + 1)..end].trim()))
}

/// Each line, with where it starts.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain((!text.ends_with('\n')).then_some(text.len()));
    ends.scan(0, |next, end| {
        let start = std::mem::replace(next, end + 1);
        Some((start, &text[start..end]))
    })
}

/// A line up to its comment.
pub(crate) fn before_comment(line: &str) -> &str {
    let mut at = 0;
    while let Some(found) = memchr::memchr2(b'"', b'/', &line.as_bytes()[at..]) {
        at += found;
        if line[at..].starts_with("//") {
            return &line[..at];
        }
        at = group_end(line, at);
    }
    line
}

/// A line without its comment or the space around it.
pub(crate) fn code(line: &str) -> &str {
    before_comment(line).trim_ascii()
}

/// An instruction, and the `, loc "file":1:2, scope 3` that ends it. Either half of that may be missing.
pub(crate) fn split_location(code: &str) -> (&str, &str) {
    fn before_number<'t>(text: &'t str, marker: &str) -> Option<&'t str> {
        let rest = text.trim_end_matches(|character: char| character.is_ascii_digit());
        rest.strip_suffix(marker).filter(|_| rest.len() < text.len())
    }
    let unscoped = before_number(code, ", scope ").unwrap_or(code);
    let file = before_number(unscoped, ":").and_then(|rest| before_number(rest, "\":"));
    code.split_at(file.and_then(|file| file.rfind(", loc ")).unwrap_or(unscoped.len()))
}

/// The ids of the archetypes that instructions open. They are unique in a module and differ from compile to compile.
pub(crate) fn archetype_ids(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(b'"', text.as_bytes()).filter_map(|quote| {
        let is_id = ["@opened(", "@pack_element(", ", uuid "].iter().any(|before| text[..quote].ends_with(before));
        let length = text[quote + 1..].bytes().take_while(|&byte| byte.is_ascii_hexdigit() || byte == b'-').count();
        (is_id && length > 0 && text[quote + 1 + length..].starts_with('"')).then(|| quote + 1..quote + 1 + length)
    })
}

/// The text with each archetype id replaced.
pub(crate) fn map_archetype_ids(text: &str, mut replacement: impl FnMut(&str) -> String) -> String {
    let (mut mapped, mut copied) = (String::with_capacity(text.len()), 0);
    for id in archetype_ids(text) {
        mapped += &text[copied..id.start];
        copied = id.end;
        mapped += &replacement(&text[id]);
    }
    mapped + &text[copied..]
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character.is_ascii() && !is_word_byte(character as u8)).filter(|word| !word.is_empty())
}
