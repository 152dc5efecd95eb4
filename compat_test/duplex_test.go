package compat_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

const continueHead = "HTTP/1.1 100 Continue\r\n\r\n"

var expectContinue = field("Expect", "100-continue")

func waitForContinue(limit time.Duration) func(*http.Transport) {
	return func(t *http.Transport) { t.ExpectContinueTimeout = limit }
}

// answerAround sends one text after each request's head, and one after its body.
func answerAround(afterHead, afterBody string) func(*peer) {
	return func(p *peer) {
		for req := p.Head(); req != nil; req = p.Head() {
			p.annotate("head read")
			p.Send(afterHead)
			io.Copy(io.Discard, req.Body)
			p.Send(afterBody)
		}
	}
}

func TestExpectContinueIsTheSame(t *testing.T) {
	post, forever := once("POST", stream("abc"), length(3), expectContinue), waitForContinue(time.Hour)
	const heldBack = "\r\n\r\n<head read>abc"
	compare(t, []scenario{
		{name: "100 releases the body", tune: forever, serve: answerAround(continueHead, wiretest.OK), act: inTurn(post, post), shows: reused + "…" + heldBack},
		{name: "a body in memory waits too", tune: forever, serve: answerAround(continueHead, wiretest.OK),
			act: twice("POST", inMemory("abc"), field("Expect", "100-Continue")), shows: reused + "…" + heldBack},
		{name: "chunked", tune: forever, serve: answerAround(continueHead, wiretest.OK), act: twice("POST", stream("abc"), expectContinue), shows: "<head read>" + chunk("abc")},
		{name: "two 100s", tune: forever, serve: answerAround(continueHead+continueHead, wiretest.OK), act: post, shows: gotOK},
		{name: "103 does not release it", tune: forever, racy: true, act: post,
			serve: answerAround("HTTP/1.1 103 Early Hints\r\n\r\n"+sized("HTTP/1.1 403 No\r\nConnection: close\r\n", ""), ""), shows: "response 403"},
		{name: "the wait runs out", tune: waitForContinue(time.Millisecond), act: inTurn(post, post), shows: gotOK + "…" + reused},
		{name: "a late 100 is skipped", tune: waitForContinue(time.Millisecond), serve: answer(continueHead + wiretest.OK), act: post, shows: gotOK},
		{name: "no wait", act: post, shows: gotOK},
		{name: "no wait for Proto 1.0", tune: forever, shows: gotOK,
			act: once("POST", stream("abc"), expectContinue, func(r *http.Request) { r.ProtoMinor = 0 })},
		{name: "no wait without a body", tune: forever, act: once("POST", nil, expectContinue), shows: gotOK},
		{name: "no wait for a second value", tune: forever, act: once("POST", stream("abc"), field("Expect", "x", "100-continue")), shows: gotOK},
		{name: "a closing refusal leaves the body unread", tune: forever, racy: true,
			serve: answerAround(sized("HTTP/1.1 417 No\r\nConnection: close\r\n", "no"), ""), act: postUnreadBody, shows: "response 417…body was read: false"},
		{name: "a refusal that keeps the connection gets the body", tune: forever,
			serve: answerAround("HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\n", "no"), act: post, shows: `response 401…body "no"…` + heldBack},
	})
}

func postUnreadBody(s *session) {
	data := strings.NewReader("abc")
	body := s.counted(data)
	s.fetch(s.request("POST", body, length(3), expectContinue))
	wait.Receive(s.t, body.closed)
	s.note("body was read: %t", data.Len() < 3)
}

// refuseEarly answers the head, and reads no more until the client signals.
func refuseEarly(p *peer) {
	p.Head()
	p.Send(sized("HTTP/1.1 413 Too Large\r\n", "no"))
	p.awaitClient()
	p.AwaitClose()
}

// echo streams the request's body back as it arrives.
func echo(p *peer) {
	req := p.Head()
	p.Send(chunkedHead)
	if _, err := io.Copy(httputil.NewChunkedWriter(p), req.Body); err == nil {
		p.Send(lastChunk)
	}
	p.AwaitClose()
}

func TestEarlyResponsesAndFullDuplexAreTheSame(t *testing.T) {
	const refusal = `response 413…body "no": no error…` + gotOK + "…" + notReused
	large := inMemory(strings.Repeat("x", 8<<20))
	thenGet := inTurn((*session).signalServer, plainGet)
	compare(t, []scenario{
		{name: "endless upload", earlyResponse: true, racy: true, serve: onFirstConn(refuseEarly), act: inTurn(once("POST", endless), thenGet), shows: refusal},
		{name: "large upload in memory", earlyResponse: true, racy: true, plain: true, serve: onFirstConn(refuseEarly), act: inTurn(once("POST", large), thenGet), shows: refusal},
		{name: "blocked body", earlyResponse: true, racy: true, serve: onFirstConn(refuseEarly), shows: refusal, act: func(s *session) {
			body, feed := io.Pipe()
			s.fetch(s.request("POST", body))
			feed.Close()
			thenGet(s)
		}},
		{name: "conversation", serve: echo, act: converse("POST", nil), shows: `received "ping 0"…received "ping 2"…body "": no error`},
		{name: "upload fails after the head", racy: true, serve: echo, act: func(s *session) {
			body, feed := io.Pipe()
			resp := s.open(s.request("POST", body))
			defer resp.Body.Close()
			feed.CloseWithError(errMine)
			_, err := io.ReadAll(resp.Body)
			s.note("read failed: %t", err != nil)
		}, shows: "read failed: true"},
		{name: "echo beyond the socket buffers", racy: true, plain: true, serve: echo, act: func(s *session) {
			resp := s.open(s.request("POST", large(s)))
			defer resp.Body.Close()
			n, err := io.Copy(io.Discard, resp.Body)
			s.note("echoed %d: %s", n, describeError(err))
		}, shows: "echoed 8388608: no error"},
	})
}

// converse feeds the request's body only after the head, a line for each echo.
func converse(method string, atEnd func(*session), edits ...edit) func(*session) {
	return func(s *session) {
		body, feed := io.Pipe()
		resp := s.open(s.request(method, body, edits...))
		s.pingPong(feed, resp.Body)
		feed.Close()
		if atEnd != nil {
			atEnd(s)
		}
		s.finish(resp)
	}
}

func (s *session) pingPong(w io.Writer, r io.Reader) {
	for i := range 3 {
		n, _ := fmt.Fprint(w, "ping ", i)
		s.readFull(r, n)
	}
}

// readFull notes the next size bytes.
func (s *session) readFull(r io.Reader, size int) {
	buf := make([]byte, size)
	n, err := io.ReadFull(r, buf)
	s.note("received %q: %s", buf[:n], describeError(err))
}
