package keyfunc_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/headgate/headgate/keyfunc"
)

func ExampleJoin() {
	r := httptest.NewRequest(http.MethodPost, "/login?account=alice", nil)
	r.RemoteAddr = "203.0.113.7:50001"

	key := keyfunc.Join(keyfunc.Query("account"), keyfunc.IP())
	fmt.Println(key(keyfunc.NewRequest(r)))
	// Output: alice|203.0.113.7
}

func ExampleDigest() {
	// A session cookie is a secret, so it should not be stored as it is.
	session := func(r keyfunc.Request) string { return keyfunc.Digest(r.Cookie("session")) }

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Cookie", "session=abc")
	fmt.Println(session(keyfunc.NewRequest(r)))
	// Output: sha256:ba7816bf8f01cfea414140de5dae2223
}

func ExampleFunc_Of() {
	fmt.Println(keyfunc.IP().Of("2001:db8:1:2::7"))
	fmt.Println(keyfunc.APIKey("X-API-Key").Of("abc"))
	fmt.Println(keyfunc.User("userID").Of("alice"))
	// Output:
	// 2001:db8:1:2::/64
	// sha256:ba7816bf8f01cfea414140de5dae2223
	// alice
}
