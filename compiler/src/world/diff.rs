//! The definitions in which two worlds differ. A method that has only moved is not among them.

use inferry_ir::{BindingKind, Location, Node, OutputBudget, OutputError, Term, abridge};
use rustc_hash::FxHashSet;

use super::{Map, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Namespace,
    Type,
    Binding,
    Method,
    Ranking,
}

/// At least one of the worlds has the definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub subject: Subject,
    pub name: String,
    pub before: bool,
    pub after: bool,
    /// Of a method, in the later world if that has it.
    pub location: Location,
}

/// Each key whose value differs, and whether each map has it. `view` gives what counts of a value, if anything does.
fn changed<K: Copy + Eq + std::hash::Hash, V: Clone, T: PartialEq>(
    before: &Map<K, V>,
    after: &Map<K, V>,
    view: impl Fn(&V) -> Option<T>,
) -> Vec<(K, bool, bool)> {
    let keys = before.keys().chain(after.keys().filter(|key| before.get(key).is_none()));
    keys.filter_map(move |&key| {
        let [old, new] = [before, after].map(|map| map.get(&key).and_then(&view));
        (old != new).then_some((key, old.is_some(), new.is_some()))
    })
    .collect()
}

impl World {
    /// What takes `base` to this world, by kind and name. Neither need descend from the other.
    pub fn differences_from(&self, base: &World, budget: &OutputBudget) -> Result<Vec<Difference>, OutputError> {
        let universe = &*self.universe;
        let (mut found, mut size) = (Vec::new(), 0);
        let mut add = |subject, name: String, (before, after), location: Option<&Location>| {
            budget.check(size + name.len())?;
            size += name.len();
            found.push(Difference { subject, name, before, after, location: location.cloned().unwrap_or_default() });
            Ok(())
        };
        for (namespace, before, after) in changed(&base.namespaces, &self.namespaces, |it| Some(it.0.clone())) {
            add(Subject::Namespace, self.path(namespace), (before, after), None)?;
        }
        for ((namespace, name), before, after) in changed(&base.types, &self.types, |&it| Some(it)) {
            add(Subject::Type, self.path(universe.global(namespace, name)), (before, after), None)?;
        }
        let bound =
            |&(it, _): &(inferry_ir::Binding, u32)| (it.kind != BindingKind::Implicit || it.exported).then_some(it);
        for ((namespace, name), before, after) in changed(&base.bindings, &self.bindings, bound) {
            add(Subject::Binding, self.path(universe.global(namespace, name)), (before, after), None)?;
        }
        let (mut methods, mut rankings) = (FxHashSet::default(), FxHashSet::default());
        for (key, ..) in changed(&base.tables, &self.tables, |table| Some(table.version)) {
            let tables = [base.table(key), self.table(key)];
            for table in tables.into_iter().flatten() {
                methods.extend(table.methods().map(|defined| defined.method.head.key));
                let ranked = |pair| tables.map(|table| table.is_some_and(|table| table.outranks(pair)));
                rankings.extend(table.rankings().map(|pair| (pair, ranked(pair))).filter(|(_, [a, b])| a != b));
            }
        }
        for key in methods {
            let (old, new) = (base.method(key), self.method(key));
            if !old.zip(new).is_some_and(|(old, new)| old.is_same(universe, new)) {
                let location = new.or(old).map(|method| &method.location);
                add(Subject::Method, self.method_name(key), (old.is_some(), new.is_some()), location)?;
            }
        }
        for ((winner, loser), sides) in rankings {
            let name = format!("{} over {}", self.method_name(winner), self.method_name(loser));
            add(Subject::Ranking, name, sides.into(), None)?;
        }
        fn order(it: &Difference) -> impl Ord {
            (it.subject, &it.name, it.before, it.after, &it.location.file, it.location.line)
        }
        found.sort_by(|a, b| order(a).cmp(&order(b)));
        Ok(found)
    }

    /// A `Node::Global` or a `Node::Namespace`, with dots.
    pub(crate) fn path(&self, term: Term) -> String {
        let (outer, name) = match self.universe[term] {
            Node::Global { namespace, name } => (Some(namespace), name),
            Node::Namespace { parent, name } => (parent, name),
            _ => (None, term),
        };
        let name = abridge(self.universe.as_symbol(name).unwrap_or("?"));
        outer.map(|outer| abridge(&format!("{}.{name}", self.path(outer)))).unwrap_or(name)
    }

    /// A `Node::Method` as its signature, and its table if that is an overlay.
    pub(crate) fn method_name(&self, key: Term) -> String {
        let universe = &*self.universe;
        let Node::Method { table, signature } = universe[key] else { return universe.display(key).to_string() };
        let overlay = table.map(|table| format!(" in {}", universe.display(table))).unwrap_or_default();
        format!("{}{overlay}", universe.display_signature(signature))
    }
}
