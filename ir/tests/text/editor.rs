//! The editor and what its observer is told.

use inferry_ir::{Body, Cursor, Editor, Instruction, Nodes, Observer, Op, Operand, Origin, Term};

use Operand::{Argument, Result};

#[derive(Default)]
struct Diary(Vec<String>);

impl Observer for Diary {
    fn inserted(&mut self, _: &Nodes, id: u32) {
        self.0.push(format!("new {id}"));
    }

    fn use_changed(&mut self, _: &Nodes, user: u32, old: Operand, new: Operand) {
        self.0.push(format!("{user} uses {new:?}, not {old:?}"));
    }

    fn erasing(&mut self, nodes: &Nodes, id: u32) {
        let users = nodes.ids().filter(|&user| nodes.peek_operands(user).any(|it| it == Result(id))).count();
        assert!(nodes.is_live(id));
        self.0.push(format!("erasing {id} with {users} users"));
    }

    fn erased(&mut self, nodes: &Nodes, id: u32) {
        assert!(!nodes.is_live(id));
        self.0.push(format!("erased {id}"));
    }
}

fn instruction(op: Op) -> Instruction {
    Instruction::new(op, Origin::default())
}

/// Operands are written with the ids that the editor gives, from 1.
fn load(code: &[(Op, &[Operand])]) -> Editor<Diary> {
    let mut body = Body::default();
    let index = |&operand: &Operand| if let Result(id) = operand { Result(id - 1) } else { operand };
    code.iter().for_each(|&(op, operands)| _ = body.push(instruction(op), operands.iter().map(index)));
    Editor::load(&body).observed(|()| Diary::default())
}

fn chain() -> Editor<Diary> {
    let copies = [(Op::Copy, &[Argument(1)][..]), (Op::Copy, &[Result(1)]), (Op::Copy, &[Result(2)])];
    load(&[&copies[..], &[(Op::Return, &[Result(3)])]].concat())
}

#[test]
fn a_replacement_is_told_in_order_and_lazily_unless_uses_are_tracked() {
    let (erasing, changed, erased) = ("erasing 2 with 1 users", "3 uses Argument(2), not Result(2)", "erased 2");
    for (is_tracked, expected) in [(true, [erasing, changed, erased]), (false, [erasing, erased, changed])] {
        let mut editor = chain();
        is_tracked.then(|| editor.track_uses());
        assert!(!editor.take_changed());
        editor.replace(2, Argument(2));
        assert_eq!(editor.operands(3), [Argument(2)]);
        assert_eq!(editor.observer.0, expected);
        assert!(editor.take_changed() && !editor.take_changed());
    }
}

#[test]
fn the_uses_of_a_value_are_replaced_and_it_stays() {
    let mut editor = chain();
    editor.replace_uses(Argument(1), Argument(2));
    assert_eq!(editor.users(1)[..], [2]);
    editor.replace_uses(Result(2), Result(1));
    assert_eq!(editor.operands(1), [Argument(2)]);
    assert!(editor.users(1)[..] == [2, 3] && editor.is_live(2) && !editor.is_used(2));
}

#[test]
fn several_results_are_replaced_pairwise() {
    let part = (Op::Part, &[Result(1)][..]);
    let mut editor = load(&[(Op::Call, &[Argument(0)]), part, part, (Op::Jump, &[Result(3), Result(2)])]);
    editor.replace_results(1, &[Argument(1), Argument(2)]);
    assert_eq!(editor.ids().collect::<Vec<_>>(), [0, 4]);
    assert_eq!(editor.operands(4), [Argument(2), Argument(1)]);
}

#[test]
fn a_dead_chain_goes_only_when_asked_and_only_if_it_is_still_dead() {
    let mut editor = chain();
    editor.set_operand(4, 0, Operand::Constant(Term::NOTHING));
    editor.erase_later(3);
    let keeper = editor.insert(4, instruction(Op::Retain), [Result(1)]);
    assert!(editor.is_live(3));
    editor.erase_dead(|instruction| instruction.op == Op::Copy);
    assert_eq!(editor.ids().collect::<Vec<_>>(), [0, 1, keeper, 4]);
}

/// Against a plain list: whatever happens, the walk goes on after the last instruction met that is still there.
#[test]
fn a_cursor_survives_random_edits_and_uses_stay_right() {
    for seed in 0..300 {
        let (mut random, mut editor) = (fastrand::Rng::with_seed(seed), chain());
        let (mut model, mut met, mut cursor) = (vec![1, 2, 3, 4], 0, Cursor::default());
        while let Some(id) = cursor.advance(&editor) {
            assert_eq!(id, model[met], "seed {seed}");
            met += 1;
            for _ in 0..random.u8(..3) {
                let at = random.usize(met.saturating_sub(1).min(model.len() - 1)..model.len());
                if at + 1 < model.len() && random.bool() {
                    editor.replace(model.remove(at), at.checked_sub(1).map_or(Argument(1), |at| Result(model[at])));
                    met -= usize::from(at < met);
                    if at == met {
                        break;
                    }
                } else if at >= met && at > 0 && model.len() < 40 {
                    model.insert(at, editor.insert(model[at], instruction(Op::Copy), [Result(model[at - 1])]));
                }
            }
            let used = model[random.usize(..model.len())];
            let mut users = model.clone();
            users.retain(|&user| editor.peek_operands(user).any(|it| it == Result(used)));
            users.sort_unstable();
            assert_eq!(editor.users(used)[..], users, "seed {seed}");
        }
        assert_eq!(met, model.len(), "seed {seed}");
    }
}
