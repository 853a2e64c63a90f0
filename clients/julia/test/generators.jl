# No process is served a generated body that it would not have made.

const GENERATORS = raw"""
    # It is no constant, or each setting would have a world of its own.
    SETTING = parse(Int, ENV["SETTING"])
    const COEFFICIENTS = [1, 2, SETTING]
    struct Marker end
    const SETTINGS = Ref(SETTING)
    @generated polynomial(x) = foldr((c, rest) -> :($c + x * $rest), COEFFICIENTS)
    @generated type_hash(x) = hash(Marker)
    @generated from_environment(x) = ENV["SETTING"] == "3" ? :(x + 1) : :(x + 0.5)
    @generated sometimes_throws(x) = COEFFICIENTS[3] == 3 ? error("not this time") : :(Val(x))
    @generated nesting(x) = :(polynomial(x) + $(SETTINGS[]))
    optional(x) = if @generated; COEFFICIENTS[3]; else; COEFFICIENTS[3]; end
    @noinline apart(x) = from_environment(x)
    through_a_call(x) = apart(x) + 1
    attempt(f) = try f(2) catch err; typeof(err) end
    function agrees(f, (ir, type))
        ir.argtypes[1] = Tuple{}
        result = attempt(Core.OpaqueClosure(ir))
        return result === attempt(f) && (result isa Type || result isa type)
    end
    functions = [polynomial, type_hash, from_environment, nesting, optional, through_a_call, x -> sometimes_throws(x)]
    world = Inferry.sync()
    if ENV["BATCH"] == "true"
        compiled = Inferry.code_ircode_batch([Tuple{typeof(f),Int} for f in functions])
    else
        compiled = [Inferry.code_ircode(f, (Int,)) for f in functions]
    end
    findings = Inferry.query("add_float(%a, %b)", from_environment, (Int,))
    print(all(agrees.(functions, only.(compiled))), " ", length(findings), " ", world)
    """

@testset "processes whose generators differ, in one world" begin
    runs = map((("3", false), ("5", false), ("7", true), ("3", true))) do (setting, batch)
        split(withenv(() -> in_new_process(GENERATORS), "SETTING" => setting, "BATCH" => batch))
    end
    @test all(run -> run[1] == "true", runs)
    @test map(run -> run[2], runs) == ("0", "1", "1", "0")
    @test allequal(run -> run[3], runs)
end

module Counted
const RUNS = Ref(0)
@generated once(x) = (RUNS[] += 1; :(x + 1))
end

@testset "a generator runs once, however the world moves" begin
    for round in 1:3
        @eval Counted $(Symbol(:caller, round))(x) = once(x)
        @test invokelatest(() -> outcome(getglobal(Counted, Symbol(:caller, round)), 1)) == 2
    end
    @test Counted.RUNS[] == 1
end

@testset "hashes of types that macros write down stay out of the world" begin
    program = raw"""
        module Baked
        struct Key end
        const SALT = hash(Key)
        @eval digest(::Key, h::UInt) = hash($(objectid(Key)), h) + $(hash(Key)) + SALT
        end
        ir, _ = only(Inferry.code_ircode(Baked.digest, (Baked.Key, UInt)))
        ir.argtypes[1] = Tuple{}
        print(Core.OpaqueClosure(ir)(Baked.Key(), UInt(1)) == Baked.digest(Baked.Key(), UInt(1)), " ", Inferry.sync())
        """
    first_run = in_new_process(program)
    @test startswith(first_run, "true") && first_run == in_new_process(program)
end
