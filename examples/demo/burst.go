package main

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log"
	"net/http"
	"time"
)

const rowFormat = "%-22s %-18s %-22s %-18s %s"

// sendBurst prints one row for each response, and the body of the last.
func sendBurst(out *log.Logger, url string) error {
	client := &http.Client{Timeout: 5 * time.Second}
	out.Printf(rowFormat, "Status", "X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After")
	var body []byte
	for range burst {
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		body, err = io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil {
			return err
		}
		h := resp.Header
		out.Printf(rowFormat, resp.Status, h.Get("X-RateLimit-Limit"), h.Get("X-RateLimit-Remaining"),
			h.Get("X-RateLimit-Reset"), cmp.Or(h.Get("Retry-After"), "-"))
	}
	out.Printf("\nThe last body: %s", bytes.TrimSpace(body))
	return nil
}
