//! The canonical order of terms, which depends on their content alone.

use std::cmp::Ordering;

use super::{Node, Term, Terms, Universe};
use crate::TypeName;

impl Universe {
    /// A total order that is the same in every universe. Named types sort by name, then by parameters.
    pub fn compare(&self, a: Term, b: Term) -> Ordering {
        if a == b {
            return Ordering::Equal;
        }
        let (left, right) = (&self[a], &self[b]);
        let own = match (left, right) {
            (&Node::Data { name: x, .. }, &Node::Data { name: y, .. }) | (&Node::Name(x), &Node::Name(y)) => {
                self.compare_names(x, y)
            }
            (Node::Bound(x), Node::Bound(y)) => x.cmp(y),
            (Node::Bits { bits: x, .. }, Node::Bits { bits: y, .. }) => x.cmp(y),
            (Node::Symbol(x), Node::Symbol(y)) => x.cmp(y),
            (Node::String(x), Node::String(y)) => x.cmp(y),
            (Node::Intrinsic(x), Node::Intrinsic(y)) => x.name().cmp(y.name()),
            _ => left.tag().cmp(&right.tag()),
        };
        own.then_with(|| {
            let (left, right) = (children(left), children(right));
            match left.iter().zip(&right).find(|(x, y)| x != y) {
                Some((&x, &y)) => crate::recurse(|| self.compare(x, y)),
                None => left.len().cmp(&right.len()),
            }
        })
    }

    fn compare_names(&self, a: TypeName, b: TypeName) -> Ordering {
        let (left, right) = (self.head(a), self.head(b));
        self.compare(left.name, right.name)
            .then_with(|| self.compare(left.namespace, right.namespace))
            .then_with(|| self.identity(a).cmp(&self.identity(b)))
    }
}

fn children(node: &Node) -> Terms {
    let mut children = Terms::new();
    node.for_each_child(|child| children.push(child));
    children
}
