package main

import (
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPrintsSpansAndMetricsWithoutTheToken(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"/report?token=REDACTED", "http.request.resend_count", "pool_full", "http.client.open_connections", "http.client.connection.duration"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %s", want)
		}
	}
	if strings.Contains(out.String(), "s3cret") {
		t.Error("the output has the token")
	}
}
