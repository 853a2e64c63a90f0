// swiftc's own inliner makes these calls crash the compiler or use the wrong `Self`. It builds them right as they are.
@_transparent func kept<T>(_ x: T) -> () -> T { return { x } }
@_transparent func boxed<T>(_ x: T) -> () -> T { var y = x; y = x; return { y } }
@_transparent func mapped<T>(_ x: T) -> [T] { return [1].map { _ in x } }
@_transparent func bounded<T: Node>(_ x: T) -> () -> T { return { x } }
class Node { required init() {} }
extension Node {
  @_transparent func fresh() -> Self { return Self() }
  @_transparent static func make() -> Self { return Self() }
  @_transparent func later() -> () -> String { return { "\(Self.self)" } }
  @_transparent func either(_ other: Node) -> Self { return (other as? Self) ?? self }
  @_transparent var isLeaf: Bool { return true && Self.self == Leaf.self }
  func compare(_ other: Node) -> Self {
    print(kept(self)(), boxed(self)(), mapped(self), bounded(self)())
    print(other.fresh(), other.later()(), other.either(self), other.isLeaf, Node.make())
    return self
  }
}
class Leaf: Node {}
// This function has no `self` from which to learn a dynamic `Self`.
func run() { print(Leaf().compare(Node()), Node().compare(Leaf()), Leaf().fresh()) }
run()
