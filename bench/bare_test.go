package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestBareExchangesWhatNetHTTPDoes(t *testing.T) {
	reply := fmt.Sprintf("HTTP/1.1 201 Made\r\nCONTENT-LENGTH: %d\r\n", 2*bareBufferSize)
	for _, f := range apiReplyFields {
		reply += f.name + ": " + f.value + "\r\n"
	}
	replyBody := strings.Repeat("ok", bareBufferSize)
	reply += "\r\n" + replyBody
	want, err := http.ReadResponse(bufio.NewReader(strings.NewReader(reply)), nil)
	if err != nil {
		t.Fatal(err)
	}

	for _, upload := range []int{0, 1 << 10, bareMaxInline, bareMaxInline + 1} {
		j := newJob(nil, workload{fields: apiRequestFields, upload: upload})
		req, _ := j.newRequest(&url.URL{Scheme: "http", Host: "origin.test", Path: "/a b", RawQuery: "c=d"})
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			got, err := http.ReadRequest(bufio.NewReader(far))
			if err != nil {
				t.Error(err)
				return
			}
			body, _ := io.ReadAll(got.Body)
			for _, added := range []string{"User-Agent", "Accept-Encoding", "Content-Length"} {
				got.Header.Del(added)
			}
			if got.Method != req.Method || got.Host+got.RequestURI != "origin.test/a%20b?c=d" ||
				!maps.EqualFunc(got.Header, req.Header, slices.Equal) || !bytes.Equal(body, j.payload) {
				t.Errorf("the server got %+v with %d of %d bytes", got, len(body), upload)
			}
			io.WriteString(far, reply)
		}()

		got, err := newBareTransport(near).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(got.Body)
		got.Body, got.Request = want.Body, want.Request
		if err != nil || string(body) != replyBody || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v with %d bytes and %v, want %+v", got, len(body), err, want)
		}
	}
}
