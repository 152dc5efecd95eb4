package main

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachStepLeadsToTheLeakingLine(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	want := regexp.MustCompile(`(?s)nobody is reading.*total 1\n.*\.checkStock\+\S+\s+\S+main.go:23\n.*level=WARN.*path=/stock stack=.*checkStock\\n\\t\S+main.go:23\\n`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s", &out)
	}
}
