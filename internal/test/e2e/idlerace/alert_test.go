//go:build linux

package idlerace_test

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
)

// keyLog keeps the secret of what the server sends on its first connection.
type keyLog struct{ secret []byte }

func (l *keyLog) Write(line []byte) (int, error) {
	fields := strings.Fields(string(line))
	if l.secret == nil && fields[0] == "SERVER_TRAFFIC_SECRET_0" {
		l.secret, _ = hex.DecodeString(fields[2])
	}
	return len(line), nil
}

// sendAlert sends a fatal TLS 1.3 alert, which crypto/tls offers no way to do. It
// must be the server's first record after the handshake.
func sendAlert(t *testing.T, alert byte) step { return sendAlertAfter(t, 0, alert) }

// sendAlertAfter is sendAlert for a server that has sent this many records.
func sendAlertAfter(t *testing.T, records, alert byte) step {
	return func(p *peer) {
		if suite := p.Conn.Conn.(*tls.Conn).ConnectionState().CipherSuite; suite != tls.TLS_AES_128_GCM_SHA256 {
			t.Errorf("cannot seal an alert with %s", tls.CipherSuiteName(suite))
			return
		}
		record, err := sealAlert(p.secrets.secret, records, alert)
		if err != nil {
			t.Error(err)
		}
		p.Raw.Write(record)
	}
}

// sealAlert follows RFC 8446, sections 5.2, 5.3 and 7.3.
func sealAlert(secret []byte, sequence, alert byte) ([]byte, error) {
	const fatal, typeAlert, typeData = 2, 21, 23
	key, keyErr := expandLabel(secret, "key", 16)
	nonce, nonceErr := expandLabel(secret, "iv", 12)
	block, blockErr := aes.NewCipher(key)
	if err := errors.Join(keyErr, nonceErr, blockErr); err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	nonce[len(nonce)-1] ^= sequence
	content := []byte{fatal, alert, typeAlert}
	header := []byte{typeData, 3, 3, 0, byte(len(content) + gcm.Overhead())}
	return append(header, gcm.Seal(nil, nonce, content, header)...), nil
}

func expandLabel(secret []byte, label string, size byte) ([]byte, error) {
	label = "tls13 " + label
	info := string([]byte{0, size, byte(len(label))}) + label + "\x00"
	return hkdf.Expand(sha256.New, secret, info, int(size))
}
