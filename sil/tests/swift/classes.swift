// Initialisers, inheritance, weak references, key paths, and upcasts that become trivial.
class Base {
  var tag: Int
  weak var peer: Base?
  init(tag: Int) { self.tag = tag }
  required init() { tag = 0 }
  func kind() -> String { return "base" }
  deinit { print("gone", tag) }
}
protocol Tagged: Base {}
extension Base: Tagged {}
extension Tagged {
  @_transparent func labelled() -> String { return kind() + String(tag) }
  @_transparent func itself() -> Self { tag += 1; return self }
}
final class Derived: Base { override func kind() -> String { return "derived" } }
struct Point { var x: Int; var y: Int; @_transparent init(both v: Int) { x = v; y = v } }
@_transparent func make<T: Base>(_ type: T.Type) -> T { return type.init() }
@_transparent func link<T: Base>(_ a: T, _ b: Base) -> Int { a.peer = b; return a.peer?.tag ?? -1 }
@_transparent func read<R, V>(_ root: R, _ path: KeyPath<R, V>) -> V { return root[keyPath: path] }
@_transparent func across(_ p: Point) -> Int { return read(p, \.x) + read(p, \.y) }
func run() {
  let a = Derived(tag: 1), b = make(Base.self)
  print(a.labelled(), b.labelled(), make(Derived.self).labelled())
  print(link(a, Base(tag: 7)), a.peer == nil, link(b, a))
  print(a.itself().labelled(), across(Point(both: 4)))
}
run()
