package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/silkpool/silkpool/internal/daemon"
)

// site is the running servers: nginx, and a proxy that tunnels to its TLS port alone.
type site struct {
	dir       string
	nginx     *daemon.Nginx
	proxyAddr string
	stopProxy func()
}

// The server must stay cheap, or it sets the pace: small replies come from the
// configuration, and gzip from a file. SSI only hides a file's length, which makes
// the reply chunked. "return" answers without waiting for a request's body, so a
// large upload passes a mirror, which first reads it all.
const siteConfig = `
default_type application/json;
open_file_cache max=16;
client_max_body_size 2m;
client_body_buffer_size 2m;
location = /small { return 200 '%[1]s'; }
location = /headers { %[2]s return 200 '%[1]s'; }
location = /chunked { ssi on; ssi_types *; }
location = /gzip { gzip_static on; }
location = /large { sendfile on; }
location = /upload { mirror /sink; log_not_found off; error_page 404 = /small; }
location = /sink { internal; return 204; }
`

const proxyConfig = `Listen %s
Port %s
ConnectPort %s
MaxClients 256
Timeout 600
LogLevel Critical
`

func startSite() (*site, error) {
	dir, err := os.MkdirTemp("", "silkpool-bench")
	if err != nil {
		return nil, err
	}
	s := &site{dir: dir}
	if err = s.startNginx(); err == nil {
		err = s.startProxy()
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *site) startNginx() (err error) {
	for name, content := range siteFiles() {
		if err := os.WriteFile(filepath.Join(s.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	var headers []byte
	for _, field := range extraHeaders {
		headers = fmt.Appendf(headers, "add_header %s '%s';\n", field[0], field[1])
	}
	s.nginx, err = daemon.StartNginx(s.dir, fmt.Sprintf(siteConfig, smallBody, headers))
	return err
}

func (s *site) startProxy() (err error) {
	if s.proxyAddr, err = daemon.FreeAddr(); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(s.proxyAddr)
	_, tlsPort, _ := net.SplitHostPort(s.nginx.TLSAddr)
	config := filepath.Join(s.dir, "tinyproxy.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, proxyConfig, host, port, tlsPort), 0o600); err != nil {
		return err
	}
	s.stopProxy, err = daemon.Start(s.dir, s.proxyAddr, "tinyproxy", "-d", "-c", config)
	return err
}

func (s *site) stop() {
	if s.stopProxy != nil {
		s.stopProxy()
	}
	if s.nginx != nil {
		s.nginx.Stop()
	}
	os.RemoveAll(s.dir)
}
