# Starts servers and Julia processes for the tests, and runs the code that comes back.

const CC = Base.Compiler
const PROJECT = dirname(@__DIR__)
const REPOSITORY = dirname(dirname(PROJECT))

"A new server's process and URL. Its database is in `folder`, and by default empty."
function start_server(; address::String = "127.0.0.1:0", folder::String = mktempdir(), options::Cmd = ``)
    binary = get(() -> error("set INFERRY_BIN to the path of the inferry binary"), ENV, "INFERRY_BIN")
    process = open(`$binary serve --listen $address --database sqlite://$folder/inferry.db $options`)
    return process, String(match(r"https?://\S+", readline(process)).match)
end

"Runs `body(url)` with INFERRY_URL naming a new server."
function with_server(body; options...)
    process, url = start_server(; options...)
    try
        withenv(() -> body(url), "INFERRY_URL" => url)
    finally
        kill(process)
        wait(process)
    end
end

julia_command(options::Cmd = ``) = `$(Base.julia_cmd()[1]) --startup-file=no --project=$PROJECT $options`

"What a new Julia process prints when it runs `program`."
in_new_process(program::String, options::Cmd = ``) =
    readchomp(pipeline(`$(julia_command(options)) -e $("using Inferry\n" * program)`; stderr))

signature_of(call::Tuple) = Tuple{map(Core.Typeof, call)...}

"The verified code and return type for a call, given as the function and its arguments."
function compiled(call...; options...)
    ir, type = only(Inferry.code_ircode_by_type(signature_of(call); options...))
    CC.verify_ir(ir)
    return ir, type
end

"Runs the code of a function that has no fields."
function run_code(ir::CC.IRCode, arguments...)
    ir = CC.copy(ir)
    ir.argtypes[1] = Tuple{}
    return Core.OpaqueClosure(ir)(arguments...)
end

"What Inferry's code for the call returns."
outcome(f, arguments...; options...) = run_code(first(compiled(f, arguments...; options...)), arguments...)

"The type and text of what a call returns, or the type that it throws."
function attempted(@nospecialize(f), @nospecialize(arguments...))
    try
        result = f(deepcopy(arguments)...)
        return typeof(result), repr(result)
    catch err
        return typeof(err)
    end
end

"Whether Inferry's code for the call and its callees, run by the monitor, does what the call does."
same_outcome(monitor, @nospecialize(call...)) =
    attempted(call -> Instrumented.dispatch(monitor, call), Any[call...]) == attempted(call...)

invoked_methods(ir::CC.IRCode) = Method[s.args[1].def for s in ir.stmts.stmt if Meta.isexpr(s, :invoke)]

"The methods and lines that a statement came through, outermost first."
function scopes(ir::CC.IRCode, index::Int)
    nodes = Base.IRShow.buildLineInfoNode(ir.debuginfo, nothing, index)
    return [(Base.IRShow.method_name(node), Int(node.line)) for node in nodes]
end
