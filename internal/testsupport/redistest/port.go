package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// Ports stay below the range that the kernel gives to outgoing connections,
	// so that none is taken while its server is down.
	firstPort = 12000
	portCount = 10000

	busOffset = 10000 // Redis 6.2 cannot move the cluster bus from port + 10000.
)

func addrOf(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// reservePort returns a free TCP port whose cluster bus port is free too.
// Until cleanup it holds the UDP port of that number, as a lock that parallel
// test processes respect and that the kernel frees if this one dies.
func reservePort(t TB) int {
	t.Helper()
	for range 200 {
		port := firstPort + rand.IntN(portCount)
		lock, err := net.ListenPacket("udp", addrOf(port))
		if err != nil {
			continue
		}
		closeAtCleanup(t, lock)
		if isFree(port) && isFree(port+busOffset) {
			return port
		}
	}
	t.Fatalf("redistest: no free port on %s", loopback)
	return 0
}

// onFreePort calls bind with other ports until it succeeds, since an unrelated
// program can still take a reserved port first.
func onFreePort(t TB, what string, bind func(port int) error) {
	t.Helper()
	var err error
	for range 5 {
		if err = bind(reservePort(t)); err == nil {
			return
		}
	}
	must(t, what, err)
}

func isFree(port int) bool {
	// A child forked meanwhile would keep the probe bound until it calls exec.
	forking.RLock()
	defer forking.RUnlock()
	l, err := net.Listen("tcp", addrOf(port))
	return err == nil && l.Close() == nil
}
