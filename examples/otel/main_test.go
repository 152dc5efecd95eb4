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
	words := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"/report?token=REDACTED http.response.status_code=200 http.request.resend_count=1",
		"/latest error.type=pool_full",
		"http.client.request.duration error.type=pool_full count 1",
		"http.client.open_connections http.connection.state=active 1",
		"silkpool.connections.utilization silkpool.limit=per_origin 1.00",
		"silkpool.requests.refused silkpool.limit=per_origin 1",
	} {
		if !strings.Contains(words, want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
	if lines := strings.Count(out.String(), "\n"); lines > 24 {
		t.Errorf("the output has %d lines, which is more than one screen", lines)
	}
	if strings.Contains(out.String(), "s3cret") {
		t.Error("the output has the token")
	}
}
