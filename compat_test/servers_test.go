package compat_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
)

const site = `
	etag off;
	gzip on;
	gzip_types text/plain;
	client_max_body_size 1m;
	location /up/ { dav_methods PUT DELETE; create_full_put_path on; }
	location = /trailer { add_trailer Sum 42; return 200 ok; }
	location = /moved { absolute_redirect off; return 302 /small.txt; }
	location = /hangup { return 444; }
`

var siteFiles = map[string]string{"small.txt": "ok", "large.txt": strings.Repeat("0123456789", 50_000)}

const haproxyConfig = `
global
	maxconn 100
	nbthread 1
defaults
	mode http
	timeout connect 20s
	timeout client 20s
	timeout server 20s
	retries 0
listen front
	bind %s
	bind %s ssl crt $DIR/cert.pem alpn h2,http/1.1
	server nginx %s
`

func startHAProxy(t *testing.T, backend string) (addr, tlsAddr string) {
	addr, _ = freeAddr(t)
	tlsAddr, _ = freeAddr(t)
	dir := workDir(t, map[string]string{"cert.pem": string(testcert.PEM()), "haproxy.cfg": fmt.Sprintf(haproxyConfig, addr, tlsAddr, backend)})
	runDaemon(t, dir, tlsAddr, "haproxy", "-db", "-f", filepath.Join(dir, "haproxy.cfg"))
	return addr, tlsAddr
}

// compareAt runs scenarios with a real server, whose side of the wire stays unseen.
func compareAt(t *testing.T, origin string, tune func(*http.Transport), scenarios []scenario) {
	for _, sc := range scenarios {
		act := sc.act
		sc.act = func(s *session) {
			s.origin, s.ctx = origin, httptrace.WithClientTrace(s.ctx, &httptrace.ClientTrace{
				ConnectStart: func(string, string) { s.note("connecting") },
			})
			act(s)
		}
		sc.tune = func(t *http.Transport) {
			t.DialContext, t.ExpectContinueTimeout = nil, patience
			t.TLSClientConfig.NextProtos = []string{"http/1.1"}
			tune(t)
		}
		t.Run(sc.name, func(t *testing.T) { sc.check(t, new(link)) })
	}
}

func direct(*http.Transport) {}

func siteScenarios() []scenario {
	const stillOpen = "no error\nresponse 200…" + gotOK
	small := once("GET", nil, path("/small.txt"))
	thenSmall := func(name, shows string, act func(*session)) scenario {
		return scenario{name: name, act: inTurn(act, small), shows: shows + "…" + stillOpen}
	}
	upload := func(name string, body source, edits ...edit) scenario {
		at := path("/up/file")
		return scenario{name: name, shows: "response 201…<100000 bytes in all…response 204",
			act: inTurn(once("PUT", body, append(edits, at)...), once("GET", nil, at), once("DELETE", nil, at))}
	}
	return []scenario{
		thenSmall("gzip", "uncompressed=true…<500000 bytes in all", once("GET", nil, path("/large.txt"))),
		thenSmall("identity", "length=500000…<500000 bytes in all", once("GET", nil, path("/large.txt"), field("Accept-Encoding", "identity"))),
		thenSmall("range", `response 206…body "345"`, once("GET", nil, path("/large.txt"), field("Range", "bytes=3-5"))),
		thenSmall("HEAD", "length=500000…noBody=true", once("HEAD", nil, path("/large.txt"))),
		thenSmall("not modified", "response 304", once("GET", nil, path("/small.txt"), field("If-None-Match", "*"))),
		thenSmall("not found", "response 404", once("GET", nil, path("/absent"))),
		thenSmall("trailer", `trailer=map["Sum":["42"]]`, once("GET", nil, path("/trailer"), field("Te", "trailers"))),
		thenSmall("redirect", gotOK, func(s *session) { s.do(patience, s.request("GET", nil, path("/moved"))) }),
		{name: "close", act: inTurn(once("GET", nil, path("/small.txt"), closing), small), shows: "close=true…connecting…" + gotOK},
		upload("file upload", file, length(fileSize)),
		upload("chunked upload", file),
		upload("upload after 100", file, length(fileSize), expectContinue),
	}
}

