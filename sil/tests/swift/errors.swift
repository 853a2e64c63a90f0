// Typed throws, `defer`, `try!`, and throwing autoclosures that pass through several callees.
enum Problem: Error { case odd(Int), negative }
final class Lock { deinit { print("unlocked") } }
@_transparent func even(_ x: Int) throws(Problem) -> Int {
  defer { print("checked", x) }
  if x < 0 { throw .negative }
  if x % 2 == 1 { throw .odd(x) }
  return x
}
@_transparent func attempt<T, E: Error>(_ body: () throws(E) -> T) throws(E) -> T {
  let lock = Lock()
  defer { _fixLifetime(lock) }
  return try body()
}
@_transparent func orElse<T>(_ v: @autoclosure () throws -> T, _ other: T) -> T {
  do { return try v() } catch { return other }
}
@_transparent func always() throws -> Int { throw Problem.negative }
func run(_ x: Int) {
  do { print(try attempt { () throws(Problem) -> Int in try even(x) }) } catch { print("caught", error) }
  print(orElse(try even(x + 1), -1), orElse(try always(), -2), try! even(4))
  print(attempt { "calm" })
  print((try? x > 0 && even(x) > 2) ?? false)
}
run(4)
run(3)
