package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/silkpool/silkpool"
)

// reloadOnSignal calls reload for each signal, until ctx ends.
func reloadOnSignal(ctx context.Context, signals <-chan os.Signal, logger *log.Logger, transport *silkpool.Transport, cfg silkpool.Config, dir string) {
	for {
		select {
		case <-signals:
		case <-ctx.Done():
			return
		}
		if err := reload(transport, cfg, dir); err != nil {
			logger.Print("reload failed, keeping the old Config: ", err)
			continue
		}
		logger.Print("reloaded, with a limit of ", transport.Stats().MaxPerOrigin)
	}
}

// reload applies all the files in dir, or none: after an error, transport has the
// Config and the connections that it had before.
//
// Reconfigure merges nothing, so cfg must hold every other setting. Pass the Config
// that New was given.
func reload(transport *silkpool.Transport, cfg silkpool.Config, dir string) error {
	cert, err := tls.LoadX509KeyPair(filepath.Join(dir, "client.crt"), filepath.Join(dir, "client.key"))
	if err != nil {
		return fmt.Errorf("client certificate: %w", err)
	}
	roots, err := readRoots(filepath.Join(dir, "roots.pem"))
	if err != nil {
		return err
	}
	limit, err := readLimit(filepath.Join(dir, "limit"))
	if err != nil {
		return err
	}
	return apply(transport, cfg, cert, roots, limit)
}

func apply(transport *silkpool.Transport, cfg silkpool.Config, cert tls.Certificate, roots *x509.CertPool, limit int) error {
	cfg.TLSClientConfig = &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: roots}
	cfg.MaxPerOrigin = limit
	return transport.Reconfigure(cfg)
}

// readRoots reads a file of CA certificates. While servers move to a new CA, the
// file must hold both the old and the new one.
func readRoots(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// AppendCertsFromPEM skips a damaged certificate if another is good, which would
	// drop a CA without an error. So it is given one certificate at a time.
	const begin = "-----BEGIN CERTIFICATE-----"
	certs := strings.Split(string(text), begin)[1:]
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds no certificate", path)
	}
	roots := x509.NewCertPool()
	for i, cert := range certs {
		if !roots.AppendCertsFromPEM([]byte(begin + cert)) {
			return nil, fmt.Errorf("%s: certificate %d is damaged", path, i+1)
		}
	}
	return roots, nil
}

// readLimit rejects 0, which in a Config would select the default limit.
func readLimit(path string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || limit < 1 {
		return 0, fmt.Errorf("%s must hold a number, 1 or more", path)
	}
	return limit, nil
}
