package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/silkpool/silkpool/internal/dial/custody"
)

// tlsProfile is a caller's TLS config, frozen and limited to HTTP/1.
type tlsProfile struct {
	config   *tls.Config
	wantedH2 bool   // the caller's NextProtos had "h2"
	owner    string // the one origin that it serves, or "" if it serves any
}

func newTLSProfile(source *tls.Config, owner string) *tlsProfile {
	c := cmp.Or(source.Clone(), new(tls.Config))
	p := &tlsProfile{config: c, wantedH2: slices.Contains(c.NextProtos, "h2"), owner: owner}
	c.NextProtos = slices.DeleteFunc(slices.Clone(c.NextProtos), func(name string) bool { return name == "h2" })
	if !slices.Contains(c.NextProtos, "http/1.1") {
		c.NextProtos = append(c.NextProtos, "http/1.1")
	}
	c.Certificates = slices.Clone(c.Certificates)
	c.CipherSuites = slices.Clone(c.CipherSuites)
	c.CurvePreferences = slices.Clone(c.CurvePreferences)
	c.EncryptedClientHelloConfigList = slices.Clone(c.EncryptedClientHelloConfigList)
	if c.RootCAs != nil {
		c.RootCAs = c.RootCAs.Clone()
	}
	return p
}

// sessionConfig returns a config of its own for one session with host.
func (p *tlsProfile) sessionConfig(host, partition string) *tls.Config {
	c := p.config.Clone()
	c.ServerName = cmp.Or(c.ServerName, host)
	if c.ClientSessionCache != nil && (p.owner != "" || partition != "") {
		// No host name has a space in it, so no bare key can equal a scoped one.
		c.ClientSessionCache = scopedCache{c.ClientSessionCache, fmt.Sprintf("%q %q ", partition, p.owner)}
	}
	return c
}

// clientCertificate makes the choice that crypto/tls would make with this config.
// It gives up on the caller's hook when ctx ends. The handshake then fails, and
// that ends the context that the hook was given.
func (p *tlsProfile) clientCertificate(ctx context.Context, request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if choose := p.config.GetClientCertificate; choose != nil {
		var chosen *tls.Certificate
		if err := custody.Call(ctx, func() (err error) { chosen, err = choose(request); return err }); err != nil {
			return nil, err
		}
		return chosen, nil
	}
	i := slices.IndexFunc(p.config.Certificates, func(c tls.Certificate) bool { return request.SupportsCertificate(&c) == nil })
	if i < 0 {
		return &tls.Certificate{}, nil
	}
	return new(p.config.Certificates[i]), nil
}

// scopedCache is a private part of a shared session cache. crypto/tls keys
// sessions by server name alone, and a resumed session keeps the client
// certificate of whoever began it.
type scopedCache struct {
	shared tls.ClientSessionCache
	prefix string
}

func (c scopedCache) Get(key string) (*tls.ClientSessionState, bool) {
	return c.shared.Get(c.prefix + key)
}

func (c scopedCache) Put(key string, session *tls.ClientSessionState) {
	c.shared.Put(c.prefix+key, session)
}
