package redistest

// NeverSkip returns a TB that fails where t would skip for want of a server. It is for the suites that run
// in other modules, where a skip would pass for conformance.
func NeverSkip(t TB) TB { return neverSkip{t} }

type neverSkip struct{ TB }

func (t neverSkip) Skipf(string, ...any) {
	t.Helper()
	t.Fatalf("this test starts a Redis of its own: put redis-server or valkey-server on PATH, or set %s to the program", serverEnv)
}
