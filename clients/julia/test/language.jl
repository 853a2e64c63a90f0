# Each feature of the language gives Julia's outcome, a type as precise as Julia's, and true claims.

module Language

using Base.Experimental: @opaque
using Base.ScopedValues: ScopedValue, with

keywords(x; scale = 2, rest...) = x * scale + length(rest)
by_keyword(x) = keywords(x; scale = 0.5, other = :a)
unknown_keyword(x) = round(x; places = 1)

general(::Real) = 1.0
general(x::Int) = invoke(general, Tuple{Real}, x) + x
misfit(x) = invoke(general, Tuple{Real}, x)

struct Countdown{N} end
Base.iterate(::Countdown{N}, ::Val{K} = Val(N)) where {N,K} = K == 0 ? nothing : (isodd(K) ? K : 1.0K, Val(K - 1))
splat_iterator(x) = (x, Countdown{3}()...)
splat_pair(pair) = +(pair...)
splat_unknown(xs) = max(0, xs...)

closure_called(x) = (@opaque y -> x + y)(2)
closure_nested(x) = (@opaque (ys...) -> (@opaque () -> (x, ys))())(1, 'c')
closure_typed(x) = (@opaque Tuple{Any} -> Float64 y -> y)(x)
closure_misfit(x) = (@opaque (y::Int) -> y)(x)
@noinline apply(f, x) = f(x)
closure_passed(x) = apply(@opaque(Tuple{Int} -> Int, y -> x * y), 3)

foreign(text) = @ccall strlen(text::Cstring)::Csize_t
callback(x) = ccall(@cfunction(abs, Int, (Int,)), Int, (Int,), x)

mutable struct Counter
    @atomic count::Int
end
function atomics(n)
    counter = Counter(n)
    @atomic counter.count += 1
    return (@atomicswap counter.count = 5), (@atomicreplace counter.count 5 => 6), (@atomic counter.count max 9)
end
plain_write(n) = (Counter(n).count = 1)
atomic_memory(n) = (memory = AtomicMemory{Int}(undef, 1); @atomic memory[1] = n; @atomic memory[1] += 1)

const DEPTH = ScopedValue(0)
scoped(n) = with(() -> DEPTH[] + 1, DEPTH => n), DEPTH[]

global TYPED::Float64 = 0
global UNTYPED = 0
globals(x) = (global TYPED = x; global UNTYPED = x; (TYPED, UNTYPED))
modified_global(x) = (global TYPED = 0; modifyglobal!(Language, :TYPED, +, x))

function handlers(x)
    log = Symbol[]
    result = try
        try
            x > 0 ? 10 ÷ (x - 1) : error("negative")
        catch problem
            problem isa DivideError || rethrow()
            nothing
        else
            push!(log, :else)
            1
        finally
            push!(log, :finally)
        end
    catch
        0.5
    end
    return result, log
end

unspecialised(@nospecialize(x)) = x
Base.@nospecializeinfer uninferred(@nospecialize(x)) = x
specialisation(x) = (unspecialised(x), uninferred(x))

Base.@assume_effects :terminates_locally function triangle(n)
    total = 0
    for k in 1:n
        total += k
    end
    return total
end
promised() = Val(triangle(4))

@noinline Base.@constprop :aggressive eager(x, flag) = flag ? x : "no"
Base.@constprop :none reluctant(x, flag) = flag ? x : "no"
propagation(x) = (eager(x, true), reluctant(x, true))

Base.Experimental.@max_methods 1 function narrow end
Base.Experimental.@max_methods 5 function wide end
for type in (Int, Char)
    @eval narrow(::$type) = 1
end
for type in (Int, Char, Bool, String, Symbol)
    @eval wide(::$type) = 1
end
limits(xs) = (narrow(xs[1]), wide(xs[1]))

mapped(xs) = map(x -> x / 2, xs)
collected(n) = [(k, 'c') for k in 1:n if isodd(k)]
asked(x) = Val((hasmethod(sin, Tuple{typeof(x)}), applicable(sin, x)))
barrier() = Base.inferencebarrier(1)
mixed_elements(t) = eltype(t)

@inline checked() = (count = 0; @boundscheck count += 1; count)
unchecked() = @inbounds checked()

const CALLS = Any[
    (by_keyword, 1), (unknown_keyword, 1.5), (general, 1), (misfit, "a"), (splat_iterator, 'c'), (splat_pair, 1 => 2.0),
    (splat_unknown, [1, 2]), (closure_called, 1), (closure_nested, 1.0), (closure_typed, 1.0),
    (closure_misfit, 1.0), (closure_passed, 2), (foreign, "four"), (foreign, "\0"), (callback, -1), (atomics, 1),
    (plain_write, 1), (atomic_memory, 1), (scoped, 3), (globals, 1), (globals, "a"), (modified_global, 1),
    (handlers, 0),
    (handlers, 1), (handlers, 2), (specialisation, 1), (promised,), (propagation, 1), (limits, Any[1]), (mapped, Int[]),
    (collected, 0), (collected, 3), (asked, 1), (asked, "a"), (barrier,), (mixed_elements, (1, 2.0)),
]

end

@testset "$(repr(call))" for call in Language.CALLS
    monitor = Instrumented.Monitor()
    @test same_outcome(monitor, call...)
    @test monitor.violations == []
    @test attempted(outcome, call...) == attempted(call...)
    @test last(compiled(call...)) <: Base.infer_return_type(call[1], typeof(call[2:end]))
end

@testset "hints that lose precision are honoured" begin
    @test Inferry.return_types(Language.specialisation, (Int,)) == [Tuple{Int,Any}]
    @test Inferry.return_types(Language.propagation, (Int,)) == [Tuple{Int,Union{Int,String}}]
    @test Inferry.return_types(Language.limits, (Vector{Any},)) == [Tuple{Any,Int}]
    @test Inferry.return_types(Language.barrier, ()) == [Any]
end

@testset "an opaque closure checks its result, and is not made if it is only called" begin
    # Compiled Julia 1.12.5 returns 1.
    @test_throws TypeError outcome(Language.closure_typed, 1)
    @test !any(s -> Meta.isexpr(s, :new_opaque_closure), first(compiled(Language.closure_called, 1)).stmts.stmt)
end

@testset "a bounds check goes or stays as the caller and the context say" begin
    with(check_bounds, f) = outcome(f; context = Inferry.Context(; check_bounds))
    @test [with(mode, Language.unchecked) for mode in (:auto, :yes, :no)] == [0, 1, 0]
    @test [with(mode, Language.checked) for mode in (:auto, :yes, :no)] == [1, 1, 0]
end
