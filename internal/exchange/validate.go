package exchange

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/silkpool/silkpool/internal/syntax"
)

// Validate makes net/http's checks on a request, in its order and in its words.
// Those that depend on the route are left to h1.
func Validate(req *http.Request) error {
	switch {
	case req.URL == nil:
		return errors.New("http: nil Request.URL")
	case req.Header == nil:
		return errors.New("http: nil Request.Header")
	case req.URL.Scheme != "http" && req.URL.Scheme != "https":
		return fmt.Errorf("unsupported protocol scheme %q", req.URL.Scheme)
	}
	if err := validateFields("header", req.Header); err != nil {
		return err
	}
	if err := validateFields("trailer", req.Trailer); err != nil {
		return err
	}
	switch {
	case req.Method != "" && !syntax.IsToken(req.Method):
		return fmt.Errorf("net/http: invalid method %q", req.Method)
	case req.URL.Host == "":
		return errors.New("http: no Host in request URL")
	}
	return nil
}

func validateFields(section string, fields http.Header) error {
	if len(fields) == 0 {
		return nil
	}
	for name, values := range fields {
		if !syntax.IsToken(name) {
			return fmt.Errorf("net/http: invalid %s field name %q", section, name)
		}
		for _, value := range values {
			if !syntax.IsValue(value) {
				// The value may be a secret.
				return fmt.Errorf("net/http: invalid %s field value for %q", section, name)
			}
		}
	}
	return nil
}
