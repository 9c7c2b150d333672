// Command miniredis serves miniredis on loopback until it is killed. It adds one
// command, SETTIME, which passes microseconds since 1970 to SetTime.
package main

import (
	"flag"
	"log"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

func main() {
	port := flag.String("port", "0", "the port to listen on")
	flag.Parse()

	m := miniredis.NewMiniRedis()
	if err := m.StartAddr(net.JoinHostPort("127.0.0.1", *port)); err != nil {
		log.Fatal(err)
	}
	setTime := func(peer *server.Peer, _ string, args []string) {
		micros, err := strconv.ParseInt(strings.Join(args, " "), 10, 64)
		if err != nil {
			peer.WriteError("ERR " + err.Error())
			return
		}
		m.SetTime(time.UnixMicro(micros))
		peer.WriteOK()
	}
	if err := m.Server().Register("SETTIME", setTime); err != nil {
		log.Fatal(err)
	}
	log.Print("Ready to accept connections")
	select {}
}
