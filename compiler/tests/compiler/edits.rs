//! Random programs and edits of them. Beside the recursive functions of `programs` there are layers `gN(x)`, which
//! mostly call lower ones, so that many edits leave a caller's types as they were.

use fastrand::Rng;

use super::programs::{self, FUNCTIONS};

const LAYERS: usize = 8;

pub fn program(random: &mut Rng) -> String {
    let layers: String = (0..LAYERS).map(|index| layer(random, index)).collect();
    let fixed = "const LIMIT = 3\nmeet(::Int64, ::Any) = 1\ncount(%n) = down(%n)\n";
    let down =
        "function down(%n)\nbranch %n > 0, more, done\nmore:\nreturn count(%n - 1)\ndone:\nreturn score(%n)\nend\n";
    programs::generate(random.u64(..)) + fixed + down + &layers
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn layer(random: &mut Rng, index: usize) -> String {
    let mut operand = || {
        let argument = pick(random, &["%x", "%x", "%x", "%x", "2", "LIMIT", "(%x,)", "Wrap(%x)"]);
        match random.u8(..20) {
            0 => format!("g{}({argument})", random.usize(..LAYERS)),
            1 => format!("f{}({argument}, 1, 2)", random.usize(..FUNCTIONS)),
            2..14 if index + 1 < LAYERS => format!("g{}({argument})", random.usize(index + 1..LAYERS)),
            _ => pick(random, &["score(%x)", "peel(%x)", "meet(%x, %x)", "count(%x)", "%x", "LIMIT", "7"]).to_owned(),
        }
    };
    let (a, b) = (operand(), operand());
    let body = if random.bool() { format!("first(({a}, {b}))") } else { format!("{a} + {b}") };
    format!("{} g{index}(%x) = {body}\n", pick(random, &["", "", "", "", "@noinline", "@inline"]))
}

pub fn edit(random: &mut Rng) -> String {
    let value = pick(random, &["1", "2", "3", "2.5", "LIMIT", "%x", "%x + 1", "(%x + %x) + (%x * %x)", "nothing"]);
    let method = pick(
        random,
        &["score(%x::Int64)", "score(%x::Float64)", "score(%x::Real)", "peel(%x)", "peel(%x::Int64)", "g7(%x::Int64)"],
    );
    match random.u8(..20) {
        0..6 => {
            let index = random.usize(..LAYERS);
            layer(random, index)
        }
        6 | 7 => programs::function(random.u64(..), random.usize(..FUNCTIONS)),
        8..13 => format!("{method} = {value}"),
        13 => format!("delete {}", method.replace("%x::", "").replace("%x", "Any")),
        14 => format!("const LIMIT = {}", pick(random, &["3", "4", "0.5"])),
        15 => pick(random, &["meet(::Any, ::Int64) = 2.5", "meet(::Int64, ::Int64) = 3", "delete meet(Int64, Any)"])
            .into(),
        16 => "outranks meet(Int64, Any), meet(Any, Int64)".into(),
        17 => format!("mutable struct Cell; content{} end", pick(random, &["", "::Int64", "; spare"])),
        18 => "struct Wrap{T}; inner::T; tag::Int64 end\nWrap(%x::T) where T = new Wrap{T}(%x, 1)".into(),
        _ => format!("struct Other{0} end\nscore(::Other{0}) = 0", random.u8(..)),
    }
}

pub fn signature(random: &mut Rng) -> String {
    let argument = pick(random, &["Int64", "Int64", "Int64", "Float64", "Wrap{Int64}", "Real"]);
    match random.u8(..4) {
        0 => format!("f{}({argument}, Int64, Int64)", random.usize(..FUNCTIONS)),
        _ => format!("g{}({argument})", random.usize(..3)),
    }
}
