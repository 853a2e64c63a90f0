module RedefinedModuleKeepsItsParent
# What a module holds, and the module itself, keep their places when the module is defined again.
module Inner
struct Point end
end
places() = (parentmodule(Inner) === @__MODULE__, parentmodule(Inner.Point) === Inner, nameof(Inner))
edits() = Any[Expr(:toplevel, :(module Inner struct Point end end))]
calls() = Any[(places,)]
end
