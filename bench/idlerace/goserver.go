//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/silkpool/silkpool/internal/test/testcert"
)

// abortEvery is the number of requests for each one that options.aborts ends.
const abortEvery = 100

// goServer is net/http's server, restarted as a deployment does it: the listening
// socket stays open and passes to the next http.Server.
type goServer struct {
	options
	socket   *os.File
	log      *os.File
	current  *http.Server
	running  sync.WaitGroup
	requests atomic.Int64
}

func startGo(o options) (*site, error) {
	ln, err := net.Listen("tcp", o.addr)
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	g := &goServer{options: o}
	if g.socket, err = ln.(*net.TCPListener).File(); err != nil {
		return nil, err
	}
	g.log, err = os.Create(filepath.Join(o.dir, "access.log"))
	if err == nil {
		err = g.reload()
	}
	if err != nil {
		g.stop()
		return nil, err
	}
	return &site{logFile: g.log.Name(), reload: g.reload, stop: g.stop}, nil
}

func (g *goServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(g.log, r.URL.Path)
	io.Copy(io.Discard, r.Body)
	number := g.requests.Add(1)
	if g.aborts && number%abortEvery == 1 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(http.StatusCreated)
	io.WriteString(w, "ok")
}

func (g *goServer) reload() error {
	ln, err := net.FileListener(g.socket)
	if err != nil {
		return err
	}
	if !g.plain {
		ln = tls.NewListener(ln, testcert.Server())
	}
	next := &http.Server{Handler: g, IdleTimeout: g.idleLimit, ErrorLog: log.New(io.Discard, "", 0)}
	g.running.Go(func() { next.Serve(ln) })
	g.shutDownCurrent()
	g.current = next
	return nil
}

func (g *goServer) shutDownCurrent() {
	if old := g.current; old != nil {
		g.running.Go(func() { old.Shutdown(context.Background()) })
	}
}

func (g *goServer) stop() {
	g.shutDownCurrent()
	g.running.Wait()
	g.socket.Close()
	g.log.Close()
}
