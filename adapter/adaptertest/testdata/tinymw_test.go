package tinymw

import (
	"context"
	"log"
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5/middleware"

	"github.com/headgate/headgate/adapter/adaptertest"
)

func TestAdapter(t *testing.T) { adaptertest.RunHTTP(t, build) }

func build(app adaptertest.App) http.Handler {
	var router Handler
	handler := func(w http.ResponseWriter, r *http.Request) *Failure {
		switch a := app.Handler(r.Context(), r.URL.Query().Get("do")); a.Kind {
		case adaptertest.FrameworkError:
			return &Failure{a.Status}
		case adaptertest.DomainError:
			return &Failure{app.StatusOf(a.Err())}
		case adaptertest.Reroute:
			r.URL.Path = a.Path
			return router(w, r)
		default:
			a.Serve(w)
			return nil
		}
	}
	group := New(app.Gate, app.Group...)
	api := func(next Handler) Handler {
		return func(w http.ResponseWriter, r *http.Request) *Failure {
			user := r.Header.Get(adaptertest.UserHeader)
			return group(next)(w, r.WithContext(context.WithValue(r.Context(), adaptertest.UserKey, user)))
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/open", serve(handler))
	mux.Handle("/api/list", serve(api(handler)))
	mux.Handle("/api/items/{id}", serve(api(New(app.Gate, app.Route...)(handler))))
	mux.Handle("/api/usage", serve(api(Usage(app.Gate, app.Usage...))))
	router = New(app.Gate, app.Router...)(func(w http.ResponseWriter, r *http.Request) *Failure {
		mux.ServeHTTP(w, r)
		return nil
	})

	logger := middleware.RequestLogger(&middleware.DefaultLogFormatter{Logger: log.New(app.Log, "", 0), NoColor: true})
	cors := middleware.SetHeader(adaptertest.CORSHeader, "*")
	return logger(middleware.Recoverer(cors(serve(router))))
}

// serve stands for the framework.
func serve(h Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if failure := h(w, r); failure != nil {
			http.Error(w, "failed", failure.Status)
		}
	}
}
