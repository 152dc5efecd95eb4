package h1_test

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/silkpool/silkpool/h1"
)

// Two requests on one connection. The second response forbids reuse.
func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/last" {
			w.Header().Set("Connection", "close")
		}
		fmt.Fprint(w, "this is ", r.URL.Path)
	}))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	for _, path := range []string{"/first", "/last"} {
		if err := get(conn, server.URL+path); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// 200 OK: this is /first; against reuse: ""
	// 200 OK: this is /last; against reuse: "response_close"
}

func get(conn net.Conn, url string) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	var out h1.Request
	if err := out.Prepare(req, h1.Options{}); err != nil {
		return err
	}
	out.Probe()
	head, err := out.Encode(nil)
	if err != nil {
		return err
	}
	// With a body that streams, Send would run concurrently with the Reader.
	if err := out.Send(conn, head); err != nil {
		return err
	}

	var in h1.Reader
	in.Reset(conn, &out, 1<<20)
	defer in.Release()
	var resp http.Response
	if err := in.ReadHead(&resp, nil); err != nil {
		return err
	}
	body, err := io.ReadAll(&in)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %s; against reuse: %q\n", resp.Status, body, in.Verdict(true))
	return nil
}
