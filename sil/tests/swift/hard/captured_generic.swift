// The closure moves its generic capture out of memory, so the call stays.
@_transparent func later(_ v: @autoclosure @escaping () -> String) -> String { return v() + v() }
func twice<T>(_ x: T) -> String { return later("\(x)") }
print(twice([1, 2]))
