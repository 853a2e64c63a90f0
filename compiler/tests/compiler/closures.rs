//! Random programs with closures, boxes, loops and throws, whose reference counts are balanced by construction.
//! `main(Int64)` is the entry. A function refers only to those before it, so every run ends.

use std::fmt::Write;

use fastrand::Rng;

const FUNCTIONS: usize = 6;

/// Whether a call consumes what it is given: the function's parameters, and a closure of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Convention {
    Owned,
    Guaranteed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A box that holds a number. These are the objects whose freeing is compared.
    Object,
    /// A closure from a number to a number.
    Closure(Convention),
    /// A box that holds such a closure.
    Cell(Convention),
}

#[derive(Clone)]
struct Value {
    name: String,
    kind: Kind,
    is_owned: bool,
}

struct Writer {
    random: Rng,
    text: String,
    names: u32,
    /// For each function so far, its parameters after the number.
    functions: Vec<(Convention, Vec<Kind>)>,
    values: Vec<Value>,
    /// Where the innermost block's own values start.
    scope: usize,
    /// How many values are being made, each for the one before.
    making: u32,
}

pub fn generate(seed: u64) -> String {
    let text = "struct Oops <: Exception; code end\n".to_owned();
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        text,
        names: 0,
        functions: Vec::new(),
        values: Vec::new(),
        scope: 0,
        making: 0,
    };
    // A closure of either convention can always be made from one of the first two.
    writer.function("f0", Convention::Owned, 0);
    writer.function("f1", Convention::Guaranteed, 0);
    for index in 2..FUNCTIONS {
        let (convention, parameters) = (writer.convention(), writer.random.usize(..3));
        writer.function(&format!("f{index}"), convention, parameters);
    }
    writer.function("main", Convention::Owned, 0);
    writer.text
}

impl Writer {
    fn line(&mut self, line: impl AsRef<str>) {
        writeln!(self.text, "{}", line.as_ref()).unwrap();
    }

