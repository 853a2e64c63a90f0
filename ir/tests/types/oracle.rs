//! Runs a Julia script that writes with `encode.jl`, and reads its terms and answers into a universe.

use std::{collections::HashMap, env, process::Command, sync::LazyLock};

use inferry_ir::{Digester, Field, Node, Term, TypeDefinition, TypeHead, TypeKind, TypeName, Universe, Variable};

/// The answers of `oracle.jl`. `INFERRY_TYPES_SEED` and `INFERRY_TYPES_PAIRS` choose other pairs than the usual 100,000.
pub static ORACLE: LazyLock<Oracle> = LazyLock::new(|| {
    let setting = |name: &str, usual: &str| env::var(name).unwrap_or_else(|_| usual.to_owned());
    Oracle::ask("types/oracle.jl", &[setting("INFERRY_TYPES_SEED", "1"), setting("INFERRY_TYPES_PAIRS", "100000")])
});

#[derive(Default)]
pub struct Oracle {
    pub universe: Universe,
    names: Vec<TypeName>,
    terms: Vec<Term>,
    facts: HashMap<String, Vec<Vec<Term>>>,
}

impl Oracle {
    /// Runs a script, whose path is from the `tests` directory.
    pub fn ask(script: &str, arguments: &[String]) -> Self {
        let output = Command::new("julia")
            .args(["--startup-file=no", "-O0", &format!("{}/tests/{script}", env!("CARGO_MANIFEST_DIR"))])
            .args(arguments)
            .output()
            .expect("julia is on PATH");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut oracle = Self::default();
        String::from_utf8(output.stdout).unwrap().lines().for_each(|line| oracle.read(line));
        oracle
    }

    /// The terms of each fact with this label.
    pub fn facts(&self, label: &str) -> &[Vec<Term>] {
        self.facts.get(label).map_or(&[], Vec::as_slice)
    }

    fn read(&mut self, line: &str) {
        let (sort, rest) = line.split_once(' ').unwrap();
        let (first, rest) = rest.split_once(' ').unwrap();
        match sort {
            "name" => self.names.push(self.read_name(first, rest)),
            "term" => self.terms.push(self.read_term(first, rest)),
            "define" => self.define(self.names[first.parse::<usize>().unwrap()], rest),
            _ => {
                let terms = self.read_terms(rest);
                self.facts.entry(first.to_owned()).or_default().push(terms);
            }
        }
    }

    fn read_terms(&self, numbers: &str) -> Vec<Term> {
        numbers.split_whitespace().map(|number| self.terms[number.parse::<usize>().unwrap()]).collect()
    }

    fn read_name(&self, kind: &str, rest: &str) -> TypeName {
        let u = &self.universe;
        let [arity, module, name] = rest.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("bad name: {rest}") };
        let name = u.symbol(name);
        TypeName::built_in().find(|&known| module == "Core" && u.head(known).name == name).unwrap_or_else(|| {
            let kind = match kind {
                "abstract" => TypeKind::Abstract,
                "mutable" => TypeKind::Mutable,
                "struct" => TypeKind::Struct,
                bits => TypeKind::Primitive(bits.parse().unwrap()),
            };
            let namespace = u.intern(Node::Namespace { parent: None, name: u.symbol(module) });
            let head = TypeHead { namespace, name, kind, arity: arity.parse().unwrap() };
            u.declare(Digester::new("test type").number(self.names.len() as u64).finish(), head)
        })
    }

    fn read_term(&self, form: &str, rest: &str) -> Term {
        let u = &self.universe;
        let (first, others) = rest.split_once(' ').unwrap_or((rest, ""));
        match form {
            "symbol" => u.symbol(rest),
            "bound" => u.intern(Node::Bound(rest.parse().unwrap())),
            "bits" => u.bits(self.read_terms(first)[0], others.parse().unwrap()),
            "data" => u.data(self.names[first.parse::<usize>().unwrap()], &self.read_terms(others)),
            _ => match (form, &self.read_terms(rest)[..]) {
                ("union", members) => u.union_of_distinct(members),
                ("where", &[name, lower, upper, body]) => {
                    u.intern(Node::Where { variable: Variable { name, lower, upper }, body })
                }
                ("vararg", parts) => u.intern(Node::Vararg { element: parts[0], count: parts.get(1).copied() }),
                ("module", &[name]) => u.intern(Node::Namespace { parent: None, name }),
                ("struct", &[ty, ref fields @ ..]) => u.intern(Node::Struct { ty, fields: fields.into() }),
                _ => panic!("bad term: {form} {rest}"),
            },
        }
    }

    fn define(&self, name: TypeName, line: &str) {
        let (parts, fields) = line.split_once('|').unwrap_or((line, ""));
        let (parts, fields) = (self.read_terms(parts), self.read_terms(fields));
        let field =
            |parts: &[Term]| Field { name: parts[0], ty: parts[1], constant: false, atomic: parts[2] == Term::TRUE };
        let variable = |parts: &[Term]| Variable { name: parts[0], lower: parts[1], upper: parts[2] };
        let definition = TypeDefinition {
            parameters: parts[1..].chunks(3).map(variable).collect(),
            supertype: parts[0],
            fields: fields.get(2..).unwrap_or_default().chunks(3).map(field).collect(),
            initialized: fields.first().map_or(0, |&count| self.universe.as_int(count).unwrap() as u32),
            recursive: fields.get(1) == Some(&Term::TRUE),
            representation: None,
            max_methods: None,
        };
        self.universe.define(name, definition);
    }
}
