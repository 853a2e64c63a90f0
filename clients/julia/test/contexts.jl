# A context's policy reaches the server.

module Policies

@inline marked(x) = x + x
user(x) = marked(x) + 1
indexed(xs) = xs[2]
several(::Int) = 1
several(::Char) = 2
open_call(xs) = several(xs[1])

Base.Experimental.@MethodTable TABLE
Base.Experimental.@overlay TABLE marked(x::Int) = 0.5

end

keeps_marked(x; options...) =
    only(methods(Policies.marked)) in invoked_methods(first(compiled(Policies.user, x; options...)))

@testset "primitives and exclusions" begin
    marked = typeof(Policies.marked)
    context = Inferry.Context(; primitives = [Tuple{marked,Real}], not_primitives = [Tuple{marked,Integer}])
    @test keeps_marked(1.0; context)
    @test !keeps_marked(1; context)
    @test !keeps_marked(1.0)
    @test outcome(Policies.user, 1.0; context) == 3.0
end

@testset "an overlay table" begin
    context = Inferry.Context(; method_table = Policies.TABLE)
    @test outcome(Policies.user, 1; context) == 1.5
    @test outcome(Policies.user, 1) == 3
    @eval Policies Base.Experimental.@overlay TABLE marked(x::Int) = 2.5
    @test outcome(Policies.user, 1; context) == 3.5
end

@testset "limits and process options" begin
    @test keeps_marked(1; context = Inferry.Context(; inline = false))
    @test Inferry.return_types(Policies.open_call, (Vector{Any},)) == [Int]
    context = Inferry.Context(; max_methods = 1)
    @test Inferry.return_types(Policies.open_call, (Vector{Any},); context) == [Any]
    code_with(check_bounds) = first(compiled(Policies.indexed, [1]; context = Inferry.Context(; check_bounds)))
    @test length(code_with(:no).stmts) < length(code_with(:yes).stmts)
end

@testset "bad options" begin
    @test_throws "sin is not a signature" Inferry.Context(; primitives = [sin])
    @test_throws "max_methods is -1" Inferry.Context(; max_methods = -1)
    @test_throws "check_bounds must be" Inferry.Context(; check_bounds = :maybe)
end
