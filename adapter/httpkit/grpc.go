package httpkit

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/headgate/headgate/adapter/rpckit"
)

// statusBehindOK returns the status that a finished response of 200 stands for. gRPC answers 200 to every call, and
// puts the outcome into a header or a trailer. Without one it is unknown, as in gRPC-Web and Connect's streams, which have it in the body.
func statusBehindOK(header http.Header) int {
	for name, values := range header { // a trailer's name need not be canonical
		if len(values) == 0 || !strings.EqualFold(strings.TrimPrefix(name, http.TrailerPrefix), "Grpc-Status") {
			continue
		}
		code, err := strconv.Atoi(values[0])
		if err != nil {
			return http.StatusInternalServerError
		}
		return rpckit.StatusOfCode(code)
	}
	if kind := header.Get("Content-Type"); strings.HasPrefix(kind, "application/grpc") || strings.HasPrefix(kind, "application/connect+") {
		return 0
	}
	return http.StatusOK
}
