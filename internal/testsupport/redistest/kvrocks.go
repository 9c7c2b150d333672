package redistest

import (
	"path/filepath"
	"strings"
)

// kvrocksData is the folder, inside the server's own, where Kvrocks keeps its keys.
const kvrocksData = "db"

func (s *Server) isKvrocks() bool {
	return strings.HasPrefix(filepath.Base(s.binary), "kvrocks")
}

// kvrocksArgs replaces serverArgs, because Kvrocks has settings of its own.
func kvrocksArgs(port string) []string {
	return []string{"--bind", loopback, "--port", port, "--dir", ".", "--log-dir", "stdout", "--workers", "2"}
}
