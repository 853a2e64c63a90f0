//! Random programs with loops, slots that may be undefined, type tests, exceptions, and recursion that grows types.
//! Each function is `fN(x, y, depth)`, and every run ends because loops and calls use up fuel.

use std::fmt::Write;

use fastrand::Rng;

pub const FUNCTIONS: usize = 5;

const PREAMBLE: &str = "
struct Wrap{T}; inner::T end
Wrap(%x::T) where T = new Wrap{T}(%x)
mutable struct Cell; content end
peel(%x) = %x
peel(%x::Wrap) = %x.inner
peel(%x::Tuple) = first(%x)
score(::Int64) = 1
score(::Float64) = 2.5
score(::Nothing) = nothing
pack(%xs...) = %xs
";

pub fn generate(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), text: PREAMBLE.into(), names: 0 };
    (0..FUNCTIONS).for_each(|index| writer.function(index));
    writer.text
}

/// Another definition of one of the functions.
pub fn function(seed: u64, index: usize) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), text: String::new(), names: 0 };
    writer.function(index);
    writer.text
}

struct Writer {
    random: Rng,
    text: String,
    names: u32,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.random.choice(choices).unwrap()
    }

    fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn fresh(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn function(&mut self, index: usize) {
        let attribute = self.pick(&["", "", "@inline", "@noinline", "@aggressive_constprop"]);
        self.line(&format!(
            "{attribute} function f{index}(%x, %y, %depth::Int64)\n local $c\n $a = %x\n $b = %y\n $fuel = 3"
        ));
        self.line("branch %depth <= 0, base, work\n base:\n return $a\n work:");
        self.statements(2);
        let result = self.expression();
        self.line(&format!("return {result}\n end"));
    }

    fn value(&mut self) -> &'static str {
        let rare = self.random.u8(..12) == 0;
        self.pick(if rare { &["$c"] } else { &["$a", "$a", "$a", "$b", "$b", "%x", "%y", "1", "0", "2.5", "nothing"] })
    }

    fn expression(&mut self) -> String {
        let (a, b) = (self.value(), self.value());
        match self.random.u8(..18) {
            0 => format!("{a} + {b}"),
            1 => format!("div({a}, {b})"),
            2 => format!("({a}, {b})"),
            3 => format!("Wrap({a})"),
            4 | 5 => format!("peel({a})"),
            6 => format!("score({a})"),
            7 => format!("pack(({a},)..., {b})"),
            8 => format!("ifelse({}, {a}, {b})", self.condition()),
            9 => self.condition(),
            10..=13 => format!("f{}({a}, {b}, %depth - 1)", self.random.usize(..FUNCTIONS)),
            _ => a.into(),
        }
    }

    fn condition(&mut self) -> String {
        let value = self.value();
        match self.random.u8(..6) {
            0 => format!("({value} === nothing)"),
            1 => format!("!(isa({value}, Number))"),
            2 => format!("({value} === {})", self.value()),
            3 => format!("({value} === true)"),
            _ => format!("isa({value}, {})", self.pick(&["Int64", "Float64", "Tuple", "Wrap", "Number"])),
        }
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.u32(1..4) {
            let (n, slot) = (self.fresh(), self.pick(&["$a", "$b", "$c"]));
            match self.random.u8(..if depth == 0 { 6 } else { 12 }) {
                0..=4 => {
                    let value = self.expression();
                    self.line(&format!("{slot} = {value}"));
                }
                5 => {
                    let (first, second) = (self.value(), self.value());
                    self.line(&format!("%cell{n} = new Cell({first})\n setfield!(%cell{n}, :content, {second})\n {slot} = %cell{n}.content"));
                }
                6..=8 => {
                    // The test is saved, and the variables may change before it is used.
                    let condition = self.condition();
                    self.line(&format!("%test{n} = copy {condition}"));
                    if self.random.bool() {
                        self.statements(0);
                    }
                    self.line(&format!("branch %test{n}, yes{n}, no{n}\n yes{n}:"));
                    self.statements(depth - 1);
                    self.line(&format!("goto join{n}\n no{n}:"));
                    self.statements(depth - 1);
                    self.line(&format!("join{n}:"));
                }
                9 | 10 => {
                    self.line(&format!("loop{n}:"));
                    self.statements(depth - 1);
                    self.line(&format!("$fuel = $fuel - 1\n branch $fuel > 0, loop{n}, after{n}\n after{n}:"));
                }
                _ => {
                    self.line(&format!("%region{n} = enter try{n}, catch{n}\n try{n}:"));
                    self.statements(depth - 1);
                    self.line(&format!("leave %region{n}\n goto after{n}\n catch{n}:\n popexception %region{n}"));
                    self.statements(0);
                    self.line(&format!("after{n}:"));
                }
            }
        }
    }
}
