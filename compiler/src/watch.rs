//! The observer that passes edit under. It counts their edits, and lists them when asked to.

use std::fmt::Write;

use inferry_ir::{Editor, Instruction, Nodes, Observer, Operand, OutputBudget, OutputError};

use crate::Pass;

/// An editor as passes use it.
pub type Watched = Editor<Watch>;

/// How many instructions a pass touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edits {
    pub inserted: u64,
    pub rewritten: u64,
    pub erased: u64,
}

impl std::ops::AddAssign for Edits {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.rewritten += other.rewritten;
        self.erased += other.erased;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// Not an edit: the instruction was there when the log began.
    Found,
    /// Not an edit: a block started here when the log began.
    Label,
    Inserted,
    /// Rewritten, or given another operand.
    Changed,
    Erased,
}

/// One edit, with the instruction as it is afterwards, or as it was when it was erased. Ids are the editor's.
#[derive(Clone, Debug)]
pub struct Change {
    pub kind: ChangeKind,
    pub id: u32,
    pub instruction: Instruction,
    pub operands: Vec<Operand>,
}

/// What each pass did, in the order in which they ran.
pub type Changes = Vec<(Pass, Vec<Change>)>;

/// The code that the passes start from, then the edits of each that made any. `show` prints one instruction, with
/// each block as `label` and its id.
pub fn print_changes(
    name: &str,
    passes: &[(Pass, Vec<Change>)],
    label: &str,
    budget: &OutputBudget,
    show: impl Fn(&Change) -> String,
) -> Result<String, OutputError> {
    let mut text = String::new();
    for (pass, changes) in passes.iter().filter(|(_, changes)| !changes.is_empty()) {
        _ = writeln!(text, "# {name}: {}", if *pass == Pass::Infer { "before" } else { pass.name() });
        for change in changes {
            budget.check(text.len())?;
            _ = match change.kind {
                ChangeKind::Label if change.id == Editor::ENTRY => Ok(()),
                ChangeKind::Label => writeln!(text, "  {label}{}:", change.id),
                ChangeKind::Found => writeln!(text, "    {}", show(change)),
                ChangeKind::Inserted => writeln!(text, "+   {}", show(change)),
                ChangeKind::Changed => writeln!(text, "~   {}", show(change)),
                ChangeKind::Erased => writeln!(text, "-   {}", show(change)),
            };
        }
    }
    budget.spend(text.len()).map(|()| text)
}

#[derive(Default)]
pub struct Watch {
    edits: Edits,
    log: Option<Vec<Change>>,
}

impl Watch {
    /// If `logged`, the log starts with the code as it is, and each use is reported as soon as it changes.
    pub fn over(editor: Editor, logged: bool) -> Watched {
        let mut editor = editor.observed(|()| Self::default());
        if logged {
            editor.track_uses();
            let mut watch = Self { log: Some(Vec::new()), ..Self::default() };
            for id in editor.ids() {
                watch.record(&editor, if editor.is_label(id) { ChangeKind::Label } else { ChangeKind::Found }, id);
            }
            editor.observer = watch;
        }
        editor
    }

    /// What was done since this was last asked.
    pub fn take(&mut self) -> (Edits, Vec<Change>) {
        (std::mem::take(&mut self.edits), self.log.as_mut().map(std::mem::take).unwrap_or_default())
    }

    #[inline]
    fn record(&mut self, nodes: &Nodes, kind: ChangeKind, id: u32) {
        if let Some(log) = &mut self.log {
            append(log, nodes, kind, id);
        }
    }
}

#[cold]
fn append(log: &mut Vec<Change>, nodes: &Nodes, kind: ChangeKind, id: u32) {
    // Several changes in a row to one instruction read best as one.
    log.pop_if(|last| kind == ChangeKind::Changed && (last.kind, last.id) == (kind, id));
    log.push(Change { kind, id, instruction: *nodes.instruction(id), operands: nodes.peek_operands(id).collect() });
}

impl Observer for Watch {
    #[inline]
    fn inserted(&mut self, nodes: &Nodes, id: u32) {
        self.edits.inserted += 1;
        self.record(nodes, ChangeKind::Inserted, id);
    }

    #[inline]
    fn rewritten(&mut self, nodes: &Nodes, id: u32) {
        self.edits.rewritten += 1;
        self.record(nodes, ChangeKind::Changed, id);
    }

    #[inline]
    fn use_changed(&mut self, nodes: &Nodes, user: u32, _: Operand, _: Operand) {
        self.record(nodes, ChangeKind::Changed, user);
    }

    #[inline]
    fn erasing(&mut self, nodes: &Nodes, id: u32) {
        self.edits.erased += 1;
        self.record(nodes, ChangeKind::Erased, id);
    }
}
