// Switches, payloads and indirect cases in callees.
indirect enum Tree<T> { case leaf(T), fork(Tree<T>, Tree<T>) }
enum Light: Int, CaseIterable { case red, amber, green }
enum Token { case number(Int), word(String), end }
@_transparent func describe(_ t: Token) -> String {
  switch t {
  case .number(let n) where n > 9: return "big"
  case .number: return "small"
  case .word(let w): return w + " 100% // \"quoted\" %1 bb1 @main"
  case .end: return "end"
  }
}
@_transparent func leftmost<T>(_ tree: Tree<T>) -> T {
  var at = tree
  while true {
    switch at {
    case .leaf(let value): return value
    case .fork(let left, _): at = left
    }
  }
}
@_transparent func following(_ l: Light) -> Light { return Light(rawValue: (l.rawValue + 1) % 3)! }
@_transparent func orZero<T: Numeric>(_ x: T?) -> T { if let x { return x }; return 0 }
func run() {
  for t in [Token.number(3), .number(30), .word("T"), .end] { print(describe(t)) }
  print(leftmost(Tree.fork(.fork(.leaf("l"), .leaf("m")), .leaf("r"))))
  for l in Light.allCases { print(following(l), l == .red) }
  print(orZero(Int?.none), orZero(2.5))
}
run()
