package redistest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

const (
	nginxEnv   = "HEADGATE_TEST_NGINX"
	haproxyEnv = "HEADGATE_TEST_HAPROXY"
)

// nginxConfig keeps nginx to one process, and all of its files in the working folder.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	scgi_temp_path temp;
	uwsgi_temp_path temp;
%s
}
`

// StartNginx starts nginx, and returns its address. config returns what goes in the http block, to listen on addr.
// The program is $HEADGATE_TEST_NGINX, else nginx on PATH, else the test is skipped.
func StartNginx(t TB, config func(addr string) string) string {
	t.Helper()
	binary := findBinary(t, nginxEnv, "nginx", "/usr/sbin/nginx")
	whole := func(addr string) string { return fmt.Sprintf(nginxConfig, config(addr)) }
	return startHTTPProxy(t, whole, binary, "-p", ".", "-c")
}

// StartHAProxy is StartNginx for HAProxy and $HEADGATE_TEST_HAPROXY. config returns the whole file.
func StartHAProxy(t TB, config func(addr string) string) string {
	t.Helper()
	binary := findBinary(t, haproxyEnv, "haproxy", "/usr/sbin/haproxy")
	return startHTTPProxy(t, config, binary, "-db", "-f")
}

// startHTTPProxy runs a program with the path of its configuration after args.
func startHTTPProxy(t TB, config func(addr string) string, binary string, args ...string) (addr string) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "proxy.conf")
	args = append(args, path)
	onFreePort(t, "start "+binary, func(port int) (exited error) {
		addr = addrOf(port)
		must(t, "write the proxy's configuration", os.WriteFile(path, []byte(config(addr)), 0o600))
		proc, err := spawn(dir, "", binary, args...) // Neither program prints anything once it listens.
		if err != nil {
			return err
		}
		t.Cleanup(proc.stop)
		await(t, binary, func() error {
			if exited = proc.exitError(); exited != nil {
				return nil
			}
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		return exited
	})
	return addr
}
