# The worked example of the docs gives right derivatives.

include(joinpath(REPOSITORY, "examples", "julia", "forward_mode.jl"))

function newton_root(x)
    root = 1.0
    while true
        next = (root + x / root) / 2
        next == root && return root
        root = next
    end
end

@testset "$name" for (name, f, slope) in [
    ("a formula", x -> sin(x)^2 * exp(-x), x -> (2cos(x) - sin(x)) * sin(x) * exp(-x)),
    ("a loop", newton_root, x -> 0.5 / sqrt(x)),
    ("a sum of a function", x -> sum(k -> sin(k * x), 1:40), x -> sum(k * cos(k * x) for k in 1:40)),
    ("a sum of a generator", x -> sum(x^k / k for k in 1:5), x -> sum(x^k for k in 0:4)),
    ("a sum of an array", x -> sum([log(k + x) for k in 1:2000]), x -> sum(1 / (k + x) for k in 1:2000)),
    ("a constant", x -> sqrt(2.0), x -> 0.0),
]
    @test ForwardMode.derivative(f, 0.7) ≈ slope(0.7)
end

@testset "an operation without a rule is an error" begin
    @test_throws "no rule covers abs_float" ForwardMode.derivative(abs, 0.7)
end

@testset "the examples in $page" for page in ("README.md", "docs/julia.md", "docs/patterns.md", "docs/forward-mode.md")
    blocks = [String(block[1]) for block in eachmatch(r"```julia\n(.*?)```"s, read(joinpath(REPOSITORY, page), String))]
    program = only(filter(contains("# prints"), blocks))
    @test cd(() -> in_new_process(program), REPOSITORY) == match(r"# prints (.*)", program)[1]
end