func TestRealServersAnswerTheSame(t *testing.T) {
	nginx := startNginx(t, site, siteFiles)
	onlyNginx := []scenario{
		{name: "no reply", act: once("GET", nil, path("/hangup")), shows: "failed: EOF [==EOF]"},
		{name: "early refusal", earlyResponse: true, act: once("PUT", endless, path("/up/big"), length(1<<40)), shows: "response 413…no error…closes: 1"},
	}
	t.Run("nginx http", func(t *testing.T) { compareAt(t, "http://"+nginx.Addr, direct, append(siteScenarios(), onlyNginx...)) })
	t.Run("nginx https", func(t *testing.T) {
		compareAt(t, "https://"+nginx.TLSAddr, direct, append(siteScenarios(), onlyNginx...))
	})
	t.Run("haproxy", func(t *testing.T) {
		addr, tlsAddr := startHAProxy(t, nginx.Addr)
		t.Run("http", func(t *testing.T) { compareAt(t, "http://"+addr, direct, siteScenarios()) })
		t.Run("https", func(t *testing.T) { compareAt(t, "https://"+tlsAddr, direct, siteScenarios()) })
	})
}

func TestSerialGETsUseOneConnection(t *testing.T) {
	nginx := startNginx(t, `return 200 $connection_requests;`, nil)
	t.Parallel()
	for name, origin := range map[string]string{"http": "http://" + nginx.Addr, "https": "https://" + nginx.TLSAddr} {
		t.Run(name, func(t *testing.T) {
			client := clientOn(t, silkpool.New(silkpool.Config{TLSClientConfig: testcert.Client()}))
			req := newRequest(t, "GET", origin, nil)
			for n := 1; n <= serialGETs; n++ {
				if count, err := fetchText(client, req); err != nil || count != fmt.Sprint(n) {
					t.Fatalf("nginx counts request %d as number %q on its connection; error: %v", n, count, err)
				}
			}
		})
	}
}

var idleRounds = flag.Int("idle-rounds", 2, "pauses that each client makes around nginx's keep-alive timeout")

const idleClients = 200

// idleTally counts the POSTs that followed a pause.
type idleTally struct{ sent, reused, failed atomic.Int64 }

func TestPOSTsAroundAnAnnouncedIdleTimeoutNeverFail(t *testing.T) {
	nginx := startNginx(t, `keepalive_timeout 2s 2; return 200 $connection_requests;`, nil)
	t.Parallel()
	var ours, theirs idleTally
	var clients sync.WaitGroup
	for i := range idleClients {
		clients.Go(func() { ours.post(t, clientOn(t, silkpool.New(silkpool.Config{})), nginx.Addr, i) })
		clients.Go(func() { theirs.post(t, clientOn(t, new(http.Transport)), nginx.Addr, i) })
	}
	clients.Wait()
	t.Logf("silkpool: %v; net/http: %v", &ours, &theirs)
	// The race is too narrow to show in every run, but without reuse there is none.
	if ours.failed.Load() > 0 || ours.reused.Load() > 0 {
		t.Errorf("silkpool: %v; want no failure, and no reuse this near the timeout", &ours)
	}
}

// post is client i's share of pauses that spread evenly from 1.9 to 2.1 s.
func (tally *idleTally) post(t *testing.T, client *http.Client, addr string, i int) {
	post := func() (string, error) {
		return fetchText(client, newRequest(t, "POST", "http://"+addr, strings.NewReader("pay")))
	}
	time.Sleep(time.Duration(i) * time.Millisecond) // or they would all queue at once
	if _, err := post(); err != nil {
		t.Error(err)
	}
	for round := range *idleRounds {
		step, steps := i**idleRounds+round, idleClients**idleRounds
		time.Sleep(1900*time.Millisecond + 200*time.Millisecond*time.Duration(step)/time.Duration(steps))
		tally.sent.Add(1)
		if count, err := post(); err != nil {
			tally.failed.Add(1)
			post() // the next pause needs an idle connection
		} else if count != "1" {
			tally.reused.Add(1)
		}
	}
}

func (tally *idleTally) String() string {
	return fmt.Sprintf("%d of %d failed, %d reused a connection", tally.failed.Load(), tally.sent.Load(), tally.reused.Load())
}
