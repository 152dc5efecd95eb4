package sdk

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheDocPrintsOnlyTestedCode(t *testing.T) {
	names, _ := filepath.Glob("*_test.go")
	var sources string
	for _, name := range names {
		sources += readText(t, name)
	}
	blocks := regexp.MustCompile("(?ms)^```go\n(.*?)^```").FindAllStringSubmatch(readText(t, "../../docs/sdks.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("docs/sdks.md has no Go block")
	}
	for _, block := range blocks {
		if !strings.Contains(sources, "\n"+block[1]) {
			t.Errorf("docs/sdks.md has code that no test file has:\n%s", block[1])
		}
	}
}

func readText(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n") // as git may check it out on Windows
}
