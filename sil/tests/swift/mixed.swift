// Dynamic `Self` in an autoclosure, weak and unowned references, defaults, and top-level code.
class Shape { var side = 1; var name: String = "s" { didSet { print("set") } }; func area() -> Int { side * side }
  class func make() -> Self { print(Self.self == Shape.self || true); return self.init() }
  required init() {} ; deinit { print("bye", side) }
  func check() -> Bool { return side > 0 && type(of: self) == Self.self && area() < 100 } }
class Sq: Shape { override func area() -> Int { super.area() + 1 } }
struct Wrapper { unowned let s: Shape; @_transparent var side: Int { s.side } }
enum Op { case add(Int), mul(Int); @_transparent func on(_ x: Int) -> Int { switch self { case .add(let n): return x + n; case .mul(let n): return x * n } } }
@_transparent func times(_ n: Int, _ body: (Int) -> Void) { for i in 0..<n { body(i) } }
@_transparent func counter() -> () -> Int { var n = 0; return { n += 1; return n } }
@_transparent func compose<A, B, C>(_ f: @escaping (A) -> B, _ g: @escaping (B) -> C) -> (A) -> C { return { g(f($0)) } }
@_transparent func variadic(_ xs: Int..., d: Int = 4) -> Int { return xs.count + d }
@_transparent func line(_ l: Int = #line, _ f: StaticString = #function) -> String { return "\(l) \(f)" }
@_transparent func strong(_ s: Shape) -> Int { let f = { [weak s] in s?.side ?? 0 }; return f() }
func run() {
  let s = Sq.make(); s.side += 2; s.name += "x"
  print(s.check(), Wrapper(s: s).side, Op.add(1).on(Op.mul(3).on(2)))
  var total = 0
  times(4) { total += $0; s.side += 1 }
  let c = counter(); print(c(), c(), total)
  print(compose({ (x: Int) in x + 1 }, { (y: Int) in "\(y)" })(1), variadic(1, 2), line(), strong(s))
  var arr = [3, 1, 2]; arr[0] += 1; arr.sort(); var d = ["a": 1]; d["a", default: 0] += 1; print(arr, d)
  guard let m = arr.first, m > 0, case .add(let k) = Op.add(m) else { fatalError("no") }
  print(k, withExtendedLifetime(s) { 1 }, Optional(3).map { $0 + 1 }!, stride(from: 0, to: 6, by: 2).map { $0 })
}
run()
var g = 0
for i in 1...3 where i != 2 && g < 10 { g += i }
print(g, g > 1 ? "a" : "b", type(of: g), UInt8(clamping: 300), 1.5.rounded(), "abc".utf8.count, 7.isMultiple(of: 7))
