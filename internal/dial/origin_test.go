package dial

import (
	"strings"
	"testing"
)

func TestParseOrigin(t *testing.T) {
	for text, want := range map[string]string{
		"https://pay.test":       "https://pay.test:443",
		"HTTPS://Pay.Test:443":   "https://pay.test:443",
		"http://pay.test:08080":  "http://pay.test:8080",
		"https://CAFÉ.test":      "https://xn--caf-dma.test:443",
		"http://[::1]":           "http://[::1]:80",
		"http://[FE80::1%25e]:1": "http://[fe80::1%e]:1",
	} {
		if got, err := ParseOrigin(text); err != nil || got.String() != want {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "pay.test", "ftp://pay.test", "secret:secret@pay.test", "https://", "https://:443", "https://[]",
		"https://u:secret@pay.test", "https://u:secret/@pay.test", "https://u:secret", "https://@pay.test",
		"https://pay.test/", "https://pay.test/secret", "https://pay.test?secret", "https://pay.test?", "https://pay.test#secret",
		"https://*.pay.test", "*", "https://pay.test:", "https://pay.test:0", "https://pay.test:65536", "https://pay.test:x",
		"https://pay.test ", "https://a,b", "https://::1", "https://a:1:2", "https://[pay.test]",
	} {
		_, err := ParseOrigin(text)
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "want a scheme") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
