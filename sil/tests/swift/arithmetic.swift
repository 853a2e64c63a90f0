// The standard library's own transparent operators, conversions and assertions.
func run(_ a: Int, _ b: UInt8, _ x: Double, _ y: Float) {
  print(a + 1, a - 2, a * 3, a / 4, a % 5, -a, ~a, a << 2, a >> 1, a & 6, a | 8, a ^ 3)
  print(b &+ 250, b &* 7, b &<< 3, Int(b), UInt16(b) << 4, Int8(truncatingIfNeeded: a), UInt(a))
  print(x * 2, x / 8, -x, x.squareRoot(), Double(a), Int(x), Float(x) + y, x < 3, y >= 1)
  print(a.addingReportingOverflow(Int.max), a == Int(b), a < b, a.signum(), abs(-a), min(a, 3))
  assert(a > 0, "positive")
  precondition(b != 0 && x > 0 || y > 0)
  var c = a
  c += 2; c *= 3; c -= 1; c /= 2; c <<= 1; c |= 1
  switch c { case 0..<10: print("low"); case 10...99: print("middle"); default: print("high") }
  print(MemoryLayout<Int>.size, MemoryLayout.size(ofValue: y), unsafeBitCast(y, to: UInt32.self))
}
run(17, 9, 6.25, 1.5)
