package httpkit

import (
	"cmp"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/gate"
)

// Exchange follows an admitted request to the end of its response. It sees that the client gets the verdict's
// headers whatever the handler does to them, and that Done gets the status.
//
// Call Start, defer End, run the handler on Writer, and call Returned. An Exchange holds all that this takes,
// so it is a request's one allocation, and an adapter's own writer can share that by holding it as a field.
type Exchange struct {
	verdict  gate.Verdict
	w        http.ResponseWriter
	original *http.Request
	request  http.Request

	sent     atomic.Int32 // the status, or 0; a handler may write from a goroutine that outlives it
	unsent   int          // the status that the client gets if the handler has sent none
	awaiting bool         // AwaitStatus has taken over the call of Done
}

// Start applies the headers of a verdict that has a Context and no Response. It returns the request to go on with.
func (x *Exchange) Start(v *gate.Verdict, w http.ResponseWriter, r *http.Request) *http.Request {
	x.verdict, x.w, x.original = *v, w, r
	x.request = *r.WithContext(v.Context)
	x.unsent = http.StatusInternalServerError // stands if the handler panics
	setHeaders(w.Header(), v)
	return &x.request
}

// Sending says that the headers are about to go out with status. [Exchange.Writer] calls it; an adapter does so
// only if its framework needs a writer of another type. Calls after the final status do nothing.
func (x *Exchange) Sending(status int) {
	x.restore()
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		x.record(status)
	}
}

// Returned says that the handler did not panic, and gives the status that the client gets if none was sent.
func (x *Exchange) Returned(status int) { x.unsent = status }

// NeedsStatus reports whether the verdict wants a status, and none has been sent.
func (x *Exchange) NeedsStatus() bool { return x.verdict.WantsStatus && x.sent.Load() == 0 }

// errorHandlerGrace is how long an error handler has to choose a status.
const errorHandlerGrace = time.Second

// AwaitStatus is for an exchange that [Exchange.NeedsStatus] from an error handler, which will run after End.
// The function that it returns settles the request. In case the error handler writes nothing, the request is also
// settled after a second, with an unknown status.
func (x *Exchange) AwaitStatus() (chosen func(status int)) {
	x.awaiting = true
	done := x.verdict.Done
	timer := time.AfterFunc(errorHandlerGrace, func() { done(0) })
	return func(status int) {
		timer.Stop()
		done(status)
	}
}

// End settles the request. Defer it, so that it runs after a panic too.
func (x *Exchange) End() {
	x.restore() // for the response that the server, or an error handler, sends in the handler's place
	x.handBack()
	if x.verdict.Done == nil || x.awaiting {
		return
	}
	status := cmp.Or(int(x.sent.Load()), x.unsent) // a panic cannot take back a status that was sent
	if status == http.StatusOK && x.verdict.WantsStatus {
		status = statusBehindOK(x.w.Header())
	}
	x.verdict.Done(status)
}

func (x *Exchange) restore() {
	if x.sent.Load() == 0 {
		restoreHeaders(x.w.Header(), &x.verdict)
	}
}

func (x *Exchange) record(status int) {
	if x.sent.Load() == 0 { // cheaper than a swap that fails, on every write of a stream
		x.sent.CompareAndSwap(0, int32(status))
	}
}

// handBack gives the original request what the handler left on the copy. The server deletes an upload's
// temporary files through the original, and tracing middleware reads the route's pattern there.
func (x *Exchange) handBack() {
	if x.original.MultipartForm != x.request.MultipartForm {
		x.original.MultipartForm = x.request.MultipartForm
	}
	if x.original.Pattern != x.request.Pattern {
		x.original.Pattern = x.request.Pattern
	}
}
