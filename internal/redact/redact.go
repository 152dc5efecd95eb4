// Package redact takes proxy credentials out of errors. A proxy may echo what
// it was sent, and an error about a malformed reply quotes that reply.
package redact

import (
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"strings"
)

// Secrets are the texts that must not show.
type Secrets []string

// Authorizations returns the Proxy-Authorization values of h, one to a line,
// whatever the case of their key. It does not allocate for a single value.
func Authorizations(h http.Header) (lines string) {
	for name, values := range h {
		if !strings.EqualFold(name, "Proxy-Authorization") {
			continue
		}
		for _, value := range values {
			if lines != "" {
				lines += "\n"
			}
			lines += value
		}
	}
	return lines
}

// In returns the secrets in Proxy-Authorization values, given one to a line:
// each token, and the password inside a Basic one.
func In(authorizations string) (secrets Secrets) {
	for line := range strings.Lines(authorizations) {
		scheme, token, _ := strings.Cut(strings.TrimSpace(line), " ")
		token = strings.TrimSpace(token)
		if token == "" {
			token = scheme
		}
		secrets = secrets.with(token).with(strings.TrimRight(token, "="))
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "Basic") {
			user, password, _ := strings.Cut(string(pair), ":")
			if password == "" {
				password = user // an API key
			}
			secrets = secrets.with(password)
		}
	}
	return secrets
}

func (s Secrets) with(secret string) Secrets {
	if secret == "" {
		return s
	}
	return append(s, secret)
}

// Header returns a copy of h without the secrets. Programs act on its values, so
// only a whole secret that is too long to be there by chance is replaced.
func (s Secrets) Header(h http.Header) http.Header {
	h = h.Clone()
	for _, values := range h {
		for i := range values {
			for _, secret := range s {
				if len(secret) >= minMatch {
					values[i] = strings.ReplaceAll(values[i], secret, placeholder)
				}
			}
		}
	}
	return h
}

// Error returns err itself unless its text shows a secret. The replacement
// answers errors.Is and Timeout as err does, and is a net.Error if err is one. It
// cannot be unwrapped.
func (s Secrets) Error(err error) error {
	if err == nil || len(s) == 0 {
		return err
	}
	shown := err.Error()
	text := s.hide(shown, withinQuotes(shown))
	if text == shown {
		return err
	}
	timed, ok := err.(interface{ Timeout() bool })
	redacted := &redactedError{
		text:    text,
		timeout: ok && timed.Timeout(),
		is:      func(target error) bool { return errors.Is(err, target) },
	}
	if netErr, ok := err.(net.Error); ok {
		//lint:ignore SA1019 the replacement must answer as the original does
		return &redactedNetError{redacted, netErr.Temporary()}
	}
	return redacted
}

type redactedError struct {
	text    string
	timeout bool
	is      func(error) bool // a function, so that %#v cannot print the original
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Timeout() bool        { return e.timeout }
func (e *redactedError) Is(target error) bool { return e.is(target) }

type redactedNetError struct {
	*redactedError
	temporary bool
}

func (e *redactedNetError) Temporary() bool { return e.temporary }
