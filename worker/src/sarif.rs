//! A check's matches as a SARIF 2.1.0 log, which code-scanning services read.

use inferry_ir::{OutputBudget, OutputError};
use inferry_proto::v1;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

fn location(file: &str, line: u32) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri =
        format!("{scheme}{}", utf8_percent_encode(if file.is_empty() { "unknown" } else { file }, ESCAPED_IN_PATH));
    json!({ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": { "startLine": line.max(1) } } })
}

/// In a message, braces are placeholders and brackets are links.
fn message(text: &str) -> Value {
    let escaped = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({ "text": escaped.replace('{', "{{").replace('}', "}}") })
}

/// `tests` are the names of all that was denied.
pub(crate) fn log(tests: &[String], matches: &[v1::Match], budget: &OutputBudget) -> Result<String, OutputError> {
    // A frame takes about this much as a value in memory, and a quarter of that as text.
    const FRAME_BYTES: usize = 4096;
    let frames = || matches.iter().flat_map(|found| &found.chain);
    budget.check(frames().map(|it| FRAME_BYTES / 4 + it.file.len() + it.function.len()).sum())?;
    let rules: Vec<_> = tests.iter().map(|name| json!({ "id": name })).collect();
    let result = |found: &v1::Match| {
        let frames = found.chain.iter().rev().map(|frame| {
            let mut location = location(&frame.file, frame.line);
            location["message"] = message(&frame.function);
            json!({ "location": location })
        });
        budget.check(0)?;
        Ok(json!({
            "ruleId": found.test,
            "level": "error",
            "message": message(&found.message),
            "locations": [location(&found.file, found.line)],
            "stacks": [{ "frames": frames.collect::<Vec<_>>() }],
        }))
    };
    let driver = json!({ "name": "Inferry", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    let run =
        json!({ "tool": { "driver": driver }, "results": matches.iter().map(result).collect::<Result<Vec<_>, _>>()? });
    let log = format!(
        "{:#}\n",
        json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] })
    );
    budget.spend(log.len()).map(|()| log)
}
