package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/testcert"
	"github.com/silkpool/silkpool/internal/test/wiretest"
)

// numbered returns a copy of cfg that records its number for each request that it
// routes, each connection that it dials and each TLS session that it begins.
func (r *chaosRun) numbered(cfg silkpool.Config, number int32) silkpool.Config {
	cfg.Proxy = func(req *http.Request) (*url.URL, error) {
		id, _ := strconv.Atoi(req.URL.Path[1:])
		r.records[id].config.Store(number)
		return nil, nil
	}
	dial := cfg.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	cfg.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := dial(ctx, network, addr)
		if err == nil {
			r.configOfConn.Store(flow{c.LocalAddr().String(), c.RemoteAddr().String()}, number)
		}
		return c, err
	}
	cfg.TLSClientConfig = cfg.TLSClientConfig.Clone()
	cfg.TLSClientConfig.Certificates = []tls.Certificate{testcert.Named(fmt.Sprint(number))}
	return cfg
}

// reconfigure also moves the total limit, but never below the callers.
func (r *chaosRun) reconfigure() {
	r.reconfigureMu.Lock()
	defer r.reconfigureMu.Unlock()
	number := r.latestConfig.Load() + 1
	cfg := r.numbered(r.cfg, number)
	cfg.MaxTotal += int(number % 2)
	if err := r.transport.Reconfigure(cfg); err != nil {
		r.t.Error(err)
	}
	r.latestConfig.Store(number)
}

// noteConfigs records whose connection and TLS session a request has arrived on. A
// resumed session keeps the client certificate of whoever began it.
func (r *chaosRun) noteConfigs(c *wiretest.Conn, record *chaosRecord) {
	number, _ := r.configOfConn.Load(flow{c.RemoteAddr().String(), c.LocalAddr().String()})
	connConfig, _ := number.(int32)
	record.connConfig.Store(connConfig)
	record.sessionConfig.Store(connConfig)
	if session, ok := c.Conn.(*tls.Conn); ok {
		named, _ := strconv.Atoi(session.ConnectionState().PeerCertificates[0].Subject.CommonName)
		record.sessionConfig.Store(int32(named))
	}
}

// checkConfigs checks that a successful request used one Config only, and none older
// than inForce, which is the latest when the request began.
func (r *chaosRun) checkConfigs(p chaosPlan, inForce int32) {
	record := &r.records[p.id]
	own, conn, session := record.config.Load(), record.connConfig.Load(), record.sessionConfig.Load()
	if own < inForce && p.action != abandon || conn != own || session != own {
		r.t.Errorf("%+v began under Config %d and was routed by %d, on a connection of %d and a session of %d", p, inForce, own, conn, session)
	}
}
