package httpkit

import (
	"net/http"
	"strconv"
	"strings"
)

// statusBehindOK returns the status that a finished response of 200 stands for. gRPC answers 200 to every call, and
// puts the outcome into a header or a trailer. Without one it is unknown, as in gRPC-Web, which has it in the body.
func statusBehindOK(header http.Header) int {
	for name, values := range header { // a trailer's name need not be canonical
		if len(values) == 0 || !strings.EqualFold(strings.TrimPrefix(name, http.TrailerPrefix), "Grpc-Status") {
			continue
		}
		code, err := strconv.Atoi(values[0])
		if err != nil {
			return http.StatusInternalServerError
		}
		return StatusOfGRPCCode(code)
	}
	if strings.HasPrefix(header.Get("Content-Type"), "application/grpc") {
		return 0
	}
	return http.StatusOK
}

// StatusOfGRPCCode returns the usual HTTP status of a gRPC status code, as grpc-gateway maps it.
// A code that gRPC does not define is 500.
func StatusOfGRPCCode(code int) int {
	if code < 0 || code >= len(grpcStatuses) {
		return http.StatusInternalServerError
	}
	return grpcStatuses[code]
}

// statusClientClosedRequest is nginx's, and has no name in net/http.
const statusClientClosedRequest = 499

var grpcStatuses = [...]int{
	0:  http.StatusOK,                  // OK
	1:  statusClientClosedRequest,      // Canceled
	2:  http.StatusInternalServerError, // Unknown
	3:  http.StatusBadRequest,          // InvalidArgument
	4:  http.StatusGatewayTimeout,      // DeadlineExceeded
	5:  http.StatusNotFound,            // NotFound
	6:  http.StatusConflict,            // AlreadyExists
	7:  http.StatusForbidden,           // PermissionDenied
	8:  http.StatusTooManyRequests,     // ResourceExhausted
	9:  http.StatusBadRequest,          // FailedPrecondition
	10: http.StatusConflict,            // Aborted
	11: http.StatusBadRequest,          // OutOfRange
	12: http.StatusNotImplemented,      // Unimplemented
	13: http.StatusInternalServerError, // Internal
	14: http.StatusServiceUnavailable,  // Unavailable
	15: http.StatusInternalServerError, // DataLoss
	16: http.StatusUnauthorized,        // Unauthenticated
}
