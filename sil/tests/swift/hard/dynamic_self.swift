// swiftc would not lower `Self` as an associated type, and Inferry does not lower a function type that mentions it.
@_transparent func same<T>(_ x: T) -> T { return x }
@_transparent func first<C: Collection>(_ c: C) -> C.Element { let x = c[c.startIndex]; return x }
class Node { func run() -> Self { print(first([self]), same({ (x: Self) in x })(self)); return self } }
class Leaf: Node {}
print(Leaf().run())
