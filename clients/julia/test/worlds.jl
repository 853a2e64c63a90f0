# Definitions change, and each value of Julia's counter keeps its own answers.

"A new module that nothing holds by name."
function sandbox(code::Expr)
    namespace = Module()
    Core.eval(namespace, code)
    return namespace
end

latest(namespace::Module, name::Symbol) = invokelatest(getglobal, namespace, name)

returned(f, types...; options...) = only(Inferry.return_types(f, types; options...))

@testset "methods are replaced, deleted and uncovered" begin
    m = sandbox(:(leaf() = 1; top() = leaf()))
    top, leaf = latest(m, :top), latest(m, :leaf)
    synced = Base.get_world_counter()
    @test returned(top) === Int
    Core.eval(m, :(leaf() = 'c'))
    never_synced = Base.get_world_counter()
    Core.eval(m, :(leaf() = 1.0))
    @test returned(top) === Float64
    @test returned(top; world = synced) === Int
    @test returned(top; world = never_synced) === Char
    Base.delete_method(which(leaf, ()))
    @test returned(top) === Char
    @test_throws "is not one that this process has been in" returned(top; world = typemax(UInt))
end

@testset "an instance belongs to the method of its world" begin
    m = sandbox(:(@noinline leaf() = rand(); top() = leaf()))
    before, old = Base.get_world_counter(), which(latest(m, :leaf), ())
    @test invoked_methods(first(compiled(latest(m, :top)))) == [old]
    Core.eval(m, :(@noinline leaf() = rand() + 1))
    @test invoked_methods(first(compiled(latest(m, :top)))) == [which(latest(m, :leaf), ())] != [old]
    @test invoked_methods(first(compiled(latest(m, :top); world = before))) == [old]
end

@testset "a tie-break between an old method and a new one" begin
    m = sandbox(:(pick(::Int, ::Real...) = 1; top() = pick(1, 2)))
    @test returned(latest(m, :top)) === Int
    Core.eval(m, :(pick(::Int, ::Union{Int,Char}) = 1.0))
    @test returned(latest(m, :top)) === typeof(invokelatest(latest(m, :top))) === Float64
end

@testset "bindings change" begin
    m = sandbox(:(const TABLE = [1]; table() = TABLE; later() = LATER; opened() = product))
    table, first_table, before = latest(m, :table), latest(m, :TABLE), Base.get_world_counter()
    @test outcome(table) === first_table
    @test returned(latest(m, :later)) === returned(latest(m, :opened)) === Any
    Core.eval(m, :(const TABLE = [2]))
    Core.eval(m, :(global LATER::Char))
    Core.eval(m, :(using Base.Iterators))
    @test outcome(table) === latest(m, :TABLE) !== first_table
    @test outcome(table; world = before) === first_table
    @test returned(latest(m, :later)) === Char
    @test returned(latest(m, :opened)) === typeof(Iterators.product)
    @test returned(latest(m, :opened); world = before) === Any
end

@testset "things of the same name stay apart" begin
    m = Module()
    types = map((Int, Char)) do field
        Core.eval(m, :(struct Point; x::$field; end))
        Core.eval(m, :(module Inner; struct Point; x::$field; end; end))
        anonymous = sandbox(:(struct Point; x::$field; end))
        [latest(namespace, :Point) for namespace in (m, latest(m, :Inner), anonymous)]
    end
    read_x(point) = point.x
    for (field, points) in zip((Int, Char), types), point in points
        @test returned(identity, point) === point
        @test returned(read_x, point) === field
    end
end

@testset "a sync with nothing new makes no new world" begin
    @test Inferry.sync() == Inferry.sync()
    world = Inferry.sync()
    sandbox(:(f() = 1))
    @test Inferry.sync() != world
end
