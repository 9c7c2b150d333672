package ginmw

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/adapter/httpkit"
)

// A writer tells its exchange when the headers go out. In Gin that is not at WriteHeader, which only keeps the status.
type writer struct {
	gin.ResponseWriter
	exchange httpkit.Exchange
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeaderNow() {
	w.exchange.Sending(w.Status())
	w.ResponseWriter.WriteHeaderNow()
}

func (w *writer) Write(p []byte) (int, error) {
	w.exchange.Sending(w.Status())
	return w.ResponseWriter.Write(p)
}

func (w *writer) WriteString(s string) (int, error) {
	w.exchange.Sending(w.Status())
	return w.ResponseWriter.WriteString(s)
}

func (w *writer) Flush() {
	w.exchange.Sending(w.Status())
	w.ResponseWriter.Flush()
}

// remove takes w off c, unless a later middleware has left its own writer on top.
func (w *writer) remove(c *gin.Context) {
	if c.Writer == w {
		c.Writer = w.ResponseWriter
	}
}

// A statusWriter reports the status that an error handler chooses.
type statusWriter struct {
	gin.ResponseWriter
	chosen func(status int)
}

func (w statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w statusWriter) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if status > 0 { // Gin passes -1 for "as it is"
		w.chosen(w.Status())
	}
}
