// Escaping closures that are returned, captured by others, and called where they were made.
final class Flag { let name: String; init(_ n: String) { name = n }; deinit { print("drop", name) } }
@_transparent func apply(_ f: @escaping (Int) -> Int, _ x: Int) -> Int { return f(x) }
@_transparent func adder(_ flag: Flag) -> (Int) -> Int { return { $0 + flag.name.count } }
@_transparent func later(_ v: @autoclosure @escaping () -> Int) -> Int { return v() + v() }
@_transparent func keep(_ v: @autoclosure @escaping () -> Int) -> () -> Int { _ = v(); return v }
@_transparent func ignore(_ v: @autoclosure @escaping () -> Int) -> Int { return 0 }
func generic<T>(_ x: [T], _ flag: Flag) -> Int { return later(x.count + flag.name.count) }
func run() {
  let a = Flag("a")
  var count = 0
  print(apply(adder(Flag("bb")), 1))
  print(later(a.name.count + count))
  count += 10
  let kept = keep(Flag("ccc").name.count + a.name.count + count)
  print(ignore(a.name.count))
  count += 10
  print(kept())
  print(generic([1, 2], Flag("g")))
  print("end")
}
run()
