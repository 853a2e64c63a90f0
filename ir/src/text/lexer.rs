//! Splits text into tokens. A line ends a statement, except inside brackets or after a comma.

use logos::Logos;

use super::report::{Position, Result, fault};
use crate::{Term, Universe};

/// Words that mean something to the parser in some place where a name could stand. As names they are quoted.
pub(super) const RESERVED: &[&str] =
    &["true", "false", "nothing", "Union", "Vararg", "typeof", "const", "global", "where", "end", "<:", ">:"];

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\u{a0}]+")]
#[logos(skip(r"#[^\r\n]*", allow_greedy = true))]
#[logos(subpattern word = r"[\p{XID_Start}_][\p{XID_Continue}!]*")]
#[logos(subpattern string = r#""([^"\\\r\n]|\\[^\r\n])*""#)]
pub(super) enum Kind {
    #[regex(r"(?&word)'*")]
    Word,
    #[regex(r"var(?&string)'*")]
    QuotedName,
    #[regex(r"[-+*/\\^&|~!<>÷⊻]|[<>=!]=|[=!]==|<<|>>>?|[<>]:")]
    Operator,
    #[regex(r"%\p{XID_Continue}+")]
    Value,
    #[regex(r"-?[0-9][0-9_]*")]
    Integer,
    #[regex(r"0x[0-9a-fA-F]+")]
    Hexadecimal,
    #[regex(r"-?[0-9]+(\.[0-9]+([eEf][-+]?[0-9]+)?|[eEf][-+]?[0-9]+)")]
    Float,
    #[regex(r"(?&string)")]
    String,
    #[regex(r"'[^'\\\r\n]'")]
    Character,
    #[regex(r"[@$(){},:=.]|::|=>|\.\.\.")]
    Mark,
    #[regex(r"\r\n|[\r\n;]")]
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub position: Position,
    /// Whether it touches the token before it.
    pub adjacent: bool,
}

/// Primes tell apart variables that have the same symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub symbol: Term,
    pub primes: u32,
}

fn is_one_token(text: &str, kind: Kind) -> bool {
    let mut lexer = Kind::lexer(text);
    lexer.next() == Some(Ok(kind)) && lexer.slice() == text
}

pub(super) fn is_identifier(text: &str) -> bool {
    is_one_token(text, Kind::Word) && !text.ends_with('\'')
}

pub(super) fn is_operator(text: &str) -> bool {
    is_one_token(text, Kind::Operator)
}

/// The last token is always an `End`.
pub(super) fn tokenize(text: &str) -> Result<Vec<Token<'_>>> {
    let text = text.trim_start_matches('\u{feff}');
    let mut tokens = Vec::<Token>::new();
    let (mut position, mut consumed) = ((1, 1), 0);
    let mut open = Vec::<Token>::new();
    for (kind, span) in Kind::lexer(text).spanned() {
        let (gap, slice) = (&text[consumed..span.start], text.get(span.clone()).unwrap_or_default());
        position.1 += gap.chars().count() as u32;
        let Ok(kind) = kind else {
            return match text[span.start..].chars().next().unwrap_or_default() {
                '"' => fault(position, "this string does not end on its line"),
                other => fault(position, format!("unexpected character {other:?}")),
            };
        };
        let adjacent = gap.is_empty() && !text[..span.start].ends_with(['\r', '\n']);
        let line_break = kind == Kind::Newline && slice != ";";
        let token = Token { kind, text: slice, position, adjacent };
        match slice {
            "(" | "{" => open.push(token),
            ")" | "}" => _ = open.pop(),
            _ => {}
        }
        if !line_break || open.is_empty() && tokens.last().is_none_or(|last| last.text != ",") {
            tokens.push(token);
        }
        position =
            if line_break { (position.0 + 1, 1) } else { (position.0, position.1 + slice.chars().count() as u32) };
        consumed = span.end;
    }
    if let Some(bracket) = open.last() {
        return fault(bracket.position, format!("this `{}` is never closed", bracket.text));
    }
    let last = tokens.iter().rfind(|token| token.kind != Kind::Newline);
    let position =
        last.map_or((1, 1), |token| (token.position.0, token.position.1 + token.text.chars().count() as u32));
    tokens.push(Token { kind: Kind::End, text: "", position, adjacent: false });
    Ok(tokens)
}

impl Token<'_> {
    pub(super) fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::QuotedName | Kind::Operator)
    }

    /// The name that a word, quoted name or operator spells.
    pub(super) fn name(&self, universe: &Universe) -> Result<Name> {
        let bare = self.text.trim_end_matches('\'');
        let symbol = match self.kind {
            Kind::QuotedName => quoted_symbol(universe, &bare["var".len()..], self.position)?,
            _ => universe.symbol(bare),
        };
        Ok(Name { symbol, primes: (self.text.len() - bare.len()) as u32 })
    }
}

pub(super) fn quoted_symbol(universe: &Universe, quoted: &str, position: Position) -> Result<Term> {
    match str::from_utf8(&unescape(quoted, position)?) {
        Ok(name) => Ok(universe.symbol(name)),
        Err(_) => fault(position, "a name must be valid UTF-8"),
    }
}

/// The bytes of a string token.
pub(super) fn unescape(quoted: &str, position: Position) -> Result<Vec<u8>> {
    let mut source = quoted[1..quoted.len() - 1].bytes();
    let mut bytes = Vec::with_capacity(quoted.len());
    while let Some(byte) = source.next() {
        let digit = |source: &mut std::str::Bytes| char::from(source.next()?).to_digit(16);
        let decoded = match (byte, (byte == b'\\').then(|| source.next()).flatten()) {
            (byte, None) | (_, Some(byte @ (b'"' | b'\\' | b'$'))) => Some(byte),
            (_, Some(b'n')) => Some(b'\n'),
            (_, Some(b'r')) => Some(b'\r'),
            (_, Some(b't')) => Some(b'\t'),
            (_, Some(b'x')) => digit(&mut source).zip(digit(&mut source)).map(|(high, low)| (high * 16 + low) as u8),
            _ => None,
        };
        match decoded {
            Some(byte) => bytes.push(byte),
            None => return fault(position, r#"a string's escapes are \", \\, \$, \n, \r, \t, and \x with two digits"#),
        }
    }
    Ok(bytes)
}
