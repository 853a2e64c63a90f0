//! Errors that show file, line and source.

use std::{ops::Range, sync::Arc};

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use crate::{LONGEST_QUOTE, Location, Malformed};

/// Longer messages, which only quote a huge name or type, are cut short.
const LONGEST_MESSAGE: usize = 1000;

/// In bytes. No more of a line of source is looked at.
const LONGEST_LINE: usize = 64 << 10;

/// Displays as the message, then the place and its line of source.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rendered}")]
pub struct TextError {
    pub location: Location,
    pub message: String,
    rendered: String,
}

/// A line and a column, both from 1.
pub(super) type Position = (u32, u32);

/// An error before it is given its file.
#[derive(Debug)]
pub(super) struct Fault {
    pub position: Position,
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

pub(super) fn fault<T>(position: Position, message: impl Into<String>) -> Result<T> {
    Err(Fault { position, message: message.into() })
}

impl Malformed {
    pub(super) fn at(self, position: Position) -> Fault {
        Fault { position, message: self.0 }
    }
}

impl Fault {
    pub(super) fn in_file(self, file: &Arc<str>, text: &str) -> TextError {
        let Fault { position: (line, column), mut message } = self;
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let location = Location { file: file.clone(), line, column };
        let rendered = render_error(&message, &[(location.clone(), String::new())], &|_| Some(text));
        TextError { location, message, rendered }
    }
}

/// Renders `message` with a note, which may be empty, at each location. `source` gives a file's text, if it is known.
/// The first location is the error's own.
pub fn render_error<'a>(
    message: &'a str,
    notes: &'a [(Location, String)],
    source: &dyn Fn(&str) -> Option<&'a str>,
) -> String {
    let mut elements = Vec::<Element>::new();
    for (index, (location, note)) in notes.iter().enumerate() {
        let text = source(&location.file).map(|text| text.trim_start_matches('\u{feff}'));
        let line = text.zip(location.line.checked_sub(1)).and_then(|(text, before)| lines(text).nth(before as usize));
        let path = &location.file[..location.file.floor_char_boundary(LONGEST_QUOTE)];
        // The renderer takes time and memory for all of a line, though it shows only what is near the mark.
        let line = line.map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]);
        if let Some(line) = line.filter(|line| !line.is_empty() && (location.column as usize) < LONGEST_LINE / 4) {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let mark = kind.span(word_at(line, location.column)).label((!note.is_empty()).then_some(note.as_str()));
            let snippet = Snippet::source(line).path(path).line_start(location.line as usize);
            elements.push(snippet.annotation(mark).into());
        } else {
            let origin = Origin::path(path).line(location.line as usize);
            let is_far_right = line.is_some_and(|line| !line.is_empty());
            elements.push(if is_far_right { origin.char_column(location.column as usize) } else { origin }.into());
            elements.extend((!note.is_empty()).then(|| Level::NOTE.message(note).into()));
        }
    }
    Renderer::plain().render(&[Level::ERROR.primary_title(message).elements(elements)])
}

/// As the lexer counts them: a carriage return alone also ends a line.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// The bytes of the word that starts at `column`, or of the whole line if the column is not known.
fn word_at(line: &str, column: u32) -> Range<usize> {
    let Some(before) = column.checked_sub(1) else { return line.len() - line.trim_start().len()..line.len() };
    let mut rest = line.char_indices().skip(before as usize);
    let start = rest.next().map_or(line.len(), |(at, _)| at);
    let end = rest.find(|&(_, character)| !character.is_alphanumeric() && !matches!(character, '_' | '!'));
    start..end.map_or(line.len(), |(at, _)| at)
}
