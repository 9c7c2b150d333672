package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// StartTLS is Start for a server that speaks only TLS, with a self-signed
// certificate that the field TLS trusts. It fails on a build without TLS.
func StartTLS(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	path := filepath.Join(s.dir, "server.pem")
	cert, err := writeCertificate(path)
	must(t, "make a certificate", err)
	s.TLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: loopback}
	s.TLS.RootCAs.AddCert(cert)
	s.start(func(port string) []string {
		return slices.Concat(serverArgs("0"), []string{
			"--tls-port", port, "--tls-cert-file", path, "--tls-key-file", path, "--tls-auth-clients", "no",
		}, args)
	})
	return s
}

// writeCertificate writes a new certificate and its key to one file.
func writeCertificate(path string) (*x509.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "redistest"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	return x509.ParseCertificate(certDER)
}
