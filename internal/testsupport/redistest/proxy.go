package redistest

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Proxy forwards TCP connections to a server, with faults that can be
// switched on at any time and from any goroutine.
type Proxy struct {
	Addr string

	t      TB
	target string

	hung, muted, held, dropNext atomic.Bool
	delay                       atomic.Int64 // a time.Duration

	mu       sync.Mutex
	listener net.Listener // nil while refusing
	links    map[*link]struct{}
	running  sync.WaitGroup
}

// NewProxy starts a healthy proxy for the server at target.
func NewProxy(t TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{t: t, target: target, links: map[*link]struct{}{}}
	onFreePort(t, "start a proxy", func(port int) error {
		p.Addr = addrOf(port)
		return p.listen()
	})
	t.Cleanup(func() {
		p.Refuse()
		p.running.Wait()
	})
	return p
}

// Hang accepts connections and reads them, but forwards nothing. A connection
// that loses bytes to it stays open and dead, even after Heal.
func (p *Proxy) Hang() { p.hung.Store(true) }

// Mute forwards requests and discards their replies. A connection that loses
// a reply stays open and mute, even after Heal.
func (p *Proxy) Mute() { p.muted.Store(true) }

// Hold forwards requests, and keeps their replies back until Heal. Nothing is lost.
func (p *Proxy) Hold() { p.held.Store(true) }

// AnnounceMaintenance sends every client the RESP3 push with which a managed
// Redis says that it is moving data. No reply may be under way. Only a client
// with the hook [AcceptMaintenanceNotices] acts on it.
func (p *Proxy) AnnounceMaintenance() {
	const notice = ">3\r\n$9\r\nMIGRATING\r\n:1\r\n:30\r\n"
	p.eachLink(func(l *link) { _, _ = l.client.Write([]byte(notice)) })
}

// DropNextReply forwards the next EVAL or EVALSHA, and closes its connection
// in place of the reply. Load the script first, or that reply is NOSCRIPT.
func (p *Proxy) DropNextReply() { p.dropNext.Store(true) }

// Delay adds d to each round trip, without limiting throughput.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// DropIdle makes the existing connections die unnoticed: each looks healthy
// until the client sends on it, and is then closed with nothing forwarded.
func (p *Proxy) DropIdle() { p.eachLink(func(l *link) { l.stale.Store(true) }) }

// SilenceIdle is DropIdle without the closing: the connections swallow what is sent.
func (p *Proxy) SilenceIdle() { p.eachLink(func(l *link) { l.dead.Store(true) }) }

func (p *Proxy) eachLink(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

// Refuse closes the listener and every connection.
func (p *Proxy) Refuse() {
	// A child forked meanwhile would keep these sockets open until it calls exec.
	forking.RLock()
	defer forking.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
	for l := range p.links {
		l.close()
	}
	clear(p.links)
}

// Heal ends Hang, Mute, Hold, Refuse, Delay and a DropNextReply that still waits.
func (p *Proxy) Heal() {
	p.t.Helper()
	p.hung.Store(false)
	p.muted.Store(false)
	p.held.Store(false)
	p.dropNext.Store(false)
	p.delay.Store(0)
	must(p.t, "listen again", p.listen())
}

// Conns returns how many client connections are open now.
func (p *Proxy) Conns() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

func (p *Proxy) listen() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		return nil
	}
	listener, err := net.Listen("tcp", p.Addr)
	if err != nil {
		return err
	}
	p.listener = listener
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(listener, client) })
		}
	})
	return nil
}

func (p *Proxy) serve(from net.Listener, client net.Conn) {
	server, err := net.DialTimeout("tcp", p.target, patience)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{proxy: p, client: client, server: server, closed: make(chan struct{})}

	p.mu.Lock()
	if p.listener == from {
		p.links[l] = struct{}{}
	} else {
		l.close() // Refuse came between the accept and here.
	}
	p.mu.Unlock()

	l.run()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}
