// Pointers, noncopyable values, globals and local functions.
struct Handle: ~Copyable { let id: Int; deinit { print("closed", id) } }
var counter = 0
@_transparent func tick() -> Int { counter += 1; return counter }
@_transparent func inspect(_ h: borrowing Handle) -> Int { return h.id }
@_transparent func close(_ h: consuming Handle) { print("closing", h.id) }
@_transparent func sum<T: AdditiveArithmetic>(_ p: UnsafePointer<T>, _ n: Int) -> T {
  var total = T.zero
  for i in 0..<n { total += p[i] }
  return total
}
func run() {
  let h = Handle(id: tick())
  print(inspect(h), inspect(h) > 0 && tick() > 0)
  close(h)
  let p = UnsafeMutablePointer<Int>.allocate(capacity: 3)
  for i in 0..<3 { (p + i).initialize(to: tick()) }
  p.pointee += 100
  var local = 5
  @_transparent func bump(_ by: Int) { local += by }
  bump(sum(p, 3))
  p.deallocate()
  print(local)
}
run()