    fn fresh(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn convention(&mut self) -> Convention {
        if self.random.bool() { Convention::Owned } else { Convention::Guaranteed }
    }

    fn kind(&mut self) -> Kind {
        let convention = self.convention();
        [Kind::Object, Kind::Closure(convention), Kind::Closure(convention), Kind::Cell(convention)]
            [self.random.usize(..4)]
    }

    fn function(&mut self, name: &str, convention: Convention, parameters: usize) {
        let kinds: Vec<Kind> = (0..parameters).map(|_| self.kind()).collect();
        let is_owned = convention == Convention::Owned;
        self.values = (0..).zip(&kinds).map(|(at, &kind)| Value { name: format!("%p{at}"), kind, is_owned }).collect();
        let attribute =
            *self.random.choice(&["@transparent", "@transparent", "@transparent", "@noinline", ""]).unwrap();
        let number = if self.random.bool() { "%x::Int64" } else { "%x" };
        let rest: String = self.values.iter().map(|value| format!(", {}", value.name)).collect();
        self.line(format!("{attribute} function {name}({number}{rest})\n $r = %x"));
        self.scope = 0;
        self.statements(2, if name == "main" { 6 } else { 3 });
        self.line("return $r\nend");
        self.functions.push((convention, kinds));
    }

    /// Ends by releasing the values of the scope.
    fn statements(&mut self, depth: u32, most: u32) {
        for _ in 0..self.random.u32(1..=most) {
            self.statement(depth);
        }
        self.release_from(self.scope);
        self.values.truncate(self.scope);
    }

    fn block(&mut self, depth: u32) {
        let outer = std::mem::replace(&mut self.scope, self.values.len());
        self.statements(depth - 1, 2);
        self.scope = outer;
    }

    fn release_from(&mut self, start: usize) {
        for value in self.values.clone()[start..].iter().rev().filter(|value| value.is_owned) {
            self.line(format!("release {}", value.name));
        }
    }

    fn statement(&mut self, depth: u32) {
        let (n, can_call) = (self.fresh(), self.functions.len() >= 2);
        match self.random.u8(..if depth == 0 { 9 } else { 11 }) {
            0 => {
                self.line(format!("branch rem($r, 5) == 3, throw{n}, go{n}\nthrow{n}:"));
                self.release_from(0);
                self.line(format!("%oops{n} = new Oops($r)\n throw(%oops{n})\n unreachable\ngo{n}:"));
            }
            1..=3 if can_call => {
                let convention = self.convention();
                let closure = self.find(Kind::Closure(convention));
                self.call(&closure.clone(), &[], convention, &[closure]);
            }
            4..=6 if can_call => {
                let index = self.random.usize(..self.functions.len());
                let (convention, kinds) = self.functions[index].clone();
                let arguments: Vec<String> = kinds.into_iter().map(|kind| self.find(kind)).collect();
                self.call(&format!("f{index}"), &arguments, convention, &arguments);
            }
            7 if can_call => {
                let (convention, thin) =
                    if self.random.bool() { (Convention::Owned, 0) } else { (Convention::Guaranteed, 1) };
                let (cell, new) = (self.find(Kind::Cell(convention)), self.closure_of(thin));
                self.take(&new);
                self.line(format!("%old{n} = load_box {cell}\n store_box {cell}, {new}\n release %old{n}"));
            }
            9 => {
                self.line(format!("branch iseven($r), yes{n}, no{n}\nyes{n}:"));
                self.block(depth);
                self.line(format!("goto join{n}\nno{n}:"));
                self.block(depth);
                self.line(format!("join{n}:"));
            }
            10 => {
                self.line(format!("$i{n} = 0\nloop{n}:"));
                self.block(depth);
                self.line(format!("$i{n} = $i{n} + 1\n branch $i{n} < 2, loop{n}, after{n}\nafter{n}:"));
            }
            _ => {
                let object = self.find(Kind::Object);
                self.line(format!("%v{n} = load_box {object}\n $r = ($r * 3) + %v{n}\n store_box {object}, %v{n} + 1"));
            }
        }
    }

    /// Calls in a region whose handler either carries on, or releases everything and throws again.
    fn call(&mut self, callee: &str, arguments: &[String], convention: Convention, passed: &[String]) {
        let (n, mark) = (self.fresh(), if self.one_in(6) { "@transparent" } else { "" });
        self.line(format!("%region{n} = enter try{n}, catch{n}\ntry{n}:"));
        if convention == Convention::Owned {
            self.take_all(passed);
        }
        let rest: String = arguments.iter().map(|argument| format!(", {argument}")).collect();
        self.line(format!("{mark} $r = {callee}($r{rest})\n leave %region{n}\n goto done{n}"));
        self.line(format!("catch{n}:\n %error{n} = caught\n popexception %region{n}"));
        if self.one_in(3) {
            self.line("$r = $r + 1");
        } else {
            self.release_from(0);
            self.line(format!("throw(%error{n})\n unreachable"));
        }
        self.line(format!("done{n}:"));
    }

    /// Gets a reference to give away: a new one, or the last one if the value belongs to this scope.
    fn take(&mut self, name: &str) {
        match self.values.iter().position(|value| value.name == name && value.is_owned) {
            Some(at) if at >= self.scope && self.random.bool() => _ = self.values.remove(at),
            _ => self.line(format!("retain {name}")),
        }
    }

    fn take_all(&mut self, names: &[String]) {
        names.iter().for_each(|name| self.take(name));
    }

    fn define(&mut self, kind: Kind, instruction: String) -> String {
        let name = format!("%t{}", self.fresh());
        self.line(format!("{name} = {instruction}"));
        self.values.push(Value { name: name.clone(), kind, is_owned: true });
        name
    }

    /// A value of this kind, which is made if need be. Making it gives away no value that was there before.
    fn find(&mut self, kind: Kind) -> String {
        let known: Vec<_> = self.values.iter().filter(|value| value.kind == kind).map(|it| it.name.clone()).collect();
        if !self.one_in(4)
            && let Some(name) = self.random.choice(known)
        {
            return name;
        }
        let outer = std::mem::replace(&mut self.scope, self.values.len());
        self.making += 1;
        let name = self.make(kind);
        self.making -= 1;
        self.scope = outer;
        name
    }

    fn make(&mut self, kind: Kind) -> String {
        match kind {
            Kind::Object => {
                let (object, label) = (self.define(kind, "alloc_box Int64".to_owned()), self.fresh());
                self.line(format!("store_box {object}, {}", label * 1000));
                object
            }
            Kind::Cell(convention) => {
                let ty = if self.random.bool() { "Any" } else { "Function" };
                let (closure, cell) =
                    (self.find(Kind::Closure(convention)), self.define(kind, format!("alloc_box {ty}")));
                self.take(&closure);
                self.line(format!("store_box {cell}, {closure}"));
                cell
            }
            Kind::Closure(convention) if self.making < 4 && self.one_in(3) => {
                let cell = self.find(Kind::Cell(convention));
                let closure = self.define(kind, format!("load_box {cell}"));
                self.line(format!("retain {closure}"));
                closure
            }
            Kind::Closure(convention) => {
                let fitting: Vec<_> =
                    (0..self.functions.len()).filter(|&at| self.functions[at].0 == convention).collect();
                // The first has no captures, so making values ends.
                let index =
                    if self.making > 2 || self.one_in(4) { fitting[0] } else { self.random.choice(fitting).unwrap() };
                self.closure_of(index)
            }
        }
    }

    fn closure_of(&mut self, index: usize) -> String {
        let (convention, kinds) = self.functions[index].clone();
        let mut captures: Vec<String> = kinds.into_iter().map(|kind| self.find(kind)).collect();
        let (mut function, kind) = (format!("f{index}"), Kind::Closure(convention));
        let mark = if convention == Convention::Guaranteed { "@guaranteed" } else { "" };
        if self.random.bool() {
            let n = self.fresh();
            self.line(format!("%f{n} = function_ref {function}"));
            function = format!("%f{n}");
        }
        self.take_all(&captures);
        if captures.is_empty() {
            return self.define(kind, format!("{mark} thin_to_thick {function}"));
        }
        if captures.len() > 1 && self.one_in(3) {
            function = self.define(kind, format!("{mark} partial_apply {function}({})", captures.pop().unwrap()));
            self.values.pop();
        }
        self.define(kind, format!("{mark} partial_apply {function}({})", captures.join(", ")))
    }
}
