// A class's `Self` is a generic argument in each position that a transparent function can put it.
protocol Named { associatedtype Tag; static var name: String { get }; var tag: Tag { get } }
struct Wrapper<T> { var value: T }
@_transparent func same<T>(_ x: T) -> T { return x }
@_transparent func describe<T>(_ x: T) -> String { return "\(T.self) \(type(of: x))" }
@_transparent func wrap<T>(_ x: T) -> Wrapper<T> { return Wrapper(value: x) }
@_transparent func paired<T>(_ x: T) -> (T, T?) { return (x, x) }
@_transparent func erased<T>(_ x: T) -> Any { return x }
@_transparent func cast<T>(_ x: Any, like: T) -> T? { return x as? T }
@_transparent func named<T: Named>(_ x: T) -> (String, T.Tag) { let tag = x.tag; return (T.name, tag) }
@_transparent func raised<T: Node>(_ x: T) -> Node { return x }
@_transparent func made<T: Node>(_ type: T.Type) -> T { return T() }
@_transparent func lowered<T: Node>(_ x: Node, like: T) -> Bool { return x is T }
@_transparent func held<T: AnyObject>(_ x: T) -> AnyObject { return x }
@_transparent func applied<T, U>(_ x: T, _ f: (T) -> U) -> U { return f(x) }
@_transparent func metatypes<T>(_ x: T) -> [Any] { var t = T.self; t = type(of: x); return [t, true && t == T.self] }
indirect enum List<T> { case end, more(T, List<T>) }
@_transparent func listed<T>(_ x: T) -> List<T> { return .more(x, .end) }

class Node: Named {
  required init() {}
  convenience init(copying other: Node) { self.init(); print(describe(self)) }
  class var name: String { return "node" }
  var tag: Int { return 7 }
  deinit { print("deinit") }

  func run() -> Self {
    print(describe(self), type(of: wrap(self)), type(of: paired(self)), erased(self), raised(self), held(self))
    print(cast(Node(), like: self) == nil, cast(Leaf(), like: self) == nil, lowered(Node(), like: self), named(self))
    let optional: Self? = self
    print(describe(optional), describe((self, 1)), describe((a: optional, b: [self])), describe(wrap(self)))
    print(same(optional) ?? self, same((self, optional)), same([self]), same(["a": self]), listed(self))
    print(made(Self.self), metatypes(self), metatypes(optional), unsafeDowncast(self, to: Self.self), applied(self) { $0.tag })
    return same(self)
  }

  class func make() -> Self {
    let first: Self? = nil
    print(true && Self.name == "leaf", { describe(Self()) }())
    return first ?? made(self)
  }
}
class Leaf: Node { override class var name: String { return "leaf" } }
class Generic<T>: Node { func again() -> Self { print(describe(self)); return Optional(self) ?? self } }

func run() {
  print(Node().run(), Leaf().run(), Leaf.make(), Leaf(copying: Node()), Generic<Int>().again())
}
run()
