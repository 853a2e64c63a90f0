# The enumerations and field numbers of proto/inferry/v1. A test checks them against the schema.

"Names numbered from `first`, as in `TERM.DATA` or `METHOD.key`."
numbered(names::String, first::Int = 1) =
    (; (Symbol(name) => number for (number, name) in zip(Iterators.countfrom(first), split(names)))...)

const KIND = numbered("BOTTOM UNDEFINED DATA UNION WHERE BOUND VARARG BITS STRUCT SYMBOL STRING NAMESPACE INTRINSIC
    NAME OBJECT GLOBAL METHOD INSTANCE SYNTAX")
const OP = numbered("CALL INVOKE NEW SPLAT_NEW COPY STORE CLEAR IS_DEFINED CHECK_DEFINED PHI PI PHI_C UPSILON LEAVE
    POP_EXCEPTION CAUGHT BOUNDS_CHECK OPAQUE GOTO BRANCH ENTER RETURN UNREACHABLE")
const TYPE_KIND = numbered("ABSTRACT STRUCT MUTABLE PRIMITIVE")
const BINDING_KIND = numbered("CONSTANT VARIABLE IMPORT IMPLICIT")
const OUTPUT = numbered("TEXT CODE TYPES")
const OPERAND = numbered("RESULT ARGUMENT CONSTANT SLOT GLOBAL STATIC BLOCK", 0)
const FLAG = map(bit -> UInt32(1) << bit, numbered("CONSISTENT EFFECT_FREE NOTHROW TERMINATES NO_UB LOCAL_MEMORY
    TERMINATES_LOCALLY NO_RETURN_TYPE_CALL INBOUNDS INLINE NOINLINE TRANSPARENT CONSISTENT_OVERLAY GUARANTEED FOREIGN
    APPROXIMATE", 0))

const TERM = numbered("kind terms data number")
const BODY = numbered("ops operand_counts operands flags types statements sites slots inlined_calls lines")
const MODULE = numbered("terms types namespaces bindings methods deleted_methods outranks files drop_invalid")
const TYPE_DEFINITION = numbered("name kind parameters supertype fields uninitialized bits max_methods representation")
const REPRESENTATION = numbered("may_inline layout is_bits")
const LAYOUT = numbered("size alignment has_padding pointers first_pointer last_pointer fields")
const STORAGE = numbered("POINTER INLINE INLINE_UNION", 0)
const FIELD = numbered("name type constant atomic")
const NAMESPACE = numbered("namespace usings max_methods")
const BINDING = numbered("global kind value exported")
const METHOD = numbered("key name namespace argument_count vararg flags constant_propagation unspecialized
    unspecialized_inference called max_varargs generated body file line")

const FIND_MODULES_REQUEST = numbered("keys")
const FIND_MODULES_RESPONSE = numbered("digests")
const MODULE_SOURCE = numbered("digest module file hint")
const CREATE_WORLD_REQUEST = numbered("parent modules")
const CREATE_WORLD_RESPONSE = numbered("worlds")
const WORLD = numbered("id age module")
const CONTEXT = numbered("primitives not_primitives method_table max_methods max_union_split max_splat inline_cost
    no_inlining bounds_checks rules")
const SIGNATURE = numbered("term text")
const COMPILE_REQUEST = numbered("world files terms signature method context output answers changes timings
    own_bodies_only")
const COMPILE_RESPONSE = numbered("world instances needs")
const COMPILE_BATCH_REQUEST = numbered("world terms signatures context output answers")
const COMPILE_BATCH_RESPONSE = numbered("index response error")
const INSTANCE = numbered("id method_instance cache text code")
const CODE = numbered("terms instance argument_types static_parameters return_type effects body remarks assumptions")
const ASSUMPTION = numbered("need question answer")
const STATIC_PARAMETER = numbered("value lower upper always_defined")
const NEED = numbered("id terms question")
const ANSWER = numbered("id terms generated value")
const GENERATED_BODY = numbered("body argument_count vararg flags")
const ERROR = numbered("code message reason retry_after_milliseconds")
const TOPIC = numbered("MISS INLINING INVALIDATION")
const EXPLAIN_REQUEST = numbered("compile topic changed_world")
const EXPLAIN_RESPONSE = numbered("world findings needs text")
const VERDICT = numbered("HIT NEVER_SEEN EVICTED PURGED DAMAGED OTHER_CONTEXT OTHER_VERSION OTHER_OUTPUT OUTDATED
    AFFECTED CHANGED CALLER INLINED NOT_INLINED REMOVED")
const FINDING = numbered("depth verdict subject reason file line")
const CONDITION = numbered("DYNAMIC_DISPATCH NO_METHOD ALLOCATION ABSTRACT_RESULT NON_PRIMITIVE")
const QUERY_REQUEST = numbered("compile pattern reached")
const CHECK_REQUEST = numbered("compile conditions patterns throwing")
const SEARCH_RESPONSE = numbered("world matches needs")
const MATCH = numbered("test message instruction bindings file line chain")
const HOLE_BINDING = numbered("hole value type")
const FRAME = numbered("function file line")

pack_operand(kind::Int, index::Integer) = UInt32(index) << 3 | UInt32(kind)
operand_kind(operand::UInt32) = Int(operand & 7)
operand_index(operand::UInt32) = operand >> 3

is_terminator(op::Integer) = OP.GOTO <= op <= OP.UNREACHABLE

"""
A term's fingerprint is a hash of its whole structure, so it is the same in every message and process. It stands for
the term in the client's tables: at 64 bits, a million terms collide with a chance of 3 in 100 million.
`children` are the fingerprints of the term's own terms.
"""
@inline function fingerprint(kind::Int, children, data::Ptr{UInt8}, size::Int, number::UInt32)
    state = scramble(UInt64(kind) << 32 | number)
    for child in children
        state = scramble(state ⊻ child)
    end
    size > 0 && (state ⊻= @ccall memhash_seed(data::Ptr{UInt8}, size::Csize_t, 0::UInt32)::UInt64)
    return scramble(state)
end

@inline function scramble(state::UInt64)
    product = widemul(state + 0x2d358dccaa6c78a5, 0x9e3779b97f4a7c15)
    return product % UInt64 ⊻ (product >> 64) % UInt64
end
